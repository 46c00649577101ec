#include "audit/verify.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <sys/file.h>

#include "audit/stored.h"
#include "audit/tombstone.h"
#include "base/moment.h"

const char *integrity_name(enum integrity integrity)
{
    static const char *const names[] = {
        [INTEGRITY_INTACT] = "intact",   [INTEGRITY_RUNNING] = "running",
        [INTEGRITY_PRUNED] = "pruned",   [INTEGRITY_CUT_SHORT] = "cut short",
        [INTEGRITY_ALTERED] = "altered", [INTEGRITY_MISSING] = "missing",
    };
    return names[integrity];
}

/* The state of the check of one record. */
struct check {
    const struct verifier *verifier;
    struct judgement *judgement;
    struct stored stored;
    const char *id;      /* NULL for a record that is named by its path */
    const json_t *entry; /* the ledger's, or NULL */
    json_t *unlisted;    /* the names in its folder that no line has accounted for */
    char head[DIGEST_TEXT];
    uint64_t format, lines;
    bool sealed, torn;
    int failure; /* the errno of a fault of the host that kept the check from finishing */
};

/* Is false, for the check to end with. */
static PRINTF(3, 4) bool conclude(struct check *check, enum integrity integrity, const char *format,
                                  ...)
{
    va_list arguments;
    va_start(arguments, format);
    check->judgement->integrity = integrity;
    vsnprintf(check->judgement->reason, sizeof check->judgement->reason, format, arguments);
    va_end(arguments);
    return false;
}

#define altered(check, ...) conclude(check, INTEGRITY_ALTERED, __VA_ARGS__)

static bool check_opening(struct check *check, const json_t *event)
{
    check->format = field_count(event, "format");
    if (!field_is(event, "type", RECORD_OPEN))
        return altered(check, "it does not begin as a record does");
    if (check->id && !field_is(event, "id", check->id))
        return altered(check, "it is the record of '%s'", field_text(event, "id"));
    return !check->entry || field_count(event, "number") == field_count(check->entry, "number") ||
           altered(check, "its number is not the one in the ledger");
}

static bool check_file(struct check *check, const json_t *event)
{
    const char *name = field_text(event, "name");
    if (!record_name_is_valid(name))
        return altered(check, "line %" PRIu64 " lists a file outside the record", check->lines);
    struct digest digest;
    char text[DIGEST_TEXT];
    digest_begin(&digest);
    autoclose int fd = folder_read(check->stored.folder, name);
    if (fd < 0 || !digest_add_file(&digest, fd)) {
        check->failure = errno_is_shortage(errno) ? errno : 0;
        return altered(check, "its file '%s' cannot be read: %s", name, strerror(errno));
    }
    digest_text(&digest, text);
    json_object_del(check->unlisted, name);
    return field_is(event, "sha256", text) || altered(check, "its file '%s' was changed", name);
}

static bool check_line(struct check *check, const struct lines *lines)
{
    const json_t *event = lines->event;
    uint64_t number = check->lines = lines->number;
    if (check->sealed)
        return altered(check, "line %" PRIu64 " comes after the seal", number);
    if (!event)
        return altered(check, "line %" PRIu64 " is not an event", number);
    if (field_count(event, "seq") != number)
        return altered(check,
                       "line %" PRIu64 " holds event %" PRIu64 ": lines were removed or moved",
                       number, field_count(event, "seq"));
    if (!chain_follows(check->head, lines))
        return altered(check, "line %" PRIu64 " or the one before it was changed", number);
    if (number == 1)
        return check_opening(check, event);
    if (field_is(event, "type", RECORD_FILE))
        return check_file(check, event);
    check->sealed = field_is(event, "type", RECORD_SEAL);
    const char *fault =
        check->sealed ? chain_check_signature(lines->text, lines->size, &check->verifier->keyring)
                      : NULL;
    return !fault || altered(check, "its seal %s", fault);
}

static bool check_lines(struct check *check)
{
    autolines struct lines lines = {check->stored.events};
    while (lines_next(&lines))
        if (!check_line(check, &lines))
            return false;
    check->torn = lines_are_torn(&lines);
    return !lines.failure || altered(check, "line %" PRIu64 " cannot be read: %s", lines.number + 1,
                                     strerror(lines.failure));
}

/* A writer that dies between the seal and the ledger leaves a sealed record that the ledger
 * calls open, and one that dies at the very start an empty one that it does not know. */
