#include "broker/jobs/process.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "broker/jobs/job.h"

#define MAX_PROCESSES 128
#define READ_SIZE (64 * KIB)
/* Another execution may hold its pipes. */
#define LINGER_MS 5000
/* In all processes together: more than one largest part for each context. */
#define MAX_WAITING (20 * RESULTS_MAX_FORM)

static void feed_ready(void *owner, short events)
{
    struct feed *feed = owner;
    struct buffer *queue = &feed->queue;
    (void)events;
    ssize_t size = queue->size ? write(feed->pipe.fd, buffer_data(queue), queue->size) : 0;
    bool broken = size < 0 && errno != EAGAIN;
    buffer_consume(queue, (size_t)MAX(size, 0));
    if (broken || queue->size == 0)
        buffer_free(queue);
    feed->pipe.events = queue->size ? POLLOUT : 0;
    if (broken || (feed->closing && queue->size == 0))
        watch_close(&feed->pipe);
}

void feed_move(struct feed *feed, struct buffer *data)
{
    if (watch_is_open(&feed->pipe) && !feed->closing) {
        buffer_move(data, &feed->queue);
        feed_ready(feed, POLLOUT);
    }
    buffer_free(data);
}

void feed_end(struct feed *feed)
{
    feed->closing = true;
    if (watch_is_open(&feed->pipe))
        feed_ready(feed, POLLOUT);
}

static void outflow_ready(void *owner, short events)
{
    static char data[READ_SIZE];
    struct outflow *outflow = owner;
    struct process *process = outflow->process;
    struct sandbox *sandbox = &process->keeper->task.sandbox;
    unsigned stream = outflow == process->outputs ? STREAM_STDOUT : STREAM_STDERR;
    (void)events;
    ssize_t size = read(outflow->pipe.fd, data, sizeof data);
    if (size == 0 || (size < 0 && errno != EAGAIN))
        watch_close(&outflow->pipe);
    if (size <= 0)
        return;
    outflow->position += (size_t)size;
    if (process->job && !sandbox->failed)
        leak_scan_search(&sandbox->leak_scan, &outflow->match_state,
                         stream == STREAM_STDOUT ? process->job->kind->outlet : "its error output",
                         data, (size_t)size);
    if (process->job && !sandbox->failed)
        job_pass_output(process->job, stream, data, (size_t)size);
}

static uint64_t count_waiting(const struct keeper *keeper)
{
    uint64_t bytes = 0;
    for (const struct process *process = keeper->processes; process; process = process->next)
        bytes += process->parts.size + process->missing;
    return bytes;
}

static bool hear_part(struct process *process, const struct packet *packet)
{
    const struct message *message = &packet->message;
    struct buffer *parts = &process->parts;
    if (message->part.begins) {
        if (process->missing > 0 ||
            count_waiting(process->keeper) + message->part.size > MAX_WAITING)
            return false;
        buffer_append(parts, &(struct part_header){message->part.kind, message->part.size},
                      sizeof(struct part_header));
        process->missing = message->part.size;
    }
    if (packet->size > process->missing)
        return false;
    buffer_append(parts, packet->data, packet->size);
    process->missing -= packet->size;
    process->whole = process->missing ? process->whole : parts->size;
    return true;
}

static bool hear(void *owner, const struct packet *packet)
{
    struct process *process = owner;
    const struct message *message = &packet->message;
    if (message->type == MESSAGE_EXITED && !process->exited && message->exited.signal < NSIG) {
        process->exit = message->exited;
        process->exited = true;
        process->deadline = now_ms() + LINGER_MS;
    } else if (message->type == MESSAGE_MARK) {
        process->marked = process->whole;
        process->mark = message->mark;
    } else if (message->type == MESSAGE_PARTS_END) {
        process->parts_ended = true;
    } else {
        return message->type == MESSAGE_PART && !process->parts_ended && hear_part(process, packet);
    }
    return true;
}

static void destroy(struct process *process)
{
    struct feed *feeds[] = {&process->input, &process->requests};
    operation_end(&process->keeper->task.sandbox, &process->operation);
    for (size_t i = 0; i < COUNT(feeds); i++) {
        watch_close(&feeds[i]->pipe);
        buffer_free(&feeds[i]->queue);
        watch_close(&process->outputs[i].pipe);
    }
    buffer_free(&process->parts);
    free(process);
}

static bool open_streams(struct process *process, int theirs[STREAM_REQUEST + 1])
{
    struct loop *loop = process->keeper->control.loop;
    for (unsigned i = 0; i <= STREAM_REQUEST; i++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
            return false;
        theirs[i] = ends[!stream_is_input(i)];
        if (stream_is_input(i)) {
            struct feed *feed = i == STREAM_STDIN ? &process->input : &process->requests;
            watch_open(&feed->pipe, loop, ends[1], 0, feed_ready, feed);
        } else {
            struct outflow *outflow = &process->outputs[i - STREAM_STDOUT];
            outflow->process = process;
            watch_open(&outflow->pipe, loop, ends[0], 0, outflow_ready, outflow);
        }
    }
    return true;
}

