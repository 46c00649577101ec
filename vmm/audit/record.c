#include "audit/record.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "audit/ledger.h"
#include "base/file/io.h"

#define NEW_FILE (O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC)
#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

bool record_name_is_valid(const char *name)
{
    size_t size = strspn(name, ALPHANUMERIC "._-");
    return strspn(name, ALPHANUMERIC) > 0 && !name[size] && size <= RECORD_MAX_NAME;
}

json_t *record_describe(const char *id, const struct record_tags *tags)
{
    return must(json_pack("{s:s, s:o?, s:o?, s:o}", "id", id, "tenant",
                          tags->tenant ? json_text(tags->tenant) : NULL, "session",
                          tags->session ? json_text(tags->session) : NULL, "labels",
                          tags->labels ? json_incref(tags->labels) : json_object()));
}

/* The lock lasts as long as this process has the file open, which is how a reader tells a
 * record that is being written from one whose writer has died. */
static bool create_files(struct record *record)
{
    if (mkdirat(record->home.records, record->id, 0700) < 0)
        return false;
    record->folder = folder_open(record->home.records, record->id, false);
    if (record->folder >= 0)
        record->chain.fd = openat(record->folder, RECORD_EVENTS, NEW_FILE, 0600);
    return record->chain.fd >= 0 &&
           fcntl(record->chain.fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0;
}

/* The folder comes before its line in the ledger, so that a crash between the two cannot look
 * like a record that was removed; and both under one lock, so that no census sees only one. */
static uint64_t enter(struct record *record, struct error *error)
{
    const struct home *home = &record->home;
    autoclose int ledger = ledger_lock(home, true);
    uint64_t number = 0;
    if (ledger < 0 || !create_files(record))
        error_set(error, ERROR_HOST, errno,
                  "nothing runs without a record: free some space or set MVBOX_HOME; cannot "
                  "write in '%s'",
                  home->path);
    else
        number =
            ledger_append(ledger, home, LEDGER_OPEN, json_pack("{s:s}", "id", record->id), error);
    if (!number && record->folder >= 0) {
        unlinkat(record->folder, RECORD_EVENTS, 0);
        unlinkat(home->records, record->id, AT_REMOVEDIR);
    }
    return number;
}

static void release(struct record *record)
{
    close_fd(&record->chain.fd);
    close_fd(&record->folder);
    home_close(&record->home);
    record->events = NULL;
}

bool record_open(struct record *record, const char *id, const struct record_tags *tags,
                 struct events *events, struct error *error)
{
    *record = (struct record){.listener = {chain_append, &record->chain, events->listeners},
                              .folder = -1,
                              .chain.fd = -1};
    snprintf(record->id, sizeof record->id, "%s", id);
    uint64_t number = home_open(&record->home, true, error) ? enter(record, error) : 0;
    if (!number) {
        release(record);
        return false;
    }
    record->events = events;
    events->listeners = &record->listener;
    json_t *fields = must(json_pack("{s:i, s:s, s:I}", "format", RECORD_FORMAT, "mvbox",
                                    MVBOX_VERSION, "number", (json_int_t)number));
    json_object_update_new(fields, record_describe(id, tags));
    events_raise(events, SOURCE_HOST, RECORD_OPEN, fields);
    return true;
}

bool record_check(const struct record *record, struct error *error)
{
    errno = record->chain.failure;
    return !errno || fail_errno(error,
                                "nothing runs without a record: free some space or set "
                                "MVBOX_HOME; cannot write %s/" HOME_RECORDS "/%s",
                                record->home.path, record->id);
}

static bool seal(struct record *record, json_t *summary, struct error *error)
{
    autokey struct key key = {0};
    if (!key_load(&key, &record->home, error))
        return false;
    record->chain.signer = &key;
    events_raise(record->events, SOURCE_HOST, RECORD_SEAL, json_incref(summary));
    record->chain.signer = NULL;
    if (!record_check(record, error))
        return false;

    autoclose int ledger = ledger_lock(&record->home, true);
    if (ledger < 0)
        return fail_errno(error, "cannot write %s/" HOME_LEDGER, record->home.path);
    return ledger_append(ledger, &record->home, LEDGER_CLOSE,
                         json_pack("{s:s, s:s}", "id", record->id, "head", record->chain.head),
                         error) > 0;
}

bool record_close(struct record *record, json_t *summary, struct error *error)
{
    json_auto_t *owned = must(summary);
    if (!record->events)
        return true;
    bool sealed = seal(record, owned, error);
    release(record);
    return sealed;
}

static void note_failure(struct record *record)
{
    if (!record->chain.failure)
        record->chain.failure = errno;
}

void attachment_begin(struct attachment *attachment, struct record *record, const char *name)
{
    *attachment = (struct attachment){record, .fd = -1};
    snprintf(attachment->name, sizeof attachment->name, "%s", name);
    digest_begin(&attachment->digest);
    errno = EINVAL;
    if (record_name_is_valid(name))
        attachment->fd = openat(record->folder, name, NEW_FILE, 0600);
    if (attachment->fd < 0)
        note_failure(record);
}

void attachment_add(struct attachment *attachment, const char *data, size_t size)
{
    digest_add(&attachment->digest, data, size);
    if (!io_write_all(attachment->fd, data, size))
        note_failure(attachment->record);
}

json_t *attachment_end(struct attachment *attachment, json_t *about)
{
    /* A network file system may report a failed write no sooner than this. */
    if (close(take_fd(&attachment->fd)) < 0)
        note_failure(attachment->record);
    attachment->record = NULL;
    json_t *listing = digest_describe(&attachment->digest);
    json_put(listing, "name", json_text(attachment->name));
    json_object_update_missing_new(listing, must(about));
    return listing;
}

void record_keep(struct record *record, json_t *listing)
{
    events_raise(record->events, SOURCE_HOST, RECORD_FILE, listing);
}

void record_drop(struct record *record, json_t *listing)
{
    if (unlinkat(record->folder, field_text(listing, "name"), 0) < 0)
        note_failure(record);
    json_decref(listing);
}

void record_attach(struct record *record, const char *name, json_t *about, const char *data,
                   size_t size)
{
    struct attachment attachment;
    attachment_begin(&attachment, record, name);
    attachment_add(&attachment, data, size);
    record_keep(record, attachment_end(&attachment, about));
}
