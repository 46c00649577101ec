#include "broker/helper/origin_feed.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/wait.h>

#include "base/confine/spawn.h"
#include "base/file/io.h"
#include "proto/origin.h"

/* Takes over `file`. One that is too large or cannot be read is left out, which the search notices.
 * False if the search has ended. */
static bool feed_file(int pipe, int file, enum origin_item_kind kind, uint64_t number)
{
    autoclose int fd = file;
    autobuffer struct buffer bytes = {0};
    struct stat status;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) ||
        (uint64_t)status.st_size > ORIGIN_MAX_ITEM ||
        !buffer_read_file(&bytes, fd, ORIGIN_MAX_ITEM))
        return true;
    return io_write_all(pipe, &(struct origin_item){kind, number, bytes.size},
                        sizeof(struct origin_item)) &&
           io_write_all(pipe, buffer_data(&bytes), bytes.size);
}

/* Stops at `size` bytes. */
static void feed_events_of(int pipe, int records, const char *id, uint64_t size)
{
    autoclose int record = folder_open(records, id, false);
    autoclose int events = folder_read(record, RECORD_EVENTS);
    if (events < 0)
        json_write_line(pipe, json_pack("{s:s, s:s}", "type", "record.absent", "id", id));
    for (ssize_t sent; size > 0 && (sent = sendfile(pipe, events, NULL, MIN(size, GIB))) > 0;)
        size -= (uint64_t)sent;
    io_write_all(pipe, "\n", 1); /* in case the last line is torn */
}

/* Takes over `pipe`. What a parent was given after the fork does not count. */
static void feed_events(int pipe, int records, const char *id, const json_t *ancestors)
{
    size_t index;
    json_t *ancestor;
    json_array_foreach (ancestors, index, ancestor)
        feed_events_of(pipe, records, field_text(ancestor, "id"), field_count(ancestor, "size"));
    feed_events_of(pipe, records, id, UINT64_MAX);
    close(pipe);
}

/* A record has standard input, and perhaps copies of the inputs. An ancestor's standard input
 * counts only if its events list it, as any file does. */
static bool feed_record(int pipe, int records, const char *id, bool is_own)
{
    autoclose int record = folder_open(records, id, false);
    json_auto_t *names = folder_names(record);
    const char *name;
    json_t *unused;
    json_object_foreach (names, name, unused) {
        bool is_stdin = strncmp(name, "stdin", strlen("stdin")) == 0;
        const char *dash = strchr(name, '-');
        if ((is_stdin || strncmp(name, "input-", strlen("input-")) == 0) &&
            !feed_file(pipe, folder_read(record, name),
                       is_stdin && is_own ? ORIGIN_STDIN : ORIGIN_FILE,
                       dash ? strtoull(dash + 1, NULL, 10) : 0))
            return false;
    }
    return true;
}

static bool feed_inputs(int pipe, struct inputs inputs)
{
    bool is_wanted = true;
    for (size_t i = 0; is_wanted && i < inputs.count; i++) {
        struct walk walk;
        struct error ignored;
        bool healthy = walk_begin(&walk, inputs.sources[i].path, inputs.sources[i].name, &ignored);
        for (bool done = false; healthy && is_wanted && !done;
             healthy = walk_next(&walk, &done, &ignored)) {
            if (inputs.omit && inputs.omit(inputs.owner, &walk))
                walk_prune(&walk);
            else if (S_ISREG(walk.status.st_mode))
                is_wanted = feed_file(pipe, walk_open(&walk), ORIGIN_FILE, 0);
        }
        walk_end(&walk);
    }
    return is_wanted;
}

static bool feed_earlier_inputs(int pipe, int records, const json_t *earlier)
{
    size_t index;
    json_t *each;
    json_array_foreach (json_object_get(earlier, "records"), index, each)
        if (!feed_record(pipe, records, field_text(each, "id"), false))
            return false;
    json_array_foreach (json_object_get(earlier, "paths"), index, each) {
        const struct pack_source source = {json_string_value(each) ?: "", "input"};
        if (!feed_inputs(pipe, (struct inputs){&source, 1}))
            return false;
    }
    return true;
}

void origin_feed_main(struct sandbox *sandbox, int records, int items, int answer)
{
    const struct sandbox_config *config = sandbox->config;
    int events[2], files[2], status;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || pipe2(events, O_CLOEXEC) < 0 ||
        pipe2(files, O_CLOEXEC) < 0)
        _exit(EXIT_ERROR);
    const struct spawn spawn = {SUPERVISOR_PATH(sandbox->supervisor, PATH_ORIGIN),
                                (char *[]){"mvbox-origin", NULL},
                                {items, answer, -1, events[0], files[0]},
                                ORIGIN_FD_COUNT,
                                .cgroup = -1,
                                .variables = (char *[]){"TZ=UTC0", NULL}};
    struct child child;
    struct error ignored;
    if (!spawn_start(&spawn, &child, &ignored))
        _exit(EXIT_ERROR);
    close(events[0]);
    close(files[0]);
    feed_events(events[1], records, sandbox->id,
                json_object_get(config->earlier_inputs, "records"));
    if (feed_record(files[1], records, sandbox->id, true) &&
        feed_inputs(files[1], config->inputs) &&
        feed_earlier_inputs(files[1], records, config->earlier_inputs))
        feed_inputs(files[1], selection_inputs(&sandbox->workspace.selection));
    close(files[1]);
    _exit(waitpid(child.pid, &status, 0) > 0 && status == 0 ? EXIT_SUCCESS : EXIT_ERROR);
}