static bool check_ending(struct check *check)
{
    const char *head = field_text(check->entry, "head");
    if (check->id && check->verifier->uses_ledger && !check->entry && check->lines > 0)
        return altered(check, "the ledger does not list it");
    if (*head && !check->sealed)
        return altered(check, "it was sealed, and now ends after line %" PRIu64, check->lines);
    if (*head && strcmp(head, check->head) != 0)
        return altered(check, "its seal is not the one in the ledger");
    if (!check->sealed && check->stored.running)
        return conclude(check, INTEGRITY_RUNNING, "%" PRIu64 " events so far", check->lines);
    if (!check->sealed)
        return conclude(check, INTEGRITY_CUT_SHORT,
                        "it ends after %" PRIu64 " events, with no seal", check->lines);
    if (check->torn)
        return altered(check, "something was added after the seal");
    /* Its files may still have been changing when they were listed. */
    if (json_object_size(check->unlisted) > 0 && !check->stored.running)
        return altered(check, "the file '%s' was added to it",
                       json_object_iter_key(json_object_iter(check->unlisted)));
    return conclude(check, INTEGRITY_INTACT, "%" PRIu64 " events, sealed", check->lines);
}

static bool judge_absent(struct check *check, const char *name, struct error *error)
{
    bool has_folder = check->stored.folder >= 0;
    char reason[TOMBSTONE_REASON_SIZE];
    if (errno == EACCES || errno_is_shortage(errno))
        return stored_fail(name, error);
    if (has_folder && tombstone_find(check->stored.folder, name, &check->verifier->keyring, reason))
        conclude(check, INTEGRITY_PRUNED,
                 "on a full disk; the next pruning enters it in the ledger");
    else if (check->entry)
        conclude(check, INTEGRITY_MISSING,
                 "the ledger lists it as number %" PRIu64 ", of %s UTC, and not as pruned",
                 field_count(check->entry, "number"),
                 MOMENT_TEXT(moment_of(field_text(check->entry, "time"))));
    else if (has_folder && check->id)
        conclude(check, INTEGRITY_CUT_SHORT, "it has no events");
    else
        return fail_as(error, ERROR_USAGE, "there is no record '%s': 'mvbox audit list' shows them",
                       name);
    return true;
}

bool verifier_judge(const struct verifier *verifier, const char *name, struct judgement *judgement,
                    struct error *error)
{
    struct check check = {verifier, judgement, STORED_CLOSED, strchr(name, '/') ? NULL : name};
    check.entry = json_object_get(verifier->census.entries, name);
    const char *pruned = field_text(check.entry, "pruned");
    if (*pruned) {
        conclude(&check, INTEGRITY_PRUNED, "on %s UTC", MOMENT_TEXT(moment_of(pruned)));
        return true;
    }

    bool judged = true;
    if (stored_open(&check.stored, verifier->home, name)) {
        check.unlisted = folder_names(check.stored.folder);
        check.failure = check.unlisted ? 0 : errno;
        json_object_del(check.unlisted, RECORD_EVENTS);
        if (check_lines(&check))
            check_ending(&check);
        json_decref(check.unlisted);
        errno = check.failure;
        judged = !errno || stored_fail(name, error);
    } else {
        judged = judge_absent(&check, name, error);
    }
    stored_close(&check.stored);
    if (judged && check.format > RECORD_FORMAT && judgement->integrity == INTEGRITY_INTACT)
        return fail(error, "the record '%s' has format %" PRIu64 ": check it with a later mvbox",
                    name, check.format);
    return judged;
}

json_t *verifier_list(const struct verifier *verifier)
{
    json_t *ids = must(json_copy(verifier->census.entries)), *unused;
    const char *name;
    json_object_foreach (verifier->census.folders, name, unused) {
        autoclose int folder = folder_open(verifier->home->records, name, false);
        if (folder >= 0 && record_name_is_valid(name) && !json_object_get(ids, name))
            json_put(ids, name, json_null());
    }
    return ids;
}

bool verifier_open(struct verifier *verifier, const struct home *home, const char *key_file,
                   const char *name, enum ledger_use use, struct error *error)
{
    *verifier = (struct verifier){home, .lock = folder_open(home->records, ".", false)};
    if (verifier->lock >= 0)
        flock(verifier->lock, LOCK_SH);
    if (!keyring_load(&verifier->keyring, home, key_file, error))
        return false;
    if (name && strchr(name, '/'))
        return true;
    if (use == LEDGER_LOOK_UP
            ? !census_look_up(&verifier->census, home, name, error)
            : !census_take(&verifier->census, home, &verifier->keyring, name, error))
        return false;
    /* Records may have been brought to another machine without it. On their own host, a
     * ledger that has gone is one that lists none of them. */
    verifier->uses_ledger = verifier->census.has_ledger || !key_file;
    return true;
}

void verifier_close(struct verifier *verifier)
{
    if (!verifier->home)
        return;
    buffer_free(&verifier->keyring);
    census_free(&verifier->census);
    close_fd(&verifier->lock);
}
