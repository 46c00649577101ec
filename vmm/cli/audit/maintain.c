/* mvbox audit verify, prune and key: the commands that maintain a home's records. */
#include <inttypes.h>
#include <string.h>

#include "audit/follow.h"
#include "audit/prune.h"
#include "audit/verify.h"
#include "base/text.h"
#include "cli/audit/audit.h"

#define EXIT_ALTERED 1
#define EXIT_CUT_SHORT 2

static void print_verification(const struct inquiry *inquiry, const char *name,
                               enum integrity integrity, const char *reason)
{
    if (inquiry->options->json) {
        json_auto_t *line =
            json_pack("{s:o, s:s, s:o}", "id", json_text(name), "integrity",
                      integrity == INTEGRITY_CUT_SHORT ? "cut_short" : integrity_name(integrity),
                      "reason", json_text(reason));
        follow_print(line);
        return;
    }
    autofree char *line = NULL;
    autobuffer struct buffer text = {0};
    if (asprintf(&line, "%s: %s: %s", name, integrity_name(integrity), reason) < 0)
        abort();
    text_escape(&text, line, strlen(line));
    printf("%.*s\n", (int)text.size, buffer_data(&text));
}

static void print_totals(const uint64_t counts[INTEGRITIES])
{
    printf("%" PRIu64 " intact", counts[INTEGRITY_INTACT]);
    for (enum integrity integrity = INTEGRITY_INTACT + 1; integrity < INTEGRITIES; integrity++)
        if (counts[integrity] > 0)
            printf(", %" PRIu64 " %s", counts[integrity], integrity_name(integrity));
    putchar('\n');
}

bool audit_verify(struct inquiry *inquiry, struct error *error)
{
    autoverifier struct verifier verifier = {0};
    if (!verifier_open(&verifier, &inquiry->home, inquiry->options->audit.key, inquiry->name,
                       LEDGER_CHECK, error))
        return false;
    json_auto_t *names = inquiry->name ? must(json_object()) : verifier_list(&verifier);
    if (inquiry->name)
        json_object_set_new_nocheck(names, inquiry->name, json_null());

    uint64_t counts[INTEGRITIES] = {0};
    const char *name, *problem = verifier.ledger.problem;
    json_t *unused;
    json_object_foreach (names, name, unused) {
        struct verification verification;
        if (!verifier_check(&verifier, name, &verification, error))
            return false;
        counts[verification.integrity]++;
        if (inquiry->name || inquiry->options->json ||
            verification.integrity >= INTEGRITY_CUT_SHORT)
            print_verification(inquiry, name, verification.integrity, verification.reason);
    }
    if (*problem)
        print_verification(inquiry, HOME_LEDGER, INTEGRITY_ALTERED, problem);
    if (!inquiry->name && !inquiry->options->json)
        print_totals(counts);

    if (*problem || counts[INTEGRITY_ALTERED] || counts[INTEGRITY_MISSING])
        inquiry->status = EXIT_ALTERED;
    else if (counts[INTEGRITY_CUT_SHORT])
        inquiry->status = EXIT_CUT_SHORT;
    return true;
}

static void print_pruned(const char *id, const char *reason, uint64_t bytes)
{
    printf("%-17s %11s  %s\n", id, SIZE_TEXT(bytes), reason);
}

bool audit_prune(struct inquiry *inquiry, struct error *error)
{
    struct pruning pruning = {inquiry->options->audit.older_than, inquiry->options->audit.max_size,
                              inquiry->options->audit.dry_run, print_pruned};
    if (pruning.before == INT64_MIN && pruning.max_bytes == UINT64_MAX)
        return fail_as(error, ERROR_USAGE,
                       "say what to remove, such as --older-than 30d or --max-size 2G");
    if (!prune_records(&inquiry->home, &pruning, error))
        return false;
    printf("%s %" PRIu64 " record%s, %s\n", pruning.dry_run ? "Would remove" : "Removed",
           pruning.records, pruning.records == 1 ? "" : "s", SIZE_TEXT(pruning.bytes));
    return true;
}

static bool export_keys(const struct home *home, struct error *error)
{
    autobuffer struct buffer keyring = {0};
    autokey struct key key = {0};
    /* key_load() creates the first key, so the key can be exported before any task has run. */
    return key_load(&key, home, error) && keyring_load(&keyring, home, NULL, error) &&
           (keyring_write(&keyring, STDOUT_FILENO) ||
            fail_errno_as(error, ERROR_OUTPUT, "cannot write the keys"));
}

static bool rotate_key(const struct home *home, struct error *error)
{
    autokey struct key key = {0};
    autoclose int ledger = ledger_lock(home, true);
    if (ledger < 0)
        return ledger_fail(home, error);
    if (!key_replace(&key, home, error) ||
        !ledger_append(ledger, home, LEDGER_KEY, json_object(), error))
        return false;
    char text[KEY_TEXT];
    text_hex(text, key.public, sizeof key.public);
    printf("Records are now sealed with key %.12s. Export the keys again for other machines.\n",
           text);
    return true;
}

bool audit_key(struct inquiry *inquiry, struct error *error)
{
    if (!inquiry->name || strcmp(inquiry->name, "export") == 0)
        return export_keys(&inquiry->home, error);
    if (strcmp(inquiry->name, "rotate") == 0)
        return rotate_key(&inquiry->home, error);
    return fail_as(error, ERROR_USAGE, "after 'key', give export or rotate, not '%s'",
                   inquiry->name);
}