struct process *process_start(struct keeper *keeper, struct buffer *request, uint32_t flags,
                              struct error *error)
{
    if (keeper->process_count == MAX_PROCESSES) {
        error_set(error, ERROR_BUSY, 0, "the sandbox runs %d commands and contexts: end some",
                  MAX_PROCESSES);
        return NULL;
    }
    struct process *process = must(malloc(sizeof *process));
    *process = (struct process){keeper->processes, keeper,
                                .operation = {.hear = hear, .owner = process}, .deadline = NEVER};
    const struct message message = {MESSAGE_EXECUTE,
                                    .execute.flags = flags | EXECUTE_CELL | EXECUTE_LASTING};
    int theirs[] = {-1, -1, -1, -1};
    bool started =
        open_streams(process, theirs) || fail_errno(error, "cannot create the job's streams");
    if (started)
        feed_move(&process->requests, request);
    started = started && operation_begin(&keeper->task.sandbox, &process->operation, message,
                                         theirs, COUNT(theirs), error);
    for (size_t i = 0; i < COUNT(theirs); i++)
        close_fd(&theirs[i]);
    if (!started) {
        destroy(process);
        return NULL;
    }
    keeper->process_count++;
    return keeper->processes = process;
}

static void tell(struct process *process, struct message message)
{
    struct sandbox *sandbox = &process->keeper->task.sandbox;
    struct error error;
    message.operation = process->operation.id;
    if (!process->exited && !sandbox_tell(sandbox, &message, NULL, 0, &error))
        sandbox_fail(sandbox, &error);
}

void process_signal(struct process *process, int number)
{
    tell(process, (struct message){MESSAGE_SIGNAL, .signal = (uint32_t)number});
}

void process_kill(struct process *process)
{
    if (!process->killed)
        tell(process, (struct message){MESSAGE_KILL});
    process->killed = true;
}

static bool has_delivered(const struct process *process, const struct frame_mark *mark)
{
    for (size_t i = 0; i < COUNT(process->outputs); i++)
        if (watch_is_open(&process->outputs[i].pipe) &&
            process->outputs[i].position < mark->written[i])
            return false;
    return true;
}

/* A job's end waits for the output that preceded it. */
static void pass_parts(struct process *process)
{
    struct buffer *parts = &process->parts;
    while (process->marked > 0 && !process->keeper->task.sandbox.failed) {
        struct part_header header;
        memcpy(&header, buffer_data(parts), sizeof header);
        process->held &= header.kind != PART_DONE;
        if (process->job && header.kind == PART_DONE && !has_delivered(process, &process->mark))
            return;
        if (process->job)
            job_hear(process->job, header.kind, buffer_data(parts) + sizeof header, header.size);
        size_t size = sizeof header + header.size;
        buffer_consume(parts, size);
        process->marked -= size;
        process->whole -= size;
    }
    if (parts->size == 0 && parts->capacity > READ_SIZE)
        buffer_free(parts);
}

/* True once nothing more can come of it. */
static bool advance(struct process *process)
{
    static const struct frame_mark all = {{UINT64_MAX, UINT64_MAX}};
    process->held &= !process->exited || !process->parts_ended;
    if (process->job && job_is_congested(process->job) && process->exited)
        process->deadline = now_ms() + LINGER_MS;
    if (now_ms() >= process->deadline) {
        for (size_t i = 0; i < COUNT(process->outputs); i++)
            watch_close(&process->outputs[i].pipe);
        process->deadline = NEVER;
    }
    pass_parts(process);
    if (!process->exited || !has_delivered(process, &all) ||
        (!process->parts_ended && process->deadline != NEVER))
        return false;
    if (process->holder)
        *process->holder = NULL;
    process->holder = NULL;
    if (process->job)
        job_finish(process->job, NULL);
    return process->parts_ended && !process->job;
}

int64_t processes_advance(struct keeper *keeper)
{
    int64_t deadline = NEVER;
    for (struct process **place = &keeper->processes, *process; (process = *place);) {
        if (advance(process)) {
            *place = process->next;
            keeper->process_count--;
            destroy(process);
        } else {
            deadline = MIN(deadline, process->deadline);
            place = &process->next;
        }
    }
    return deadline;
}

void processes_pace(struct keeper *keeper)
{
    for (struct process *process = keeper->processes; process; process = process->next) {
        bool waits = process->job && (process->held || job_is_congested(process->job));
        for (size_t i = 0; i < COUNT(process->outputs); i++)
            process->outputs[i].pipe.events = waits ? 0 : POLLIN;
    }
}

void processes_pause(struct keeper *keeper)
{
    for (struct process *process = keeper->processes; process; process = process->next)
        for (size_t i = 0; i < COUNT(process->outputs); i++)
            process->outputs[i].pipe.events = 0;
}

char **process_environment(const struct keeper *keeper, const json_t *object)
{
    char *const *fixed = keeper ? keeper->plan.program.variables : NULL;
    size_t count = 0, size = 0;
    const char *name;
    json_t *value;
    while (fixed && fixed[count])
        count++;
    json_object_foreach ((json_t *)object, name, value)
        size += strlen(name) + json_string_length(value) + sizeof "=";
    size_t slots = count + json_object_size(object) + 1;
    char **list = must(calloc(1, slots * sizeof *list + size));
    for (size_t i = 0; i < count; i++)
        list[i] = fixed[i];
    char *text = (char *)(list + slots);
    json_object_foreach ((json_t *)object, name, value) {
        list[count++] = text;
        text = stpcpy(stpcpy(stpcpy(text, name), "="), field_text(object, name)) + 1;
    }
    return list;
}
