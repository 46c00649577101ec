#include "audit/follow.h"

#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <string.h>

#include "audit/ledger.h"
#include "audit/record_reader.h"
#include "audit/view/ocsf.h"
#include "base/file/io.h"
#include "base/file/staged.h"

#define PAUSE_MS 100
#define LINES_PER_ROUND 1000 /* how much of the ledger is read before the cursor is saved */

struct follower {
    const struct home *home;
    enum follow_format format;
    int ledger;             /* the file that `offset` is in, even if it was moved aside; or -1 */
    uint64_t offset;        /* up to which the ledger has been read */
    char head[DIGEST_TEXT]; /* the hash of the line that ends there */
    json_t *open;           /* by id: how far each record that has not ended has been read */
    bool moved;             /* the position has changed since the cursor was saved */
};

void follow_print(const json_t *value)
{
    json_dumpf(value, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
    putchar('\n');
}

static void print_line(const struct follower *follower, json_t *line)
{
    json_auto_t *event = follower->format == FOLLOW_OCSF ? ocsf_describe(line) : json_incref(line);
    follow_print(event);
}

/* Sets *ledger to -1 if there is none. */
static bool open_ledger(const struct home *home, int *ledger, struct error *error)
{
    *ledger = folder_read(home->folder, HOME_LEDGER);
    return *ledger >= 0 || errno == ENOENT || home->folder < 0 || ledger_fail(home, error);
}

/* Whether the ledger still has the last line that was read, at the same place. */
static bool fits(const struct follower *follower, int ledger)
{
    struct reverse_lines lines = {ledger, follower->offset};
    char head[DIGEST_TEXT] = "";
    if (reverse_lines_next(&lines))
        digest_text_of(lines.text, lines.size, head);
    return follower->offset == 0 || strcmp(head, follower->head) == 0;
}

/* Goes to the end of the last line that was written before `since`, as all before it were. */
static bool seek_time(struct follower *follower, int64_t since, struct error *error)
{
    autoledgerreader struct ledger_reader reader = {0};
    const struct reverse_lines *lines = &reader.lines;
    if (!ledger_reader_open(&reader, follower->home, error))
        return false;
    while (ledger_reader_find(&reader, "source", "host")) {
        if (!ledger_ends_before(reader.event, since))
            continue;
        follower->offset = lines->start + lines->unread + lines->size + 1;
        digest_text_of(lines->text, lines->size, follower->head);
        return true;
    }
    return ledger_reader_check(&reader, error);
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

    if (!open_ledger(follower->home, &follower->ledger, error))
        return false;
    if (fits(follower, follower->ledger))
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

/* Prints a line that follow itself adds, which no record or ledger holds. `id` may be NULL. */
static void print_status(const struct follower *follower, const char *id, const char *type)
{
    json_auto_t *status = json_pack("{s:s, s:s, s:s*}", "source", "host", "type", type, "id", id);
    print_line(follower, status);
}

/* Whoever is woken by a finding needs to know whose it is. *summary is read at its first use. */
static void add_tags(json_t *event, const struct record_reader *reader, json_t **summary)
{
    static const char *const keys[] = {"tenant", "session", "labels"};
    if (!*summary)
        *summary = record_reader_summarize(reader, field_text(event, "id"));
    for (size_t i = 0; i < COUNT(keys); i++)
        json_object_set(event, keys[i], json_object_get(*summary, keys[i]));
}

/* Prints what is new in a record, and forgets the record if no more can come. */
static bool drain(struct follower *follower, const char *id, struct error *error)
{
    json_t *offset = json_object_get(follower->open, id);
    autoreader struct record_reader reader = RECORD_READER_CLOSED;
    if (!offset)
        return true;
    errno = 0;
    bool present = record_name_is_valid(id) && record_reader_open(&reader, follower->home, id);
    if (!present && errno_is_shortage(errno))
        return record_reader_fail(id, error);
    autolines struct lines lines = {reader.events, field_count(follower->open, id)};
    json_auto_t *summary = NULL;
    while (present && lines_next(&lines)) {
        if (lines.event) {
            json_put(lines.event, "id", json_string(id));
            if (follower->format == FOLLOW_OCSF || field_is(lines.event, "type", "finding") ||
                field_is(lines.event, "type", "origin"))
                add_tags(lines.event, &reader, &summary);
            print_line(follower, lines.event);
        } else {
            print_status(follower, id, "record.damaged");
        }
        json_integer_set(offset, (json_int_t)lines.offset);
        follower->moved = true;
    }
    if (reader.running)
        return true;
    if (!present)
        print_status(follower, id, "record.absent");
    else if (!lines_last(&lines) || !field_is(lines.event, "type", RECORD_SEAL))
        print_status(follower, id, "record.cut_short");
    json_object_del(follower->open, id);
    follower->moved = true;
    return true;
}

/* Sets *more if the ledger has not been read to its end. */
static bool read_ledger(struct follower *follower, bool *more, struct error *error)
{
    autolines struct lines lines = {follower->ledger, follower->offset};
    while (lines.number < LINES_PER_ROUND && lines_next(&lines)) {
        const char *id = field_text(lines.event, "id");
        if (field_is(lines.event, "type", LEDGER_OPEN))
            json_put(follower->open, id, json_integer(0));
        else if (!drain(follower, id, error))
            return false;
        if (lines.event)
            print_line(follower, lines.event);
        digest_text_of(lines.text, lines.size, follower->head);
        follower->offset = lines.offset;
        follower->moved = true;
    }
    *more = lines.number == LINES_PER_ROUND;
    errno = lines.failure;
    return !errno || ledger_fail(follower->home, error);
}

/* A ledger that has been moved aside is read to its end, through the descriptor that is still open,
 * before the one that took its place is read from its start. */
static bool follow_ledger(struct follower *follower, bool *more, struct error *error)
{
    autoclose int current = -1;
    *more = false;
    if (!open_ledger(follower->home, &current, error) ||
        (follower->ledger >= 0 && fits(follower, follower->ledger) &&
         !read_ledger(follower, more, error)))
        return false;
    if (*more || current < 0)
        return true;
    if (!fits(follower, current)) {
        print_status(follower, NULL, "ledger.replaced");
        follower->offset = 0;
        follower->moved = true;
    }
    close_fd(&follower->ledger);
    follower->ledger = take_fd(&current);
    return read_ledger(follower, more, error);
}

static bool drain_all(struct follower *follower, struct error *error)
{
    json_auto_t *ids = must(json_copy(follower->open));
    const char *id;
    json_t *unused;
    json_object_foreach (ids, id, unused)
        if (!drain(follower, id, error))
            return false;
    return true;
}

/* Returns false if the reader of standard output has gone, which poll() reports unasked. */
static bool pause_for_events(void)
{
    return poll(&(struct pollfd){STDOUT_FILENO, 0, 0}, 1, PAUSE_MS) <= 0;
}

static bool follow(struct follower *follower, const struct follow_options *options,
                   struct error *error)
{
    const char *cursor = options->cursor;
    if ((options->since != INT64_MIN && !seek_time(follower, options->since, error)) ||
        (cursor && !(load_cursor(follower, cursor, error) && save_cursor(follower, cursor, error))))
        return false;
    bool more;
    do {
        if (!follow_ledger(follower, &more, error) || !drain_all(follower, error))
            return false;
        /* The lines are written before the cursor, so an interruption cannot lose any. */
        if (fflush(stdout) != 0 || ferror(stdout))
            return fail_errno_as(error, ERROR_OUTPUT, "cannot write the events");
        if (cursor && follower->moved && !save_cursor(follower, cursor, error))
            return false;
        follower->moved = false;
    } while (more || (!options->once && pause_for_events()));
    return true;
}

bool follow_records(const struct home *home, const struct follow_options *options,
                    struct error *error)
{
    json_auto_t *open = must(json_object());
    struct follower follower = {home, options->format, .ledger = -1, .open = open};
    bool followed = follow(&follower, options, error);
    close_fd(&follower.ledger);
    return followed;
}
