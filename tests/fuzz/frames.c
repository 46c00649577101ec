/* A link whose peer sends any frames, and reads or does not. It has a channel of each kind:
 * stream 0 sends from a pipe, 1 receives into one, 2 receives into an endpoint, and 3 sends
 * from one. The peer keeps its own count of the credit, and holds the link to it.
 * Covers: vmm/proto/link.c vmm/proto/frame.c */
#include <fcntl.h>
#include <sys/socket.h>

#include "proto/link.h"
#include "tests/fuzz/support/fuzz.h"
#include "tests/unit/support/pattern.h"

#define OPERATION 1
#define CHANNELS 4
#define MAX_STEPS 128
#define MAX_HELD (8 * MIB) /* in the link's queue, counting its spare room */

enum action {
    PEER_SENDS_DATA,
    PEER_SENDS_FRAME,
    PEER_SENDS_BYTES, /* straight from the input */
    PEER_READS,
    PEER_HANGS_UP,
    TASK_WRITES,
    TASK_READS,
    TASK_CLOSES,
    OWNER_RESETS,
    OWNER_DETACHES,
    ACTIONS,
};

struct step {
    uint8_t action, stream, type, operation;
    uint32_t value;
};

struct tally {
    uint64_t sent, credited, received;
    bool ended, closed;
};

struct world {
    struct loop loop;
    struct link link;
    int peer, pipes[2];
    struct buffer heard;
    struct tally tallies[CHANNELS];
    uint32_t endpoint_limit;
    bool counted; /* the tallies know of every frame that the peer has sent */
};

static void check_received(struct world *world, unsigned stream, const char *data, size_t size)
{
    struct tally *tally = &world->tallies[stream];
    require(!tally->closed);
    require(pattern_follows(&tally->received, data, size) || !world->counted);
    require(tally->received <= tally->sent || !world->counted);
}

static bool sink_write(void *owner, const char *data, size_t size)
{
    struct world *world = owner;
    check_received(world, 2, data, size);
    return world->tallies[2].received < world->endpoint_limit;
}

static size_t source_read(void *owner, char *data, size_t size)
{
    struct world *world = owner;
    struct tally *tally = &world->tallies[3];
    require(!tally->closed);
    size = MIN(size, world->endpoint_limit - tally->sent);
    memcpy(data, pattern_at(tally->sent), size);
    tally->sent += size;
    return size;
}

static void close_once(struct tally *tally)
{
    require(!tally->closed);
    tally->closed = true;
}

static void sink_closed(void *owner)
{
    close_once(&((struct world *)owner)->tallies[2]);
}

static void source_closed(void *owner)
{
    close_once(&((struct world *)owner)->tallies[3]);
}

/* Answers at length, as a peer that never reads would like it to. */
static bool handle(void *owner, const struct frame *frame, const char *payload, struct error *error)
{
    struct world *world = owner;
    require(frame->size <= FRAME_MAX_PAYLOAD);
    require(frame->type < FRAME_DATA || frame->type > FRAME_RESET);
    link_send(&world->link, FRAME_DONE, frame->operation, payload, frame->size);
    for (int i = 0; frame->type == FRAME_COLLECT && i < 8; i++)
        link_send(&world->link, FRAME_DONE, frame->operation, pattern_at(0), FRAME_MAX_PAYLOAD);
    return frame->type <= FRAME_EXITED || fail_as(error, ERROR_GUEST, "an unknown frame");
}

static void turn(struct world *world)
{
    link_flush(&world->link);
    loop_once(&world->loop, 0);
    require(world->link.in.size < sizeof(struct frame) + FRAME_MAX_PAYLOAD || world->link.failed);
    require(world->link.out.capacity <= MAX_HELD);
}

static void peer_write(struct world *world, const void *data, size_t size)
{
    for (size_t done = 0; done < size && world->peer >= 0 && !world->link.failed; turn(world)) {
        ssize_t written = write(world->peer, (const char *)data + done, size - done);
        done += (size_t)MAX(written, 0);
    }
}

