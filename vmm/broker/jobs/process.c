#include "broker/jobs/process.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "broker/sandbox.h"

#define MAX_PROCESSES 128
#define MAX_DRAIN_READS 64 /* more than empty a pipe */
#define READ_SIZE (64 * KIB)
/* How long to wait for the end of its outputs, which another process may hold open. */
#define LINGER_MS 5000
/* In all processes together: more than one largest part for each context. */
#define MAX_WAITING (20 * RESULTS_MAX_FORM)

struct held_part {
    struct part part;
    struct frame_mark mark; /* the first that followed it */
};

static void input_ready(void *owner, short events)
{
    struct process_input *input = owner;
    struct buffer *queue = &input->queue;
    (void)events;
    ssize_t size = queue->size ? write(input->pipe.fd, buffer_data(queue), queue->size) : 0;
    bool broken = size < 0 && errno != EAGAIN;
    buffer_consume(queue, (size_t)MAX(size, 0));
    if (broken || queue->size == 0)
        buffer_free(queue);
    input->pipe.events = queue->size ? POLLOUT : 0;
    if (broken || (input->closing && queue->size == 0))
        watch_close(&input->pipe);
}

void process_write(struct process_input *input, struct buffer *data)
{
    if (watch_is_open(&input->pipe) && !input->closing) {
        buffer_move(data, &input->queue);
        input_ready(input, POLLOUT);
    }
    buffer_free(data);
}

void process_close_input(struct process_input *input)
{
    input->closing = true;
    if (watch_is_open(&input->pipe))
        input_ready(input, POLLOUT);
}

static void pace(struct process *process, unsigned stream)
{
    bool waits = process->job && !process->sandbox->jobs.drain_left &&
                 (process->held || job_is_behind(process->job, stream));
    process->outputs[stream - STREAM_STDOUT].pipe.events = waits ? 0 : POLLIN;
}

void processes_pace(struct sandbox *sandbox)
{
    for (struct process *process = sandbox->jobs.processes; process; process = process->next) {
        pace(process, STREAM_STDOUT);
        pace(process, STREAM_STDERR);
    }
}

static void output_ready(void *owner, short events)
{
    static char data[READ_SIZE];
    struct process_output *output = owner;
    struct process *process = output->process;
    unsigned stream = output == process->outputs ? STREAM_STDOUT : STREAM_STDERR;
    (void)events;
    ssize_t size = read(output->pipe.fd, data, sizeof data);
    if (size == 0 || (size < 0 && errno != EAGAIN))
        watch_close(&output->pipe);
    if (size <= 0)
        return;
    output->position += (size_t)size;
    if (process->job) {
        uint64_t *drain_left = &process->sandbox->jobs.drain_left;
        *drain_left -= MIN(*drain_left, (size_t)size);
        job_on_output(process->job, stream, data, (size_t)size);
    }
    pace(process, stream);
}

static uint64_t count_waiting(const struct jobs *jobs)
{
    uint64_t bytes = 0;
    for (const struct process *process = jobs->processes; process; process = process->next)
        bytes += process->parts.size + process->missing;
    return bytes;
}

static bool take_piece(struct process *process, const struct packet *packet)
{
    const struct part *part = &packet->message.part;
    struct buffer *parts = &process->parts;
    bool is_within_part = parts->size > process->whole;
    if (is_within_part == (part->begins != 0))
        return false;
    if (part->begins) {
        if (count_waiting(&process->sandbox->jobs) + part->size > MAX_WAITING)
            return false;
        buffer_append(parts, &(struct held_part){*part}, sizeof(struct held_part));
        process->missing = part->size;
    }
    if (packet->size > process->missing)
        return false;
    process->missing -= packet->size;
    buffer_append(parts, packet->data, packet->size + (process->missing == 0));
    process->whole = process->missing ? process->whole : parts->size;
    return true;
}

static void mark_parts(struct process *process, const struct frame_mark *mark)
{
    struct held_part held;
    for (; process->marked < process->whole; process->marked += sizeof held + held.part.size + 1) {
        char *place = buffer_data(&process->parts) + process->marked;
        memcpy(&held, place, sizeof held);
        held.mark = *mark;
        memcpy(place, &held, sizeof held);
    }
}

void process_on_exit(struct process *process, struct frame_exited exit)
{
    process->exit = exit;
    process->exited = true;
    process->deadline = now_ms() + LINGER_MS;
}

