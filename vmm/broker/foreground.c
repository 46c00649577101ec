#include "broker/foreground.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "broker/sandbox.h"

#define READ_SIZE (64 * KIB)
#define PATIENCE_MS 5000
#define SALVAGE_MS 1000
#define CTRL_D "\004"
/* More than can be on its way when a program ends: its pipe, the link's window, our pipe. */
#define REMAINDER (4 * MIB)

static struct job *job_of(const struct foreground *foreground)
{
    struct job *job = foreground->sandbox->jobs.list;
    while (job && job->options.owner != foreground)
        job = job->next;
    return job;
}

static void input_ready(void *owner, short events)
{
    static char data[READ_SIZE];
    struct foreground *foreground = owner;
    struct job *job = job_of(foreground);
    (void)events;
    ssize_t size = read(foreground->input.fd, data, sizeof data);
    if (size > 0) {
        job_write_input(job, data, (size_t)size);
    } else if (size == 0 || errno != EAGAIN) {
        /* A terminal has no end but this key. After an unfinished line it takes two. */
        if (job_has_terminal(job))
            job_write_input(job, CTRL_D CTRL_D, 2);
        process_close_input(&job->process->input);
        watch_release(&foreground->input);
    }
}

static void withhold_output(struct foreground_output *output)
{
    struct foreground *foreground = output->foreground;
    struct buffer *copy = &foreground->capture->copies[output - foreground->outputs];
    if (!output->is_shown || foreground->capture->clip)
        buffer_free(copy);
    else if (!output->copy_is_cut)
        copy->size -= MIN(copy->size, output->queue.size);
    buffer_free(&foreground->capture->clippings[output - foreground->outputs].tail);
    buffer_free(&output->queue);
}

/* If the reader has gone, the job's pipe is closed too, and so its writer gets SIGPIPE. The
 * pipe of an interpreter that has further cells to run stays open. A terminal hangs up. */
static void close_output(struct foreground_output *output)
{
    const struct job *job = job_of(output->foreground);
    output->failure = errno == EPIPE || errno == ECONNRESET ? 0 : errno;
    buffer_free(&output->queue);
    watch_release(&output->sink);
    if (job && job->process && job_has_terminal(job))
        process_signal(job->process, SIGHUP);
    else if (job && job->process && (job->options.one_shot || !job->kind->interruptible))
        watch_close(&job->process->outputs[output - output->foreground->outputs].pipe);
}

static void sink_ready(void *owner, short events)
{
    struct foreground_output *output = owner;
    struct buffer *queue = &output->queue;
    struct pollfd sink = {output->sink.fd, POLLOUT, 0};
    (void)events;
    if (output->foreground->sandbox->withheld)
        withhold_output(output);
    /* The sink is polled anew for each piece, since stdout and stderr may be one pipe. */
    while (queue->size > 0 && (output->piece == SIZE_MAX || poll(&sink, 1, 0) == 1)) {
        ssize_t size = write(sink.fd, buffer_data(queue), MIN(queue->size, output->piece));
        if (size < 0 && errno == EAGAIN)
            break;
        if (size < 0)
            close_output(output);
        else
            buffer_consume(queue, (size_t)size);
    }
    output->sink.events = queue->size > 0 ? POLLOUT : 0;
}

static void on_output(struct job *job, unsigned stream, const char *data, size_t size)
{
    struct foreground *foreground = job->options.owner;
    struct foreground_output *output = &foreground->outputs[stream - STREAM_STDOUT];
    struct buffer *copy = &foreground->capture->copies[stream - STREAM_STDOUT];
    if (foreground->capture->clip) {
        capture_add_output(foreground->capture, stream, data, size);
    } else {
        size_t copied = MIN(size, foreground->copy_limit - copy->size);
        buffer_append(copy, data, copied);
        output->copy_is_cut |= foreground->copy_limit > 0 && copied < size;
        foreground->capture->truncated |= output->copy_is_cut;
    }
    if (watch_is_open(&output->sink)) {
        buffer_append(&output->queue, data, size);
        sink_ready(output, POLLOUT);
    }
}