static void peer_send(struct world *world, struct step step, const void *payload, size_t size)
{
    char header[sizeof(struct frame)];
    frame_encode(header, step.type, step.operation, step.stream, size);
    if (step.operation == OPERATION && step.stream < CHANNELS) {
        struct tally *tally = &world->tallies[step.stream];
        bool link_sends = stream_is_input(step.stream);
        tally->sent += step.type == FRAME_DATA && !link_sends ? size : 0;
        tally->credited += step.type == FRAME_CREDIT && link_sends ? step.value : 0;
    }
    peer_write(world, header, sizeof header);
    peer_write(world, payload, size);
}

static void check_frame(struct world *world, const struct frame *frame, const char *payload)
{
    require(frame->operation == OPERATION && frame->stream < CHANNELS);
    struct tally *tally = &world->tallies[frame->stream];
    bool from_sender = frame->type == FRAME_DATA || frame->type == FRAME_END;
    require(from_sender == stream_is_input(frame->stream) && !tally->ended);
    tally->ended = frame->type == FRAME_END || frame->type == FRAME_RESET;
    if (frame->type == FRAME_DATA) {
        require(frame->size > 0 && pattern_follows(&tally->received, payload, frame->size));
        require(tally->received <= LINK_WINDOW + tally->credited || !world->counted);
    } else if (frame->type == FRAME_CREDIT) {
        uint32_t credit;
        require(frame_unpack(frame, payload, &credit, sizeof credit));
        tally->credited += credit;
        require(tally->credited <= tally->sent + (LINK_WIDE_WINDOW - LINK_WINDOW) ||
                !world->counted);
    }
}

static void peer_read(struct world *world)
{
    struct buffer *heard = &world->heard;
    ssize_t size = read(world->peer, buffer_reserve(heard, LINK_WINDOW), LINK_WINDOW);
    heard->size += (size_t)MAX(size, 0);
    struct frame frame;
    enum frame_status status;
    while ((status = frame_decode(buffer_data(heard), heard->size, &frame)) == FRAME_WHOLE) {
        if (frame.type != FRAME_DONE)
            check_frame(world, &frame, buffer_data(heard) + sizeof frame);
        buffer_consume(heard, sizeof frame + frame.size);
    }
    require(status == FRAME_PARTIAL);
}

static void take_step(struct world *world, struct step step, struct input *input)
{
    static char data[FRAME_MAX_PAYLOAD];
    size_t size = step.value % (FRAME_MAX_PAYLOAD + 1);
    unsigned stream = step.stream % CHANNELS;
    switch (step.action % ACTIONS) {
    case PEER_SENDS_DATA:
        step.type = FRAME_DATA;
        peer_send(world, step, pattern_at(world->tallies[stream].sent), size);
        break;
    case PEER_SENDS_FRAME:
        peer_send(world, step, &step.value, step.type == FRAME_CREDIT ? sizeof step.value : 0);
        break;
    case PEER_SENDS_BYTES: {
        const struct input bytes = input_take(input, size);
        world->counted = false;
        peer_write(world, bytes.data, bytes.size);
        break;
    }
    case PEER_READS:
        peer_read(world);
        break;
    case PEER_HANGS_UP:
        close_fd(&world->peer);
        break;
    case TASK_WRITES: {
        ssize_t written = write(world->pipes[0], pattern_at(world->tallies[0].sent), size);
        world->tallies[0].sent += (uint64_t)MAX(written, 0);
        break;
    }
    case TASK_READS: {
        ssize_t taken = read(world->pipes[1], data, size);
        check_received(world, 1, data, (size_t)MAX(taken, 0));
        break;
    }
    case TASK_CLOSES:
        close_fd(&world->pipes[stream % 2]);
        break;
    case OWNER_RESETS:
        link_reset(&world->link, OPERATION, 1 + stream % 2);
        break;
    default: {
        int fd = link_detach(&world->link, OPERATION, stream);
        close_fd(&fd);
    }
    }
}