static bool on_message(void *owner, const struct packet *packet)
{
    struct process *process = owner;
    const struct message *message = &packet->message;
    if (message->type == MESSAGE_EXITED) {
        if (process->exited || message->exited.signal >= NSIG ||
            message->exited.limits > LIMITS_ALL)
            return false;
        process_on_exit(process, message->exited);
    } else if (message->type == MESSAGE_LIMITS) {
        /* A refused fork is reported once, and a full disk for as long as it is full. */
        if (process->job)
            process->job->limits =
                (process->job->limits & LIMIT_PIDS) | (message->limits & LIMITS_ALL);
    } else if (message->type == MESSAGE_MARK) {
        mark_parts(process, &message->mark);
    } else if (message->type == MESSAGE_PARTS_END && !process->parts_ended) {
        process->parts_ended = true;
        process->parts_cut_short |= message->cut_short;
    } else {
        return message->type == MESSAGE_PART && !process->parts_ended &&
               take_piece(process, packet);
    }
    return true;
}

void process_free(struct process *process)
{
    struct process_input *inputs[] = {&process->input, &process->requests};
    operation_end(process->sandbox, &process->operation);
    for (size_t i = 0; i < COUNT(inputs); i++) {
        watch_close(&inputs[i]->pipe);
        buffer_free(&inputs[i]->queue);
        watch_close(&process->outputs[i].pipe);
    }
    buffer_free(&process->parts);
    free(process);
}

static bool open_streams(struct process *process, int theirs[STREAM_REQUEST + 1])
{
    struct loop *loop = &process->sandbox->supervisor->loop;
    for (unsigned i = 0; i <= STREAM_REQUEST; i++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
            return false;
        theirs[i] = ends[!stream_is_input(i)];
        if (stream_is_input(i)) {
            struct process_input *input = i == STREAM_STDIN ? &process->input : &process->requests;
            watch_open(&input->pipe, loop, ends[1], 0, input_ready, input);
        } else {
            struct process_output *output = &process->outputs[i - STREAM_STDOUT];
            output->process = process;
            watch_open(&output->pipe, loop, ends[0], 0, output_ready, output);
        }
    }
    return true;
}

/* A new process has the operation 0, and gets the next number. */
static struct process *attach(struct sandbox *sandbox, uint32_t operation, struct buffer *request,
                              bool is_last, struct frame_execute how, struct error *error)
{
    struct jobs *jobs = &sandbox->jobs;
    if (jobs->process_count == MAX_PROCESSES) {
        error_set(error, ERROR_BUSY, 0, "the sandbox runs %d commands and contexts: end some",
                  MAX_PROCESSES);
        return NULL;
    }
    struct process *process = must(malloc(sizeof *process));
    *process = (struct process){jobs->processes,
                                sandbox,
                                .operation = {.on_message = on_message, .owner = process},
                                .has_terminal = how.terminal.rows,
                                .parts_ended = !(how.flags & EXECUTE_RESULTS),
                                .deadline = NEVER};
    const struct message message = {MESSAGE_EXECUTE, operation, .execute = how};
    int theirs[] = {-1, -1, -1, -1};
    bool started =
        open_streams(process, theirs) || fail_errno(error, "cannot create the task's streams");
    /* The worker finds all of this in the pipe, and so wakes the guest only once. */
    if (started)
        process_write(&process->requests, request);
    if (is_last)
        process_close_input(&process->requests);
    started = started &&
              operation_begin(sandbox, &process->operation, message, theirs, COUNT(theirs), error);
    for (size_t i = 0; i < COUNT(theirs); i++)
        close_fd(&theirs[i]);
    if (!started) {
        process_free(process);
        return NULL;
    }
    jobs->process_count++;
    return jobs->processes = process;
}

struct process *process_start(struct sandbox *sandbox, struct buffer *request, bool is_last,
                              struct frame_execute how, struct error *error)
{
    return attach(sandbox, 0, request, is_last, how, error);
}

struct process *process_resume(struct sandbox *sandbox, uint32_t operation,
                               struct frame_execute how, struct error *error)
{
    return attach(sandbox, operation, &(struct buffer){0}, false, how, error);
}

