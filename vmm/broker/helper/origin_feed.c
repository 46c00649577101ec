#include "broker/helper/origin_feed.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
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

/* The record has standard input, and perhaps copies of the inputs. */
static bool feed_record(int pipe, int record)
{
    json_auto_t *names = folder_names(record);
    const char *name;
    json_t *unused;
    json_object_foreach (names, name, unused) {
        bool is_stdin = strncmp(name, "stdin", strlen("stdin")) == 0;
        const char *dash = strchr(name, '-');
        if ((is_stdin || strncmp(name, "input-", strlen("input-")) == 0) &&
            !feed_file(pipe, folder_read(record, name), is_stdin ? ORIGIN_STDIN : ORIGIN_FILE,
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

void origin_feed_main(struct sandbox *sandbox, int records, int items, int answer)
{
    int record = folder_open(records, sandbox->id, false), ends[2], status;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || pipe2(ends, O_CLOEXEC) < 0)
        _exit(EXIT_ERROR);
    const struct spawn spawn = {SUPERVISOR_PATH(sandbox->supervisor, PATH_ORIGIN),
                                (char *[]){"mvbox-origin", NULL},
                                {items, answer, -1, folder_read(record, RECORD_EVENTS), ends[0]},
                                ORIGIN_FD_COUNT,
                                .cgroup = -1,
                                .variables = (char *[]){"TZ=UTC0", NULL}};
    struct child child;
    struct error ignored;
    if (!spawn_start(&spawn, &child, &ignored))
        _exit(EXIT_ERROR);
    close(ends[0]);
    if (feed_record(ends[1], record) && feed_inputs(ends[1], sandbox->config->inputs))
        feed_inputs(ends[1], selection_inputs(&sandbox->workspace.selection));
    close(ends[1]);
    _exit(waitpid(child.pid, &status, 0) > 0 && status == 0 ? EXIT_SUCCESS : EXIT_ERROR);
}
