#include "audit/signer.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "audit/ledger.h"
#include "audit/record.h"

/* The kernel drops the lock when the writer dies, which is how a reader tells a running record
 * from one that was cut short. */
static bool lock_events(int fd)
{
    return fd >= 0 && fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0;
}

static bool create_files(const struct home *home, const char *id, struct record_files *files)
{
    if (mkdirat(home->records, id, 0700) < 0)
        return false;
    files->folder = folder_open(home->records, id, false);
    if (files->folder >= 0)
        files->events = folder_create_file(files->folder, RECORD_EVENTS);
    return lock_events(files->events);
}

/* The folder is made before its line in the ledger, so that a crash between the two does not look
 * like a record that was removed. Both happen under the ledger's lock, so readers see both or
 * neither. */
bool signer_create_record(const struct home *home, const char *id, struct record_files *files,
                          struct error *error)
{
    *files = (struct record_files){-1, -1};
    if (!record_name_is_valid(id))
        return fail(error, "'%s' cannot be the id of a record", id);
    autoclose int ledger = ledger_lock(home, true);
    if (ledger >= 0 && create_files(home, id, files))
        files->number =
            ledger_append(ledger, home, LEDGER_OPEN, json_pack("{s:s}", "id", id), error);
    else
        error_set(error, ERROR_HOST, errno, RECORD_REQUIRED "%s; cannot write in '%s'",
                  home_remedy(errno), home->path);
    if (files->number > 0)
        return true;
    unlinkat(files->folder, RECORD_EVENTS, 0);
    unlinkat(home->records, id, AT_REMOVEDIR); /* fails if another record has this id */
    close_fd(&files->events);
    close_fd(&files->folder);
    return false;
}

bool signer_reopen_record(const struct home *home, const char *id, struct record_files *files,
                          struct error *error)
{
    autoclose int folder = folder_open(home->records, id, false);
    autoclose int events =
        folder < 0 ? -1 : folder_open_file(folder, RECORD_EVENTS, O_WRONLY | O_APPEND);
    if (!lock_events(events))
        return fail_errno(error, RECORD_REQUIRED "cannot go on with %s/" HOME_RECORDS "/%s",
                          home->path, id);
    *files = (struct record_files){take_fd(&folder), take_fd(&events)};
    return true;
}

static json_t *seal_word(const char word[SEAL_WORD_SIZE])
{
    return *word ? json_bytes(word, strnlen(word, SEAL_WORD_SIZE)) : NULL;
}

/* Sets `head` to the hash of the seal. The writer may have put a link or a pipe in place of its
 * events. */
static bool append_seal(int folder, const struct seal_request *request, const struct key *key,
                        char head[DIGEST_TEXT])
{
    autoclose int fd = folder_open_file(folder, RECORD_EVENTS, O_WRONLY | O_APPEND);
    if (fd < 0)
        return false;
    struct chain chain = {fd, .signer = key};
    struct events events = {request->event_count, &(struct listener){chain_append, &chain}};
    memcpy(chain.head, request->head, sizeof chain.head);
    events_raise(&events, SOURCE_HOST, request->pauses ? RECORD_PAUSE : RECORD_SEAL,
                 json_pack("{s:o*, s:o*, s:o?}", "verdict", seal_word(request->verdict), "status",
                           seal_word(request->status), "exit_code",
                           request->exit_code < 0 ? NULL : json_integer(request->exit_code)));
    memcpy(head, chain.head, sizeof chain.head);
    errno = chain.failure;
    return !errno;
}

bool signer_sync_record(const struct home *home, const char *id)
{
    autoclose int folder = folder_open(home->records, id, false);
    return folder >= 0 && folder_sync(folder) && fsync(home->records) == 0;
}

static bool close_in_ledger(const struct home *home, const char *id, const char *head, bool sync,
                            struct error *error)
{
    autoclose int ledger = ledger_lock(home, true);
    if (ledger < 0)
        return ledger_fail(home, error);
    if (!ledger_append(ledger, home, LEDGER_CLOSE, json_pack("{s:s, s:s}", "id", id, "head", head),
                       error))
        return false;
    /* Other sandboxes need not wait for the disk. */
    return !sync ||
           (flock(ledger, LOCK_UN) == 0 && fsync(ledger) == 0 && fsync(home->folder) == 0) ||
           ledger_fail(home, error);
}

/* The record reaches the disk before the ledger calls it closed. In the other order, a power cut
 * could leave a record that verifies as altered. */
bool signer_seal_record(const struct home *home, const char *id, const struct seal_request *request,
                        bool sync, struct error *error)
{
    if (!record_name_is_valid(id) || !digest_is_text(request->head) || request->event_count == 0 ||
        request->event_count >= INT64_MAX)
        return fail(error, "the request to seal the record '%s' is malformed", id);
    autokey struct key key = {0};
    if (!key_load(&key, home, error))
        return false;
    char head[DIGEST_TEXT];
    autoclose int folder = folder_open(home->records, id, false);
    if (folder < 0 || !append_seal(folder, request, &key, head) ||
        ((sync || request->pauses) && !signer_sync_record(home, id)))
        return fail_errno(error, RECORD_REQUIRED "%s; cannot seal %s/" HOME_RECORDS "/%s",
                          home_remedy(errno), home->path, id);
    return request->pauses || close_in_ledger(home, id, head, sync, error);
}
