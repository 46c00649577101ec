/* mvbox-worker: speaks to one guest for the broker, so that the broker never parses what a
 * guest sends. proto/worker.h says how it is started. */
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "proto/link.h"
#include "worker/calls.h"
#include "worker/confine.h"
#include "worker/download.h"
#include "worker/egress.h"
#include "worker/http_reply.h"
#include "worker/parts.h"
#include "worker/receiver.h"
#include "worker/send.h"
#include "worker/terminal.h"
#include "worker/witness_decode.h"

#define broken(error, ...) fail_as(error, ERROR_GUEST, "the guest broke the protocol: " __VA_ARGS__)

struct worker {
    struct loop loop;
    struct watch broker;
    struct link link;
    bool overwrite;
    struct buffer reserved;
    char *out_path;
    bool receiving;
    struct receiver receiver;
    struct egress egress;
    struct calls calls;
    struct matcher decoys;
    uint32_t last_by_guest;
    uint32_t pause;       /* the operation of a MESSAGE_PAUSE that is yet to be answered, or 0 */
    bool guest_is_paused; /* from its answer, or its start from a save, until MESSAGE_CONTINUE */
};

void send_to_broker(const struct message *message, const void *data, size_t size)
{
    if (!message_send(WORKER_FD_BROKER, message, data, size, NULL, 0))
        _exit(EXIT_FAILURE);
}

static void send_failure(const struct error *error)
{
    send_to_broker(&(struct message){MESSAGE_FAILED, .code = error->code}, error->message,
                   strlen(error->message));
}

static bool tree_write(void *owner, const char *data, size_t size)
{
    struct worker *worker = owner;
    struct link *link = &worker->link;
    link->failed =
        link->failed || !unpack_write(&worker->receiver.unpack, data, size, &link->error);
    return true;
}

static void tree_closed(void *owner)
{
    struct worker *worker = owner;
    struct link *link = &worker->link;
    link->failed = link->failed || !unpack_end(&worker->receiver.unpack, &link->error);
    receiver_end(&worker->receiver);
    worker->receiving = false;
}

/* Handles an operation that the guest begins. The limit on channels is loose, because the guest's
 * count may lag: it may have closed a channel that is still draining here, or not yet know that one
 * is open. */
static bool begin_by_guest(struct worker *worker, const struct frame *frame, const char *payload,
                           struct error *error)
{
    struct frame_target target;
    if (frame->operation <= MAX(worker->last_by_guest, OPERATION_BY_GUEST))
        return broken(error, "it began an operation with the number %u", frame->operation);
    worker->last_by_guest = frame->operation;
    if (frame->type != FRAME_LOOKUP && frame->type != FRAME_DATAGRAM &&
        (worker->egress.count == GUEST_MAX_OPERATIONS ||
         worker->link.channel_count + worker->calls.unanswered > 4 * GUEST_MAX_OPERATIONS))
        return broken(error, "it has too many connections open");
    if (frame->type == FRAME_CALL) {
        calls_receive(&worker->calls, frame->operation);
        return true;
    }
    return frame_unpack(frame, payload, &target, sizeof target)
               ? egress_forward(&worker->egress, frame, &target, error)
               : broken(error, "an address has %u bytes", frame->size);
}

/* Frames that become messages with the same contents. */
#define RELAYED(name, field, what)                                                                 \
    {                                                                                              \
        FRAME_##name, MESSAGE_##name, offsetof(struct message, field),                             \
            sizeof((struct message){0}.field), what                                                \
    }
static const struct relayed {
    enum frame_type frame;
    enum message_type message;
    size_t offset, size;
    const char *what;
} relayed[] = {
    RELAYED(EXITED, exited, "an exit status"),
    RELAYED(MARK, mark, "a mark"),
    RELAYED(LIMITS, limits, "a set of limits"),
    RELAYED(LOOPBACK, port, "a port"),
};

/* Handles a frame from the guest. The broker checks that each answer matches one of its
 * requests. */
