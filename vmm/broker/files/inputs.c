#include "broker/files/inputs.h"

#include <fcntl.h>
#include <string.h>

#include "base/text.h"
#include "workspace/credentials.h"

#define CHUNK (256 * KIB)
#define MAX_WARNINGS 10
#define bad_input(error, ...) fail_as(error, ERROR_INPUT, __VA_ARGS__)

struct tally {
    uint64_t entries, bytes, credentials;
};

static bool check_entry(const struct walk *walk, struct tally *tally, struct error *error)
{
    mode_t mode = walk->status.st_mode;
    if (++tally->entries > TREE_MAX_ENTRIES)
        return bad_input(error, "the inputs have more than %d files: pass an archive of them",
                         TREE_MAX_ENTRIES);
    if (walk->cut_off)
        return bad_input(error, "the input '%.200s' is nested too deeply: pass an archive of it",
                         walk->path);
    if (S_ISREG(mode)) {
        tally->bytes += align_up((uint64_t)walk->status.st_size, PAGE);
        return faccessat(walk->parent, walk->name, R_OK, AT_EACCESS) == 0 ||
               fail_errno_as(error, ERROR_INPUT, "cannot read the input '%s'", walk->path);
    }
    if (walk->at_start && !S_ISDIR(mode))
        return bad_input(error,
                         "the input '%s' is not a plain file or folder: save it to a file, or "
                         "pass it on standard input",
                         walk->name);
    if (!S_ISDIR(mode) && !S_ISLNK(mode))
        log_line("the input '%s' is left out: %s", walk->path, refusal_text(REFUSED_SPECIAL));
    return true;
}

static bool has_credentials(const struct walk *walk)
{
    autobuffer struct buffer scrubbed = {0};
    return credentials_in_file(walk) || credentials_scrub_git_file(walk, &scrubbed);
}

static bool check_source(const struct inputs *inputs, const struct pack_source *source,
                         struct tally *tally, struct error *error)
{
    struct walk walk;
    bool healthy = walk_begin(&walk, source->path, source->name, error), done = false;
    for (; healthy && !done; healthy = healthy && walk_next(&walk, &done, error)) {
        if (inputs->omit && inputs->omit(inputs->owner, &walk))
            walk_prune(&walk);
        else
            healthy = check_entry(&walk, tally, error);
        /* A workspace has credentials only where --include names them. */
        if (!inputs->omit && tally->credentials < MAX_WARNINGS && has_credentials(&walk)) {
            tally->credentials++;
            log_line(
                "warning: the input '%.200s' seems to hold credentials, which the task can read; "
                "--workspace leaves such files out",
                walk.path);
        }
    }
    walk_end(&walk);
    return healthy;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct pack_source *)a)->name, ((const struct pack_source *)b)->name);
}

static bool check_names(const struct inputs *inputs, struct error *error)
{
    autofree struct pack_source *sorted = must(calloc(inputs->count + 1, sizeof *sorted));
    memcpy(sorted, inputs->sources, inputs->count * sizeof *sorted);
    qsort(sorted, inputs->count, sizeof *sorted, compare_names);
    for (size_t i = 1; i < inputs->count; i++)
        if (*sorted[i].name && compare_names(&sorted[i - 1], &sorted[i]) == 0)
            return bad_input(error, "'%s' and '%s' would both be /task/%s: rename one with --in-as",
                             sorted[i - 1].path, sorted[i].path, sorted[i].name);
    return true;
}

bool inputs_check(const struct inputs *inputs, uint64_t disk, struct error *error)
{
    struct tally tally = {0};
    for (size_t i = 0; i < inputs->count; i++)
        if (!check_source(inputs, &inputs->sources[i], &tally, error))
            return false;
    if (tally.bytes > disk)
        return bad_input(error,
                         "the inputs take %s, and the writable space is %s: raise --disk, which "
                         "is a part of --memory unless --disk-backing is host",
                         SIZE_TEXT(tally.bytes), SIZE_TEXT(disk));
    return inputs->count == 0 || check_names(inputs, error);
}

struct put {
    struct sandbox *sandbox;
    const struct tap *tap;
    struct pack pack;
    struct watch pipe;
    struct buffer queue;
    int64_t deadline;
    bool failed;
    struct error error;
};

static void pipe_ready(void *owner, short events)
{
    struct put *put = owner;
    struct buffer *queue = &put->queue;
    (void)events;
    if (queue->size == 0)
        put->failed =
            !pack_read(&put->pack, buffer_reserve(queue, CHUNK), CHUNK, &queue->size, &put->error);
    ssize_t size =
        queue->size && !put->failed ? write(put->pipe.fd, buffer_data(queue), queue->size) : 0;
    if (size > 0) {
        tap_show(put->tap, buffer_data(queue), (size_t)size);
        buffer_consume(queue, (size_t)size);
        put->deadline = sandbox_deadline(put->sandbox);
    } else if (size == 0 || errno != EAGAIN) {
        watch_close(&put->pipe);
    }
}

static bool await_put(struct put *put, const struct operation *operation, struct error *error)
{
    while (!operation->done && !put->failed) {
        if (now_ms() >= put->deadline)
            return fail_as(error, ERROR_GUEST, "the guest did not take the inputs in time");
        if (!sandbox_step(put->sandbox, put->deadline, error))
            return false;
    }
    if (put->failed) {
        *error = put->error;
        return false;
    }
    return !*operation->failure ||
           bad_input(error, "cannot copy the inputs into /task: %s", operation->failure);
}

bool inputs_put(const struct inputs *inputs, struct sandbox *sandbox, struct error *error)
{
    if (inputs->count == 0)
        return true;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return fail_errno(error, "cannot create a pipe");
    fcntl(ends[1], F_SETPIPE_SZ, (int)(2 * CHUNK)); /* for speed only, so it may fail */
    struct put put = {sandbox, &inputs->tap, .deadline = sandbox_deadline(sandbox)};
    pack_begin(&put.pack,
               &(struct pack_options){inputs->sources, inputs->count, UINT64_MAX,
                                      .keep_symlinks = true, .owner = inputs->owner, inputs->omit});
    watch_open(&put.pipe, &sandbox->supervisor->loop, ends[1], POLLOUT, pipe_ready, &put);

    struct operation operation = {0};
    bool begun =
        operation_begin(sandbox, &operation, (struct message){MESSAGE_PUT}, ends, 1, error);
    close(ends[0]);
    bool done = begun && await_put(&put, &operation, error);
    operation_end(sandbox, &operation);
    watch_close(&put.pipe);
    buffer_free(&put.queue);
    pack_end(&put.pack);
    return done;
}
