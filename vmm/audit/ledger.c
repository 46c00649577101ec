#include "audit/ledger.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>

#include "audit/events.h"
#include "audit/record.h"
#include "base/file/io.h"
#include "base/timestamp.h"

/* This field of a line holds the latest time of any line before it. A search from the end can stop
 * by that. It could not stop by the line's own time, since the clock may have been set back. */
#define LATEST "latest"

/* This field of a "ledger.prune" line holds the size of those directly before it. One pruning may
 * add any number of them, and a search for the newest records can jump over them all. */
#define PRUNED_BEFORE "pruned_before"

int ledger_lock(const struct home *home, bool writing)
{
    if (home->folder < 0) {
        errno = ENOENT;
        return -1;
    }
    /* No O_APPEND: with O_RDWR on a cached 9p mount, Linux 6.12 appends old bytes again. */
    autoclose int fd = writing
                           ? openat(home->folder, HOME_LEDGER, O_RDWR | O_CREAT | O_CLOEXEC, 0600)
                           : folder_read(home->folder, HOME_LEDGER);
    return fd >= 0 && flock(fd, writing ? LOCK_EX : LOCK_SH) == 0 ? take_fd(&fd) : -1;
}

bool ledger_fail(const struct home *home, struct error *error)
{
    return fail_errno(error, "%s; cannot use %s/" HOME_LEDGER, home_remedy(errno), home->path);
}

/* Times have one fixed form, so the later one is also the later in the alphabet. */
static void raise_latest(json_t *fields, const json_t *event, const char *key)
{
    if (strcmp(field_text(event, key), field_text(fields, LATEST)) > 0)
        json_put(fields, LATEST, json_incref(json_object_get(event, key)));
}

/* Returns whether the event has the field LATEST, and so covers all before it. */
static bool cover_event(json_t *fields, const json_t *event)
{
    raise_latest(fields, event, "time");
    raise_latest(fields, event, LATEST);
    return json_object_get(event, LATEST);
}

/* Sets the field LATEST of a new line. Lines written by an earlier release may lack that field, so
 * the first line that is appended after them has to read them all. */
static bool find_latest(json_t *fields, int ledger, uint64_t size)
{
    struct reverse_lines lines = {ledger, size};
    for (bool found = false; !found && reverse_lines_next(&lines);) {
        json_auto_t *event = json_loadb(lines.text, lines.size, 0, NULL);
        found = cover_event(fields, event);
    }
    errno = lines.failure;
    return !errno;
}

/* Goes to the end of the last whole line. Part of a line after it was left by a full disk or a
 * power cut, was never relied on, and is dropped. */
static bool seek_end(struct chain *chain, struct events *events, const char *type, json_t *fields)
{
    autolines struct lines lines = {chain->fd};
    uint64_t size;
    if (lines_last(&lines)) {
        digest_text_of(lines.text, lines.size, chain->head);
        events->count = field_count(lines.event, "seq");
        lines.failure = events->count ? 0 : EBADMSG;
    }
    if (strcmp(type, LEDGER_PRUNE) == 0 && field_is(lines.event, "type", LEDGER_PRUNE))
        json_put(
            fields, PRUNED_BEFORE,
            json_integer(json_count(field_count(lines.event, PRUNED_BEFORE) + lines.size + 1)));
    errno = lines.failure;
    return !lines.failure && io_size(chain->fd, &size) &&
           (size == lines.offset || ftruncate(chain->fd, (off_t)lines.offset) == 0) &&
           (cover_event(fields, lines.event) || find_latest(fields, chain->fd, lines.offset)) &&
           lseek(chain->fd, (off_t)lines.offset, SEEK_SET) >= 0;
}

uint64_t ledger_append(int ledger, const struct home *home, const char *type, json_t *fields,
                       struct error *error)
{
    json_auto_t *owned = must(fields);
    autokey struct key key = {0};
    struct chain chain = {ledger, .signer = &key};
    struct events events = {.listeners = &(struct listener){chain_append, &chain}};
    if (!key_load(&key, home, error))
        return 0;
    if (seek_end(&chain, &events, type, owned)) {
        uint64_t number = events_raise(&events, SOURCE_HOST, type, json_incref(owned));
        errno = chain.failure;
        return errno ? ledger_fail(home, error) : number;
    }
    if (errno == EBADMSG || errno == EMSGSIZE)
        return fail(error,
                    "the ledger's last line is damaged: restore the ledger, or move it aside; "
                    "cannot append to %s/" HOME_LEDGER,
                    home->path);
    return ledger_fail(home, error);
}

/* The lock keeps a writer from dropping a torn line while the end is being found. Whole lines
 * never change, so they are read without it. */
bool ledger_reader_open(struct ledger_reader *reader, const struct home *home, struct error *error)
{
    *reader = (struct ledger_reader){home, .lines.fd = ledger_lock(home, false)};
    if (reader->lines.fd < 0)
        return errno == ENOENT || ledger_fail(home, error);
    struct reverse_lines *lines = &reader->lines;
    if (!io_size(lines->fd, &lines->start))
        return ledger_fail(home, error);
    if (reverse_lines_next(lines))
        lines->unread += lines->size + 1; /* so that the line comes again */
    flock(lines->fd, LOCK_UN);
    return ledger_reader_check(reader, error);
}

