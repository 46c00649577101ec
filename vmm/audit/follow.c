#include "audit/follow.h"

#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <string.h>

#include "audit/ledger.h"
#include "audit/stored.h"
#include "base/file/io.h"
#include "base/file/staged.h"

#define PAUSE_MS 100
#define LINES_PER_ROUND 1000 /* of the ledger, between two writes of the cursor */

struct follower {
    const struct home *home;
    uint64_t offset;        /* in the ledger */
    char head[DIGEST_TEXT]; /* of the line that ends there */
    json_t *open;           /* by id: how far each record that has not ended has been read */
    bool moved;             /* since the cursor was written */
};

void follow_print(const json_t *value)
{
    json_dumpf(value, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
    putchar('\n');
}

static bool load_cursor(struct follower *follower, const char *path, struct error *error)
{
    autoclose int fd = open(path, O_RDONLY | O_CLOEXEC);
    autobuffer struct buffer text = {0};
    if (fd < 0 ? errno != ENOENT : !buffer_read_file(&text, fd, LINES_MAX_SIZE))
        return fail_errno_as(error, ERROR_INPUT, "cannot read the --cursor file '%s'", path);
    if (text.size == 0)
        return true;
    json_auto_t *cursor = json_loadb(buffer_data(&text), text.size, 0, NULL);
    if (json_object_update(follower->open, json_object_get(cursor, "open")) < 0)
        return fail_as(error, ERROR_INPUT, "'%s' is not a cursor: give --cursor a new file", path);
    follower->offset = field_count(cursor, "ledger");
    snprintf(follower->head, sizeof follower->head, "%s", field_text(cursor, "head"));

    autoclose int ledger = folder_read(follower->home->folder, HOME_LEDGER);
    autolines struct lines next = {ledger, follower->offset};
    uint64_t size = 0;
    if (follower->offset == 0 ||
        (io_size(ledger, &size) && size >= follower->offset &&
         (!lines_next(&next) || field_is(next.event, "prev", follower->head))))
        return true;
    return fail_as(error, ERROR_INPUT,
                   "the cursor '%s' does not fit the ledger in '%s': run 'mvbox audit verify', "
                   "and remove the cursor to start again",
                   path, follower->home->path);
}

static bool save_cursor(const struct follower *follower, const char *path, struct error *error)
{
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    const char *slash = strrchr(path, '/');
    autoclose int folder = folder_open(AT_FDCWD, dirname(copy), false);
    struct staged staged = {.fd = -1};
    bool saved = folder >= 0 && staged_open(&staged, folder, O_WRONLY, 0600) &&
                 json_write_line(staged.fd, json_pack("{s:I, s:s, s:O}", "ledger",
                                                      (json_int_t)follower->offset, "head",
                                                      follower->head, "open", follower->open)) &&
                 staged_commit(&staged, slash ? slash + 1 : path, STAGED_SWAP);
    staged_discard(&staged);
    return saved || fail_errno_as(error, ERROR_OUTPUT, "cannot write the --cursor file '%s'", path);
}

static void print_notice(const char *id, const char *type)
{
    json_auto_t *notice = json_pack("{s:s, s:s, s:s}", "source", "host", "type", type, "id", id);
    follow_print(notice);
}

/* Prints what is new in a record, and forgets the record if no more can come. */
static void drain(struct follower *follower, const char *id)
{
    json_t *offset = json_object_get(follower->open, id);
    autostored struct stored stored = STORED_CLOSED;
    if (!offset)
        return;
    bool present = record_name_is_valid(id) && stored_open(&stored, follower->home, id);
    autolines struct lines lines = {stored.events, field_count(follower->open, id)};
    while (present && lines_next(&lines)) {
        if (lines.event) {
            json_put(lines.event, "id", json_string(id));
            follow_print(lines.event);
        } else {
            print_notice(id, "record.damaged");
        }
        json_integer_set(offset, (json_int_t)lines.offset);
        follower->moved = true;
    }
    if (stored.running)
        return;
    if (!present)
        print_notice(id, "record.absent");
    else if (!lines_last(&lines) || !field_is(lines.event, "type", RECORD_SEAL))
        print_notice(id, "record.cut_short");
    json_object_del(follower->open, id);
    follower->moved = true;
}

/* Sets *more if the ledger has not been read to its end. */
static bool read_ledger(struct follower *follower, bool *more, struct error *error)
{
    const struct home *home = follower->home;
    autoclose int ledger = folder_read(home->folder, HOME_LEDGER);
    autolines struct lines lines = {ledger, follower->offset};
    lines.failure = ledger < 0 && errno != ENOENT && home->folder >= 0 ? errno : 0;
    while (ledger >= 0 && lines.number < LINES_PER_ROUND && lines_next(&lines)) {
        const char *id = field_text(lines.event, "id");
        if (field_is(lines.event, "type", LEDGER_OPEN))
            json_put(follower->open, id, json_integer(0));
        else
            drain(follower, id);
        if (lines.event)
            follow_print(lines.event);
        digest_text_of(lines.text, lines.size, follower->head);
        follower->offset = lines.offset;
        follower->moved = true;
    }
    *more = lines.number == LINES_PER_ROUND;
    errno = lines.failure;
    return !errno || fail_errno(error, "cannot read %s/" HOME_LEDGER, home->path);
}

static void drain_all(struct follower *follower)
{
    json_auto_t *ids = must(json_copy(follower->open));
    const char *id;
    json_t *unused;
    json_object_foreach (ids, id, unused)
        drain(follower, id);
}

/* poll() tells of a reader that has gone without being asked. */
static bool pause_for_news(void)
{
    return poll(&(struct pollfd){STDOUT_FILENO, 0, 0}, 1, PAUSE_MS) <= 0;
}

bool follow_records(const struct home *home, const char *cursor, bool once, struct error *error)
{
    json_auto_t *open = must(json_object());
    struct follower follower = {home, .open = open};
    if (cursor && !(load_cursor(&follower, cursor, error) && save_cursor(&follower, cursor, error)))
        return false;
    bool more;
    do {
        if (!read_ledger(&follower, &more, error))
            return false;
        drain_all(&follower);
        /* The cursor never passes what has not been handed over. */
        if (fflush(stdout) != 0 || ferror(stdout))
            return fail_errno_as(error, ERROR_OUTPUT, "cannot write the events");
        if (cursor && follower.moved && !save_cursor(&follower, cursor, error))
            return false;
        follower.moved = false;
    } while (more || (!once && pause_for_news()));
    return true;
}