static void open_world(struct world *world)
{
    static const struct endpoint sink = {.write = sink_write, .closed = sink_closed};
    static const struct endpoint source = {.read = source_read, .closed = source_closed};
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    link_open(&world->link, &world->loop, ends[0], handle, world);
    world->peer = ends[1];
    for (unsigned i = 0; i < COUNT(world->pipes); i++) {
        require(pipe2(ends, O_NONBLOCK) == 0);
        link_attach_fd(&world->link, OPERATION, i, stream_is_input(i), ends[i]);
        world->pipes[i] = ends[!i];
    }
    link_attach(&world->link, OPERATION, 2, &sink, world);
    link_attach(&world->link, OPERATION, 3, &source, world);
}

void fuzz_one(struct input input)
{
    struct world world = {.counted = true};
    struct link *link = &world.link;
    input_copy(&input, &world.endpoint_limit, sizeof world.endpoint_limit);
    open_world(&world);
    for (unsigned i = 0; !link->failed && input.size > 0 && i < MAX_STEPS; i++) {
        struct step step;
        input_copy(&input, &step, sizeof step);
        take_step(&world, step, &input);
        turn(&world);
    }
    if (link->failed) {
        require(link->hung_up ? world.peer < 0 : link->error.code == ERROR_GUEST);
        link_wind_down(link);
        turn(&world);
    }
    link_close(link);
    require(world.tallies[2].closed && world.tallies[3].closed);
    loop_free(&world.loop);
    buffer_free(&world.heard);
    close_fd(&world.peer);
    close_fd(&world.pipes[0]);
    close_fd(&world.pipes[1]);
}

static void save_seed(uint32_t limit, const struct step *round, size_t count, unsigned rounds,
                      struct step ending)
{
    struct buffer seed = {0};
    buffer_append(&seed, &limit, sizeof limit);
    for (unsigned i = 0; i < rounds; i++)
        buffer_append(&seed, round, count * sizeof *round);
    buffer_append(&seed, &ending, sizeof ending);
    if (ending.action == PEER_SENDS_BYTES)
        buffer_append(&seed, &(struct frame){0, OPERATION, FRAME_END, 1}, sizeof(struct frame));
    buffer_append(&seed, round, count * sizeof *round);
    fuzz_save(&seed);
}

void fuzz_seeds(void)
{
    const uint32_t most = FRAME_MAX_PAYLOAD;
    const struct step flowing[] = {{PEER_SENDS_DATA, 1, 0, OPERATION, most},
                                   {PEER_SENDS_DATA, 2, 0, OPERATION, most},
                                   {TASK_READS, .value = most},
                                   {TASK_WRITES, .value = most},
                                   {PEER_READS},
                                   {PEER_SENDS_FRAME, 3, FRAME_CREDIT, OPERATION, 1000}};
    const struct step stalled = {PEER_SENDS_DATA, 1, 0, OPERATION, most};
    const struct step asking = {PEER_SENDS_FRAME, 0, FRAME_COLLECT, OPERATION};
    const struct step endings[] = {{PEER_SENDS_FRAME, 1, FRAME_END, OPERATION},
                                   {PEER_SENDS_FRAME, 0, FRAME_RESET, OPERATION},
                                   {PEER_SENDS_BYTES, .value = sizeof(struct frame)},
                                   {PEER_HANGS_UP},
                                   {TASK_CLOSES, 1},
                                   {OWNER_RESETS},
                                   {OWNER_DETACHES}};
    save_seed(MIB, flowing, COUNT(flowing), 4, endings[0]);
    save_seed(10, &stalled, 1, 5, endings[0]);
    save_seed(10, &asking, 1, 5, endings[0]);
    for (size_t i = 0; i < COUNT(endings); i++)
        save_seed(1000, flowing, COUNT(flowing), 1, endings[i]);
}