/* Once the job is over, what is left is read ahead of a slow reader, so that the VM can go. */
static bool is_behind(const struct job *job, unsigned stream)
{
    const struct foreground *foreground = job->options.owner;
    bool is_over = job->process->exited || job->sandbox->failed ||
                   (!job->options.one_shot && job->process->marked > 0);
    return foreground->outputs[stream - STREAM_STDOUT].queue.size >= (is_over ? REMAINDER : 1);
}

static void on_result(struct job *job, struct cell_result *result)
{
    const struct foreground *foreground = job->options.owner;
    /* A mark counts from the start of the process, which may have run other cells before. */
    for (size_t i = 0; !job->options.one_shot && i < COUNT(foreground->outputs); i++)
        result->mark.written[i] -=
            MIN(result->mark.written[i],
                job->process->outputs[i].position - job->streams[STREAM_STDOUT + i].size);
    capture_add_result(foreground->capture, result);
}

static void on_exception(struct job *job, json_t *exception)
{
    const struct foreground *foreground = job->options.owner;
    if (!foreground->capture->exception)
        foreground->capture->exception = json_incref(exception);
    /* A one-shot cell has printed its traceback itself. */
    const char *traceback = field_text(exception, "traceback");
    if (!job->options.one_shot)
        on_output(job, STREAM_STDERR, traceback, strlen(traceback));
}

static void on_start(struct job *job)
{
    (void)job;
}

static size_t count_unsent(const void *owner)
{
    const struct foreground *foreground = owner;
    return foreground->outputs[0].queue.size + foreground->outputs[1].queue.size;
}

static void on_end(struct job *job, json_t *answer)
{
    struct foreground *foreground = job->options.owner;
    struct capture *capture = foreground->capture;
    watch_release(&foreground->input);
    foreground->answer = json_incref(answer);
    foreground->pid = job->pid;
    foreground->has_terminal = job_has_terminal(job);
    capture->exit = job->exit;
    if (job->process) {
        capture->exit = job->options.one_shot ? job->process->exit : job->exit;
        capture->results_cut_short = job->process->parts_cut_short;
    }
    memcpy(capture->streams, job->streams, sizeof job->streams);
    capture->fresh_reason = json_incref(json_object_get(job->notes, "fresh"));
    capture->dropped_files = json_incref(json_object_get(job->notes, "dropped"));
    capture_end(capture);
    capture->truncated |= capture->results_cut_short || job->is_over_max_output;
    foreground->status = job_status(job, &capture->exit);
    foreground->was_refused = field_is(answer, "type", "refused");
    if (foreground->was_refused)
        error_set(&foreground->refusal, ERROR_GUEST, 0, "%s", field_text(answer, "message"));
}

/* O_NONBLOCK cannot be set on the caller's streams, which other processes share. But what poll()
 * calls writable takes PIPE_BUF bytes without waiting. */
static size_t safe_piece(int fd)
{
    struct stat status;
    bool never_waits = (fcntl(fd, F_GETFL) & O_NONBLOCK) ||
                       (fstat(fd, &status) == 0 &&
                        (S_ISREG(status.st_mode) || (S_ISCHR(status.st_mode) && !isatty(fd))));
    return never_waits ? SIZE_MAX : PIPE_BUF;
}

/* A pseudo-terminal's master cannot be opened again: that would make a new one. */
int foreground_reopen(int fd)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    int own = isatty(fd) && ioctl(fd, TIOCGPTN, &(unsigned){0}) < 0
                  ? open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
                  : -1;
    return own < 0 ? fd : own;
}

static void on_resize(void *owner)
{
    const struct foreground *foreground = owner;
    const struct job *job = job_of(foreground);
    if (job && job->process)
        process_resize(job->process, foreground->terminal->size);
}

void foreground_open(struct foreground *foreground, struct sandbox *sandbox,
                     struct foreground_streams streams, struct capture *capture,
                     uint64_t copy_limit)
{
    static const struct job_listener listener = {.on_start = on_start,
                                                 .count_unsent = count_unsent,
                                                 .on_output = on_output,
                                                 .on_result = on_result,
                                                 .on_exception = on_exception,
                                                 .on_end = on_end,
                                                 .is_behind = is_behind};
    struct loop *loop = &sandbox->supervisor->loop;
    *foreground = (struct foreground){
        sandbox, capture, copy_limit, {&listener, foreground, NULL, UNLIMITED, UNLIMITED, true}};
    if (streams.terminal) {
        foreground->terminal = streams.terminal;
        foreground->options.terminal = streams.terminal->size;
        terminal_begin(streams.terminal, on_resize, foreground);
    }
    if (streams.input >= 0)
        watch_open(&foreground->input, loop, streams.input, 0, input_ready, foreground);
    for (size_t i = 0; i < COUNT(foreground->outputs); i++) {
        struct foreground_output *output = &foreground->outputs[i];
        *output = (struct foreground_output){foreground, .is_shown = streams.outputs[i] >= 0};
        if (output->is_shown) {
            output->piece = safe_piece(streams.outputs[i]);
            watch_open(&output->sink, loop, streams.outputs[i], 0, sink_ready, output);
        }
    }
}

