#include "audit/verify.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <sys/file.h>

#include "audit/record_reader.h"
#include "audit/tombstone.h"
#include "base/timestamp.h"

const char *integrity_name(enum integrity integrity)
{
    static const char *const names[] = {
        [INTEGRITY_INTACT] = "intact",       [INTEGRITY_RUNNING] = "running",
        [INTEGRITY_PAUSED] = "paused",       [INTEGRITY_PRUNED] = "pruned",
        [INTEGRITY_CUT_SHORT] = "cut short", [INTEGRITY_ALTERED] = "altered",
        [INTEGRITY_MISSING] = "missing",
    };
    return names[integrity];
}

/* The state of the check of one record. */
struct check {
    const struct verifier *verifier;
    struct verification *verification;
    struct record_reader reader;
    const char *id;      /* NULL for a record that is named by its path */
    const json_t *entry; /* the ledger's, or NULL */
    json_t *unlisted;    /* the files in its folder that no event has listed yet */
    char head[DIGEST_TEXT];
    uint64_t format, lines;
    bool sealed, torn;
    int failure; /* the errno of a fault of the host that kept the check from finishing */
};

/* Sets the result, and returns false so that the check stops. */
static PRINTF(3, 4) bool conclude(struct check *check, enum integrity integrity, const char *format,
                                  ...)
{
    va_list arguments;
    va_start(arguments, format);
    check->verification->integrity = integrity;
    vsnprintf(check->verification->reason, sizeof check->verification->reason, format, arguments);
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
    autoclose int fd = folder_read(check->reader.folder, name);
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
        check->sealed || field_is(event, "type", RECORD_PAUSE)
            ? chain_check_signature(lines->text, lines->size, &check->verifier->keyring)
            : NULL;
    return !fault || altered(check, "its %s %s", check->sealed ? "seal" : "pause", fault);
}

static bool check_lines(struct check *check)
{
    autolines struct lines lines = {check->reader.events};
    while (lines_next(&lines))
        if (!check_line(check, &lines))
            return false;
    check->torn = lines_are_torn(&lines);
    return !lines.failure || altered(check, "line %" PRIu64 " cannot be read: %s", lines.number + 1,
                                     strerror(lines.failure));
}

/* Two mismatches with the ledger come from a crash, and are accepted: a sealed record that the
 * ledger still calls open, and an empty record that the ledger does not list. */
static bool check_ending(struct check *check)
{
    const char *head = field_text(check->entry, "head");
    if (check->id && check->verifier->uses_ledger && !check->entry && check->lines > 0)
        return altered(check, "the ledger does not list it");
    if (*head && !check->sealed)
        return altered(check, "it was sealed, and now ends after line %" PRIu64, check->lines);
    if (*head && strcmp(head, check->head) != 0)
        return altered(check, "its seal is not the one in the ledger");
    if (!check->sealed && check->reader.running)
        return conclude(check, check->reader.paused ? INTEGRITY_PAUSED : INTEGRITY_RUNNING,
                        "%" PRIu64 " events so far", check->lines);
    if (!check->sealed)
        return conclude(check, INTEGRITY_CUT_SHORT,
                        "it ends after %" PRIu64 " events, with no seal", check->lines);
    if (check->torn)
        return altered(check, "something was added after the seal");
    /* The files of a record that was still running may have changed since the folder was listed. */
    if (json_object_size(check->unlisted) > 0 && !check->reader.running)
        return altered(check, "the file '%s' was added to it",
                       json_object_iter_key(json_object_iter(check->unlisted)));
    return conclude(check, INTEGRITY_INTACT, "%" PRIu64 " events, sealed", check->lines);
}

static bool check_absent(struct check *check, const char *name, struct error *error)
{
    bool has_folder = check->reader.folder >= 0;
    char reason[TOMBSTONE_REASON_SIZE];
    if (errno == EACCES || errno_is_shortage(errno))
        return record_reader_fail(name, error);
    if (has_folder && tombstone_find(check->reader.folder, name, &check->verifier->keyring, reason))
        conclude(check, INTEGRITY_PRUNED,
                 "on a full disk; the next pruning enters it in the ledger");
    else if (check->entry)
        conclude(check, INTEGRITY_MISSING,
                 "the ledger lists it as number %" PRIu64 ", of %s UTC, and not as pruned",
                 field_count(check->entry, "number"),
                 TIMESTAMP_TEXT(timestamp_of(field_text(check->entry, "time"))));
    else if (has_folder && check->id)
        conclude(check, INTEGRITY_CUT_SHORT, "it has no events");
    else
        return fail_as(error, ERROR_USAGE, "there is no record '%s': 'mvbox audit list' shows them",
                       name);
    return true;
}

bool verifier_check(const struct verifier *verifier, const char *name,
                    struct verification *verification, struct error *error)
{
    struct check check = {verifier, verification, RECORD_READER_CLOSED,
                          strchr(name, '/') ? NULL : name};
    check.entry = json_object_get(verifier->ledger.entries, name);
    const char *pruned = field_text(check.entry, "pruned");
    if (*pruned) {
        conclude(&check, INTEGRITY_PRUNED, "on %s UTC", TIMESTAMP_TEXT(timestamp_of(pruned)));
        return true;
    }

    bool checked = true;
    if (record_reader_open(&check.reader, verifier->home, name)) {
        check.unlisted = folder_names(check.reader.folder);
        check.failure = check.unlisted ? 0 : errno;
        json_object_del(check.unlisted, RECORD_EVENTS);
        if (check_lines(&check))
            check_ending(&check);
        json_decref(check.unlisted);
        errno = check.failure;
        checked = !errno || record_reader_fail(name, error);
    } else {
        checked = check_absent(&check, name, error);
    }
    record_reader_close(&check.reader);
    if (checked && check.format > RECORD_FORMAT && verification->integrity == INTEGRITY_INTACT)
        return fail(error, "the record '%s' has format %" PRIu64 ": check it with a later mvbox",
                    name, check.format);
    return checked;
}

json_t *verifier_list(const struct verifier *verifier)
{
    json_t *ids = must(json_copy(verifier->ledger.entries)), *unused;
    const char *name;
    json_object_foreach (verifier->ledger.folders, name, unused) {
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
            ? !ledger_state_look_up(&verifier->ledger, home, name, error)
            : !ledger_state_read(&verifier->ledger, home, &verifier->keyring, name, error))
        return false;
    /* With --key, the records may have been copied here without their ledger. Without --key they
     * are on their own host, where a missing ledger counts as one that lists none of them. */
    verifier->uses_ledger = verifier->ledger.has_ledger || !key_file;
    return true;
}

void verifier_close(struct verifier *verifier)
{
    if (!verifier->home)
        return;
    buffer_free(&verifier->keyring);
    ledger_state_free(&verifier->ledger);
    close_fd(&verifier->lock);
}