static bool on_frame(void *owner, const struct frame *frame, const char *payload,
                     struct error *error)
{
    struct worker *worker = owner;
    struct message message = {.operation = frame->operation};
    /* A save holds what the sandbox had used until the pause, and a resumed guest runs before its
     * record goes on. What it did in between would be neither counted nor recorded. */
    if (worker->guest_is_paused && frame->type != FRAME_DONE)
        return broken(error, "it sent a frame of type %u while it was paused", frame->type);
    if (frame->type >= FRAME_LOOKUP && frame->type <= FRAME_CALL)
        return begin_by_guest(worker, frame, payload, error);
    if (frame->type == FRAME_WITNESS)
        return witness_decode(payload, frame->size, error);
    for (const struct relayed *kind = relayed; kind < relayed + COUNT(relayed); kind++) {
        if (frame->type != kind->frame)
            continue;
        message.type = kind->message;
        if (!frame_unpack(frame, payload, (char *)&message + kind->offset, kind->size))
            return broken(error, "%s has %u bytes", kind->what, frame->size);
        send_to_broker(&message, NULL, 0);
        return true;
    }
    if (frame->type != FRAME_DONE)
        return broken(error, "it sent a frame of type %u", frame->type);
    if (worker->receiving && frame->operation == worker->receiver.operation)
        return broken(error, "it finished sending files before their end");
    if (worker->pause && frame->operation == worker->pause)
        return worker->guest_is_paused = true;
    message.type = MESSAGE_DONE;
    send_to_broker(&message, payload, MIN(frame->size, sizeof error->message));
    return true;
}

static void execute(struct worker *worker, const struct packet *packet)
{
    struct link *link = &worker->link;
    const struct message *message = &packet->message;
    link_send(link, FRAME_EXECUTE, message->operation, &message->execute, sizeof message->execute);
    bool has_terminal = message->execute.terminal.rows;
    for (unsigned i = 0; i < packet->fd_count; i++)
        if (!has_terminal || stream_is_input(i))
            link_attach_fd(link, message->operation, i, stream_is_input(i), packet->fds[i]);
    if (has_terminal)
        terminal_attach(link, message->operation, packet->fds[STREAM_STDOUT],
                        packet->fds[STREAM_STDERR]);
    link_read_ahead(link, message->operation, STREAM_REQUEST);
    if (message->execute.flags & EXECUTE_RESULTS)
        parts_attach(link, message->operation, &worker->decoys);
}

static void dial(struct link *link, const struct packet *packet)
{
    const struct dial *dial = &packet->message.dial;
    uint32_t operation = packet->message.operation;
    link_send(link, FRAME_DIAL, operation, &dial->port, sizeof dial->port);
    link_attach_fd(link, operation, STREAM_DOWN, true, packet->fds[STREAM_DOWN]);
    if (dial->kind == DIAL_RAW)
        link_attach_fd(link, operation, STREAM_UP, false, packet->fds[STREAM_UP]);
    else
        relay_attach(link, operation, STREAM_UP, packet->fds[STREAM_UP], http_reply_decode,
                     http_reply_new(dial->kind));
}

static void park(struct link *link, uint32_t operation)
{
    link_send(link, FRAME_PARK, operation, NULL, 0);
    for (unsigned i = 0; i < STREAM_COUNT; i++) {
        int fd = link_detach(link, operation, i);
        close_fd(&fd);
    }
}

static void collect(struct worker *worker, const struct message *message)
{
    static const struct endpoint endpoint = {.write = tree_write, .closed = tree_closed};
    link_send(&worker->link, FRAME_COLLECT, message->operation, &message->collect.frame,
              sizeof message->collect.frame);
    receiver_begin(&worker->receiver, message->operation, WORKER_FD_OUT, worker->overwrite,
                   message->collect.frame.max_bytes);
    worker->receiver.decoys = &worker->decoys;
    worker->receiver.reserved = &worker->reserved;
    worker->receiver.dry_run = message->collect.dry_run;
    worker->receiver.relays = message->collect.frame.as_changes;
    worker->receiver.out_path = worker->out_path;
    worker->receiver.autorun_policy = message->collect.autorun_policy;
    worker->receiving = true;
    link_attach(&worker->link, message->operation, STREAM_TREE, &endpoint, worker);
}

static void plant(struct worker *worker, const struct message *message)
{
    if (message->operation)
        link_send(&worker->link, FRAME_PLANT, message->operation, &message->plant,
                  sizeof message->plant);
    worker->decoys = (struct matcher){0};
    for (size_t i = 0; i < DECOYS; i++)
        matcher_add(&worker->decoys, message->plant.tokens[i]);
}