/* The worker closes the pipes of a VM that has failed, once it has emptied its own buffers into
 * them. */
static void salvage_output(struct sandbox *sandbox, const struct process *process)
{
    struct error ignored;
    int64_t deadline = now_ms() + SALVAGE_MS;
    do
        processes_pace(sandbox);
    while ((watch_is_open(&process->outputs[0].pipe) || watch_is_open(&process->outputs[1].pipe)) &&
           now_ms() < deadline && supervisor_step(sandbox->supervisor, deadline, &ignored));
    processes_advance(sandbox);
}

struct job *foreground_pace(struct foreground *foreground)
{
    struct job *job = job_of(foreground);
    const struct process *process = job ? job->process : NULL;
    bool takes_input = process && watch_is_open(&process->input.pipe) &&
                       !process->input.queue.size && !process->exited;
    foreground->input.events = takes_input ? POLLIN : 0;
    return job;
}

bool foreground_wait(struct foreground *foreground, struct error *error)
{
    struct sandbox *sandbox = foreground->sandbox;
    bool healthy = true;
    while (healthy) {
        int64_t deadline = jobs_advance(sandbox);
        const struct job *job = foreground_pace(foreground);
        if (!job || job->runner_is_ready)
            break;
        healthy = jobs_wait(sandbox, deadline, error);
    }
    foreground->input.events = 0;
    if (!healthy && sandbox->failed && !sandbox->withheld)
        salvage_output(sandbox, job_of(foreground)->process);
    if (!healthy)
        jobs_abandon(sandbox, false);
    else if (sandbox->failed || foreground->was_refused)
        *error = sandbox->failed ? sandbox->error : foreground->refusal;
    return healthy && !sandbox->failed && !foreground->was_refused;
}

void foreground_mute(struct foreground *foreground)
{
    for (size_t i = 0; i < COUNT(foreground->outputs); i++) {
        watch_release(&foreground->outputs[i].sink);
        buffer_free(&foreground->outputs[i].queue);
    }
}

void foreground_withhold(struct foreground *foreground)
{
    if (!foreground->sandbox)
        return;
    for (size_t i = 0; i < COUNT(foreground->outputs); i++)
        withhold_output(&foreground->outputs[i]);
    capture_drop_results(foreground->capture);
}

bool foreground_flush(struct foreground *foreground, bool patient, struct error *error)
{
    const struct foreground_output *out = &foreground->outputs[0], *err = &foreground->outputs[1];
    bool healthy = true;
    for (int64_t deadline = NEVER;
         healthy && (out->queue.size || err->queue.size) && now_ms() < deadline;) {
        deadline = patient ? NEVER : now_ms() + PATIENCE_MS;
        healthy = supervisor_step(foreground->sandbox->supervisor, deadline, error);
    }
    if (out->queue.size || err->queue.size)
        foreground->capture->truncated = true;
    return healthy && foreground_check(foreground, error);
}

bool foreground_check(const struct foreground *foreground, struct error *error)
{
    const struct foreground_output *out = &foreground->outputs[0], *err = &foreground->outputs[1];
    errno = out->failure ? out->failure : err->failure;
    return !errno || fail_errno_as(error, ERROR_OUTPUT, "cannot write the task's %s",
                                   out->failure ? "standard output" : "standard error");
}

void foreground_close(struct foreground *foreground)
{
    if (foreground->sandbox && foreground->options.one_shot)
        jobs_abandon(foreground->sandbox, false);
    watch_release(&foreground->input);
    json_decref(foreground->answer);
    foreground->answer = NULL;
    foreground_mute(foreground);
}