void ledger_reader_close(struct ledger_reader *reader)
{
    if (!reader->home)
        return;
    json_decref(reader->event);
    close_fd(&reader->lines.fd);
}

static void jump_over_pruning(struct reverse_lines *lines)
{
    if (!memmem(lines->text, lines->size, PRUNED_BEFORE, strlen(PRUNED_BEFORE)))
        return;
    json_auto_t *event = json_loadb(lines->text, lines->size, 0, NULL);
    uint64_t offset = lines->start + lines->unread, size = field_count(event, PRUNED_BEFORE);
    if (size <= offset) {
        lines->start = offset - size;
        lines->unread = 0;
    }
}

bool ledger_reader_find(struct ledger_reader *reader, const char *key, const char *value)
{
    struct reverse_lines *lines = &reader->lines;
    while (reverse_lines_next(lines)) {
        if (reader->skips_pruning)
            jump_over_pruning(lines);
        if (!memmem(lines->text, lines->size, value, strlen(value)))
            continue;
        json_decref(reader->event);
        reader->event = json_loadb(lines->text, lines->size, 0, NULL);
        if (field_is(reader->event, key, value))
            return true;
    }
    return false;
}

bool ledger_reader_check(const struct ledger_reader *reader, struct error *error)
{
    errno = reader->lines.failure;
    return !errno || ledger_fail(reader->home, error);
}

bool ledger_ends_before(const json_t *event, int64_t timestamp)
{
    int64_t latest;
    return timestamp_parse(field_text(event, LATEST), &latest) &&
           MAX(latest, timestamp_of(field_text(event, "time"))) < timestamp;
}

static void apply_line(json_t *entries, const json_t *event)
{
    const char *id = field_text(event, "id");
    json_t *entry = json_object_get(entries, id);
    if (field_is(event, "type", LEDGER_OPEN))
        json_put(entries, id,
                 json_pack("{s:I, s:s}", "number", (json_int_t)field_count(event, "seq"), "time",
                           field_text(event, "time")));
    else if (entry && field_is(event, "type", LEDGER_CLOSE))
        json_put(entry, "head", json_string(field_text(event, "head")));
    else if (entry && field_is(event, "type", LEDGER_PRUNE))
        json_put(entry, "pruned", json_string(field_text(event, "time")));
}

static const char *find_fault(char head[DIGEST_TEXT], const struct lines *lines,
                              const struct buffer *keyring)
{
    if (!chain_follows(head, lines))
        return "does not follow from the one before it";
    return keyring ? chain_check_signature(lines->text, lines->size, keyring) : NULL;
}

static bool read_entries(struct ledger_state *state, int ledger, uint64_t size,
                         const struct buffer *keyring, const char *id)
{
    autolines struct lines lines = {ledger};
    char head[DIGEST_TEXT] = "";
    while (lines_next(&lines) && lines.offset <= size) {
        bool is_checked = !id || field_is(lines.event, "id", id);
        const char *fault = find_fault(head, &lines, is_checked ? keyring : NULL);
        if (fault && !*state->problem)
            snprintf(state->problem, sizeof state->problem, "line %" PRIu64 " %s", lines.number,
                     fault);
        apply_line(state->entries, lines.event);
    }
    errno = lines.failure;
    return !errno;
}

bool ledger_state_read(struct ledger_state *state, const struct home *home,
                       const struct buffer *keyring, const char *id, struct error *error)
{
    *state = (struct ledger_state){.entries = must(json_object())};
    autoclose int ledger = ledger_lock(home, false);
    uint64_t size = 0;
    state->has_ledger = ledger >= 0;
    if (ledger < 0 ? errno != ENOENT : !io_size(ledger, &size))
        return ledger_fail(home, error);
    state->folders = folder_names(home->records);
    if (!state->folders)
        return fail_errno(error, "cannot list %s/" HOME_RECORDS, home->path);
    /* New tasks wait for the lock, so it is given up early. The first `size` bytes cannot change.
     */
    return ledger < 0 ||
           (flock(ledger, LOCK_UN) == 0 && read_entries(state, ledger, size, keyring, id)) ||
           ledger_fail(home, error);
}

bool ledger_state_look_up(struct ledger_state *state, const struct home *home, const char *id,
                          struct error *error)
{
    *state = (struct ledger_state){.entries = must(json_object())};
    autoledgerreader struct ledger_reader reader = {0};
    if (!ledger_reader_open(&reader, home, error))
        return false;
    state->has_ledger = reader.lines.fd >= 0;
    /* A record that has its events was not pruned, unless that was interrupted. */
    autoclose int folder = folder_open(home->records, id, false);
    reader.skips_pruning = faccessat(folder, RECORD_EVENTS, F_OK, 0) == 0;
    json_auto_t *events = must(json_array());
    for (bool opened = false; !opened && ledger_reader_find(&reader, "id", id);) {
        json_push(events, json_incref(reader.event));
        opened = field_is(reader.event, "type", LEDGER_OPEN);
    }
    for (size_t i = json_array_size(events); i-- > 0;)
        apply_line(state->entries, json_array_get(events, i));
    return ledger_reader_check(&reader, error);
}

void ledger_state_free(struct ledger_state *state)
{
    json_decref(state->entries);
    json_decref(state->folders);
}