static void send_about(struct process *process, struct message message)
{
    struct error error;
    message.operation = process->operation.id;
    if (!process->exited && !guest_send(process->sandbox, &message, NULL, 0, &error))
        sandbox_fail(process->sandbox, &error);
}

void process_signal(struct process *process, int number)
{
    send_about(process, (struct message){MESSAGE_SIGNAL, .signal = (uint32_t)number});
}

void process_resize(struct process *process, struct terminal_size size)
{
    send_about(process, (struct message){MESSAGE_RESIZE, .terminal = size});
}

void process_kill(struct process *process)
{
    if (!process->killed)
        send_about(process, (struct message){MESSAGE_KILL});
    process->killed = true;
}

bool process_park(struct process *process, int64_t deadline, struct error *error)
{
    struct operation *operation = &process->operation;
    operation->awaits_done = true;
    send_about(process, (struct message){MESSAGE_PARK});
    return sandbox_await(process->sandbox, &operation->done, deadline, "keep the interpreter",
                         error) &&
           (!*operation->failure || fail_as(error, ERROR_IMAGE, "%s", operation->failure));
}

static bool has_delivered(const struct process *process, const struct frame_mark *mark)
{
    for (size_t i = 0; i < COUNT(process->outputs); i++)
        if (watch_is_open(&process->outputs[i].pipe) &&
            process->outputs[i].position < mark->written[i])
            return false;
    return true;
}

/* A client gets a result, an exception and a job's end after the output that preceded them. The
 * capture of a one-shot job puts its results in order afterwards. */
static bool follows_output(const struct job *job, uint32_t kind)
{
    return kind == PART_DONE || (!job->options.one_shot && !job->process->held && !job->stopped &&
                                 (kind == PART_SHOWN || kind == PART_ERROR));
}

static void pass_parts(struct process *process)
{
    struct buffer *parts = &process->parts;
    while (process->marked > 0 && !process->sandbox->withheld) {
        struct held_part held;
        memcpy(&held, buffer_data(parts), sizeof held);
        process->held &= held.part.kind != PART_DONE;
        process->mark = held.mark;
        if (process->job && follows_output(process->job, held.part.kind) &&
            !has_delivered(process, &held.mark))
            return;
        if (process->job)
            job_on_part(process->job, &held.part, buffer_data(parts) + sizeof held);
        size_t size = sizeof held + held.part.size + 1;
        buffer_consume(parts, size);
        process->marked -= size;
        process->whole -= size;
    }
    if (parts->size == 0 && parts->capacity > READ_SIZE)
        buffer_free(parts);
}

/* A one-shot job shares its pipes with no other, so it waits for their end, and job.c blames a
 * guest that does not end them. */
static void give_up_on_outputs(struct process *process)
{
    const struct job *job = process->job;
    if (job && (job->options.one_shot || job_is_behind(job, STREAM_STDOUT)))
        process->deadline = now_ms() + LINGER_MS;
    if (now_ms() < process->deadline)
        return;
    for (size_t i = 0; i < COUNT(process->outputs); i++)
        watch_close(&process->outputs[i].pipe);
    process->deadline = NEVER;
}

/* True once nothing more can come of it. */
static bool advance(struct process *process)
{
    static const struct frame_mark all = {{UINT64_MAX, UINT64_MAX}};
    process->held &= !process->exited || !process->parts_ended;
    if (process->deadline != NEVER)
        give_up_on_outputs(process);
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

int64_t processes_advance(struct sandbox *sandbox)
{
    struct jobs *jobs = &sandbox->jobs;
    int64_t deadline = NEVER;
    for (struct process **place = &jobs->processes, *process; (process = *place);) {
        if (advance(process)) {
            *place = process->next;
            jobs->process_count--;
            process_free(process);
        } else {
            deadline = MIN(deadline, process->deadline);
            place = &process->next;
        }
    }
    return deadline;
}

void processes_drain(struct sandbox *sandbox)
{
    for (struct process *process = sandbox->jobs.processes; process; process = process->next)
        for (size_t i = 0; i < COUNT(process->outputs); i++)
            for (size_t reads = 0;
                 reads < MAX_DRAIN_READS && watch_is_open(&process->outputs[i].pipe) &&
                 poll(&(struct pollfd){process->outputs[i].pipe.fd, POLLIN, 0}, 1, 0) > 0;
                 reads++)
                output_ready(&process->outputs[i], POLLIN);
    processes_advance(sandbox);
}