static void on_message(void *owner, short events)
{
    struct worker *worker = owner;
    struct link *link = &worker->link;
    struct packet packet;
    const struct message *message = &packet.message;
    (void)events;
    if (!message_receive(WORKER_FD_BROKER, &packet, true))
        _exit(EXIT_SUCCESS);

    switch (message->type) {
    case MESSAGE_CONFIGURE:
        link_send(link, FRAME_CONFIGURE, message->operation, &message->configure,
                  sizeof message->configure);
        break;
    case MESSAGE_EXECUTE:
        execute(worker, &packet);
        break;
    case MESSAGE_KILL:
        link_send(link, FRAME_KILL, message->operation, NULL, 0);
        break;
    case MESSAGE_PARK:
        park(link, message->operation);
        break;
    case MESSAGE_REPLY:
        calls_reply(&worker->calls, message->operation, packet.fds[0]);
        break;
    case MESSAGE_PUT:
    case MESSAGE_TRUST:
        link_send(link, message->type == MESSAGE_PUT ? FRAME_PUT : FRAME_TRUST, message->operation,
                  NULL, 0);
        link_attach_fd(link, message->operation, STREAM_TREE, true, packet.fds[0]);
        break;
    case MESSAGE_RESERVE:
        buffer_append(&worker->reserved, packet.data, packet.size + 1);
        break;
    case MESSAGE_OUT_PATH:
        buffer_free(&worker->reserved);
        free(worker->out_path);
        worker->out_path = must(strdup(packet.data));
        break;
    case MESSAGE_COLLECT:
        collect(worker, message);
        break;
    case MESSAGE_PLANT:
        plant(worker, message);
        break;
    case MESSAGE_SIGNAL:
        link_send(link, FRAME_SIGNAL, message->operation, &message->signal, sizeof message->signal);
        break;
    case MESSAGE_RESIZE:
        link_send(link, FRAME_RESIZE, message->operation, &message->terminal,
                  sizeof message->terminal);
        break;
    case MESSAGE_PAUSE:
        link_send(link, FRAME_PAUSE, worker->pause = message->operation, NULL, 0);
        link_mute(link);
        break;
    case MESSAGE_RESUME:
        link_send(link, FRAME_RESUME, message->operation, &message->configure,
                  sizeof message->configure);
        break;
    case MESSAGE_CONTINUE:
        worker->guest_is_paused = false;
        link_continue(link);
        link_send(link, FRAME_CONTINUE, 0, NULL, 0);
        break;
    case MESSAGE_DIAL:
        dial(link, &packet);
        break;
    case MESSAGE_DRAIN:
        link_send(link, FRAME_DRAIN, message->operation, NULL, 0);
        break;
    default:
        _exit(EXIT_FAILURE);
    }
}

static void answer_pause(struct worker *worker)
{
    if (!worker->pause || !worker->guest_is_paused || !link_has_delivered(&worker->link) ||
        !relays_have_delivered())
        return;
    const char *failure = parts_are_whole() ? "" : "a cell is in the middle of a result";
    send_to_broker(&(struct message){MESSAGE_DONE, worker->pause}, failure, strlen(failure));
    worker->pause = 0;
}

/* Runs until the broker ends it. */
static _Noreturn void serve(struct worker *worker)
{
    struct link *link = &worker->link;
    watch_open(&worker->broker, &worker->loop, WORKER_FD_BROKER, POLLIN, on_message, worker);
    link_open(link, &worker->loop, WORKER_FD_STREAM, on_frame, worker);
    egress_open(&worker->egress, link, &worker->loop);
    worker->calls.link = link;
    for (link_flush(link); !link->failed; link_flush(link)) {
        calls_tick(&worker->calls);
        answer_pause(worker);
        loop_once(&worker->loop, NEVER);
    }

    /* The broker may kill the worker as soon as it learns of a failure, so a half-written file is
     * removed first. If the stream was lost, the monitor reports why. */
    link_wind_down(link);
    if (!link->hung_up)
        send_failure(&link->error);
    for (;; link_wind_down(link)) {
        link_flush(link);
        loop_once(&worker->loop, NEVER);
    }
}

int main(void)
{
    static struct worker worker;
    struct packet start;
    struct message confined = {MESSAGE_CONFINED};
    struct error error;

    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    if (!message_receive(WORKER_FD_BROKER, &start, false) || start.message.type != MESSAGE_START) {
        fputs("mvbox-worker: this program is started by mvbox; try 'mvbox run --help'\n", stderr);
        return EXIT_FAILURE;
    }
    if (!worker_confine(&start.message, &confined.missing_layers, &error)) {
        send_failure(&error);
        return EXIT_FAILURE;
    }
    send_to_broker(&confined, NULL, 0);
    worker.overwrite = start.message.start.overwrite;
    worker.guest_is_paused = start.message.start.is_paused;
    if (!start.message.start.downloads)
        serve(&worker);
    if (download_receive(&start, &error))
        send_to_broker(&(struct message){MESSAGE_DONE}, NULL, 0);
    else
        send_failure(&error);
    _exit(EXIT_SUCCESS);
}
