#include "e2b/saves/copies.h"

#include "e2b/saves/snapshots.h"
#include "e2b/saves/store.h"

struct copy {
    struct copy *next;
    struct sandbox *parent; /* it counts among the users of this, and of each fork */
    struct rpc_stream call;
    json_t *outcome, *save; /* the second is its id, once it is written */
    json_t *note;           /* of a snapshot, or else NULL */
    uint64_t lifetime_ms;
    size_t count;
    struct sandbox *forks[MAX_FORKS]; /* those that are starting */
};

/* Takes over `note`. */
static struct copy *begin(struct sandboxes *sandboxes, struct sandbox *parent, json_t *note)
{
    struct copy *copy = must(malloc(sizeof *copy));
    *copy = (struct copy){sandboxes->copies, parent, .outcome = must(json_object()), .note = note};
    sandboxes->copies = copy;
    parent->users++;
    struct error error;
    json_t *head = json_pack("{s:s, s:s, s:O*}", "do", "pause", "kind", note ? "template" : "fork",
                             "note", note);
    if (!client_call(&parent->client, &copy->call, head, NULL, 0, &error))
        json_put(copy->outcome, "refusal", refusal_make(PROBLEM_BUSY, "%s", error.message));
    return copy;
}

json_t *copies_snapshot(struct sandboxes *sandboxes, struct sandbox *sandbox, const char *name)
{
    json_t *note = must(json_pack("{s:s, s:O}", "name", name, "template", sandbox->template));
    return begin(sandboxes, sandbox, note)->outcome;
}

json_t *copies_fork(struct sandboxes *sandboxes, struct sandbox *sandbox, size_t count,
                    uint64_t lifetime_ms)
{
    struct copy *copy = begin(sandboxes, sandbox, NULL);
    copy->count = count;
    copy->lifetime_ms = lifetime_ms;
    return copy->outcome;
}

static void add_snapshot(struct sandboxes *sandboxes, const struct copy *copy)
{
    const struct sandbox *parent = copy->parent;
    json_t *snapshot = must(json_pack("{s:O, s:s, s:O, s:O*, s:I}", "id", copy->save, "sandbox",
                                      sandbox_id(parent), "note", copy->note, "metadata",
                                      json_object_get(parent->listing, "metadata"), "expires",
                                      json_count(store_expiry(parent))));
    json_put(copy->outcome, "snapshot", snapshot);
    snapshots_add(sandboxes, parent->tenant, snapshot);
}

static void start_forks(struct sandboxes *sandboxes, struct copy *copy)
{
    const struct sandbox *parent = copy->parent;
    json_auto_t *request = must(json_pack("{s:O}", "fork", copy->save));
    json_t *outcomes = must(json_array());
    autobuffer struct buffer text = {0};
    json_append(&text, request, 0);
    json_put(copy->outcome, "forks", outcomes);
    for (size_t i = 0; i < copy->count; i++) {
        struct sandbox *fork = sandboxes_add(sandboxes, parent->tenant, parent->template);
        bool launched = sandboxes_launch(sandboxes, fork, &text);
        json_push(outcomes, json_pack("{s:O*}", "refusal", fork->refusal));
        if (!launched)
            continue;
        fork->listing = json_incref(parent->listing);
        fork->auto_pause = parent->auto_pause;
        fork->auto_resume = parent->auto_resume;
        fork->used_ms = sandbox_age_ms(parent);
        fork->lifetime_ms = copy->lifetime_ms;
        fork->claimed = true;
        fork->users++;
        copy->forks[i] = fork;
    }
}

/* Returns whether each has started, or has failed to. */
static bool follow_forks(struct copy *copy)
{
    bool are_settled = true;
    for (size_t i = 0; i < copy->count; i++) {
        struct sandbox *fork = copy->forks[i];
        json_t *outcome = json_array_get(json_object_get(copy->outcome, "forks"), i);
        if (!fork || (!fork->started && fork->client.state != CLIENT_ENDED)) {
            are_settled &= !fork;
            continue;
        }
        if (fork->started)
            json_put(outcome, "id", json_string(sandbox_id(fork)));
        else
            json_put(outcome, "refusal", sandbox_start_refusal(fork));
        fork->users--;
        copy->forks[i] = NULL;
    }
    return are_settled;
}

/* A broker that is ending closes its calls before the reason is known. */
static void follow_save(struct sandboxes *sandboxes, struct copy *copy)
{
    const struct client *client = &copy->parent->client;
    struct rpc_message answer = {0};
    bool is_answered =
        rpc_next(&copy->call, &answer) && field_count(answer.head, "problem") != PROBLEM_GONE;
    if (is_answered && field_is(answer.head, "type", "refused")) {
        json_put(copy->outcome, "refusal", json_incref(answer.head));
    } else if (is_answered) {
        copy->save = must(json_string(field_text(answer.head, "save")));
        if (copy->note)
            add_snapshot(sandboxes, copy);
        else
            start_forks(sandboxes, copy);
    } else if (copy->call.hung_up && client->state != CLIENT_READY &&
               client->state != CLIENT_ENDING) {
        json_put(copy->outcome, "refusal",
                 refusal_make(sandbox_exists(copy->parent) ? PROBLEM_EXISTS : PROBLEM_NOT_FOUND,
                              "the sandbox was not copied, because %s", client->reason));
    }
}

/* Returns whether it is complete. */
static bool advance(struct sandboxes *sandboxes, struct copy *copy)
{
    if (!copy->save && !json_object_get(copy->outcome, "refusal"))
        follow_save(sandboxes, copy);
    if (!copy->save)
        return json_object_get(copy->outcome, "refusal");
    rpc_close(&copy->call);
    if (!follow_forks(copy))
        return false;
    if (!copy->note)
        store_remove(sandboxes, copy->parent->tenant, json_string_value(copy->save));
    return true;
}

int64_t copies_tick(struct sandboxes *sandboxes)
{
    int64_t next = NEVER;
    for (struct copy **place = &sandboxes->copies, *copy; (copy = *place);) {
        if (!advance(sandboxes, copy)) {
            place = &copy->next;
            continue;
        }
        *place = copy->next;
        copy->parent->users--;
        json_put(copy->outcome, "done", json_true());
        rpc_close(&copy->call);
        json_decref(copy->outcome);
        json_decref(copy->save);
        json_decref(copy->note);
        free(copy);
        next = 0;
    }
    return next;
}
