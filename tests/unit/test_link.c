/* Two links, joined by a socket pair. */
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/file/io.h"
#include "proto/link.h"
#include "tests/unit/support/pattern.h"
#include "tests/unit/support/unit.h"

#define OPERATION 7

struct end {
    uint64_t position, limit;
    bool closed;
};

static struct loop loop;
static struct link host, guest;
static struct end source, sink, other_source;
static struct buffer handled;
static int pipe_end;

static size_t end_read(void *owner, char *data, size_t size)
{
    struct end *end = owner;
    size = MIN(size, end->limit - end->position);
    memcpy(data, pattern_at(end->position), size);
    end->position += size;
    return size;
}

static bool end_write(void *owner, const char *data, size_t size)
{
    struct end *end = owner;
    assert_true(pattern_follows(&end->position, data, size));
    return end->position < end->limit;
}

static void end_closed(void *owner)
{
    struct end *end = owner;
    assert_false(end->closed);
    end->closed = true;
}

static const struct endpoint sender = {.read = end_read, .closed = end_closed};
static const struct endpoint receiver = {.write = end_write, .closed = end_closed};

/* Answers each FRAME_COLLECT with as much as a frame holds. */
static bool handle(void *owner, const struct frame *frame, const char *payload, struct error *error)
{
    buffer_append(&handled, payload, frame->size);
    if (frame->type == FRAME_COLLECT)
        link_send(owner, FRAME_DONE, OPERATION, pattern_at(0), FRAME_MAX_PAYLOAD);
    return frame->operation == OPERATION || fail_as(error, ERROR_GUEST, "out of turn");
}

static void disconnect(void)
{
    link_close(&host);
    link_close(&guest);
    loop_free(&loop);
    buffer_free(&handled);
}

static void join(void)
{
    int ends[2];
    disconnect();
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    link_open(&host, &loop, ends[0], handle, &host);
    link_open(&guest, &loop, ends[1], handle, &guest);
    source = sink = other_source = (struct end){.limit = UINT64_MAX};
}

/* Enough rounds to move a few MiB. */
static void settle(void)
{
    for (int i = 0; i < 200; i++) {
        link_flush(&host);
        link_flush(&guest);
        loop_once(&loop, 0);
    }
}

/* The host's STREAM_STDOUT goes to a pipe, which the test reads or does not. */
static void attach_pipe(void)
{
    int ends[2];
    assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
    link_attach_fd(&host, OPERATION, STREAM_STDOUT, false, ends[1]);
    pipe_end = ends[0];
}

/* Returns how many bytes came before the end. */
static uint64_t drain_pipe(void)
{
    static char data[LINK_WINDOW];
    uint64_t position = 0;
    for (ssize_t size; (size = read(pipe_end, data, sizeof data)) != 0; settle())
        assert_true(size > 0 && pattern_follows(&position, data, (size_t)size));
    close_fd(&pipe_end);
    return position;
}

static void inject(enum frame_type type, unsigned stream, const void *payload, size_t size)
{
    char header[sizeof(struct frame)];
    frame_encode(header, type, OPERATION, stream, size);
    assert_true(io_write_all(guest.watch.fd, header, sizeof header));
    assert_true(io_write_all(guest.watch.fd, payload, size));
    for (int i = 0; i < 4; i++, loop_once(&loop, 0))
        link_flush(&host);
}

/* From now on the test speaks for the guest, and reads nothing. */
static void join_deaf(void)
{
    join();
    guest.watch.events = 0;
}

#define assert_broken(words)                                                                       \
    do {                                                                                           \
        assert_true(host.failed && !host.hung_up);                                                 \
        assert_error(host.error, ERROR_GUEST, words);                                              \
    } while (0)

TEST(test_channel_carries_many_windows_in_order_and_ends)
{
    join();
    source.limit = 10 * LINK_WINDOW + 1;
    link_attach(&guest, OPERATION, STREAM_STDOUT, &sender, &source);
    link_attach(&host, OPERATION, STREAM_STDOUT, &receiver, &sink);
    settle();
    assert_int_equal(sink.position, source.limit);
    assert_true(source.closed && sink.closed && !host.failed && !guest.failed);
}

TEST(test_stalled_channel_holds_one_window_and_blocks_no_other)
{
    join();
    attach_pipe();
    other_source.limit = source.limit = 4 * LINK_WINDOW;
    link_attach(&guest, OPERATION, STREAM_STDOUT, &sender, &other_source);
    link_attach(&guest, OPERATION, STREAM_STDERR, &sender, &source);
    link_attach(&host, OPERATION, STREAM_STDERR, &receiver, &sink);
    settle();
    link_send(&guest, FRAME_DONE, OPERATION, "still heard", strlen("still heard"));
    settle();
    assert_int_equal(other_source.position, LINK_WINDOW);
    assert_int_equal(sink.position, source.limit);
    assert_buffer(handled, "still heard");
    assert_int_equal(drain_pipe(), other_source.limit);
}

TEST(test_socket_gets_frames_in_a_row_in_one_write)
{
    int ends[2];
    char data[16];
    join();
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
    link_attach_socket(&host, OPERATION, STREAM_DOWN, ends[0]);
    for (const char *piece = "abcde"; *piece; piece++) {
        frame_encode(buffer_reserve(&guest.out, sizeof(struct frame)),
                     *piece == 'd' ? FRAME_DONE : FRAME_DATA, OPERATION, STREAM_UP, 1);
        guest.out.size += sizeof(struct frame);
        buffer_append(&guest.out, piece, 1);
    }
    settle();
    assert_int_equal(read(ends[1], data, sizeof data), 3);
    assert_int_equal(read(ends[1], data + 3, sizeof data - 3), 1);
    assert_memory_equal(data, "abce", 4);
    assert_buffer(handled, "d");
    close(ends[1]);
}

TEST(test_slow_socket_gets_many_windows_in_order)
{
    int ends[2];
    join();
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    link_attach_socket(&host, OPERATION, STREAM_DOWN, ends[0]);
    pipe_end = ends[1];
    source.limit = 10 * LINK_WINDOW + 1;
    link_attach(&guest, OPERATION, STREAM_UP, &sender, &source);
    settle();
    assert_int_equal(drain_pipe(), source.limit);
}

TEST(test_receiver_that_wants_no_more_ends_the_sender)
{
    join();
    sink.limit = 1;
    link_attach(&guest, OPERATION, STREAM_STDOUT, &sender, &source);
    link_attach(&host, OPERATION, STREAM_STDOUT, &receiver, &sink);
    settle();
    assert_in_range(sink.position, 1, FRAME_MAX_PAYLOAD);
    assert_true(source.closed && sink.closed && !host.failed && !guest.failed);
}

TEST(test_closed_pipe_or_a_reset_ends_the_sender)
{
    for (int by_reset = 0; by_reset <= 1; by_reset++) {
        join();
        attach_pipe();
        link_attach(&guest, OPERATION, STREAM_STDOUT, &sender, &source);
        settle();
        assert_false(source.closed);
        if (by_reset)
            link_reset(&host, OPERATION, STREAM_STDOUT);
        else
            close_fd(&pipe_end);
        settle();
        assert_true(source.closed && !host.channels && !host.failed && !guest.failed);
        close_fd(&pipe_end);
    }
}

TEST(test_what_was_received_is_delivered_after_a_hang_up)
{
    join();
    attach_pipe();
    link_attach(&guest, OPERATION, STREAM_STDOUT, &sender, &source);
    settle();
    link_close(&guest);
    settle();
    assert_true(host.failed && host.hung_up);
    link_wind_down(&host);
    assert_int_equal(drain_pipe(), LINK_WINDOW);
}

TEST(test_sending_beyond_the_credit_fails_the_link)
{
    join_deaf();
    attach_pipe();
    for (size_t sent = 0; sent < LINK_WINDOW; sent += 32 * KIB)
        inject(FRAME_DATA, STREAM_STDOUT, pattern_at(0), 32 * KIB);
    assert_false(host.failed);
    inject(FRAME_DATA, STREAM_STDOUT, "x", 1);
    assert_broken("credit of 0");
    close_fd(&pipe_end);
}

TEST(test_credit_beyond_the_window_fails_the_link)
{
    join_deaf();
    link_attach(&host, OPERATION, STREAM_STDIN, &sender, &source);
    inject(FRAME_CREDIT, STREAM_STDIN, &(uint32_t){LINK_WIDE_WINDOW + 1}, sizeof(uint32_t));
    assert_broken("never sent");
}

TEST(test_frame_against_a_channels_direction_fails_the_link)
{
    join_deaf();
    link_attach(&host, OPERATION, STREAM_STDIN, &sender, &source);
    inject(FRAME_DATA, STREAM_STDIN, "x", 1);
    assert_broken("not open");
    join_deaf();
    link_attach(&host, OPERATION, STREAM_STDOUT, &receiver, &sink);
    inject(FRAME_RESET, STREAM_STDOUT, NULL, 0);
    assert_broken("of its own");
}

TEST(test_closed_channel_takes_late_feedback_but_no_data)
{
    join_deaf();
    inject(FRAME_CREDIT, STREAM_STDIN, &(uint32_t){1}, sizeof(uint32_t));
    inject(FRAME_RESET, STREAM_STDIN, NULL, 0);
    assert_false(host.failed);
    inject(FRAME_DATA, STREAM_STDOUT, "x", 1);
    assert_broken("not open");
}

TEST(test_oversized_or_unwanted_frame_fails_the_link)
{
    join_deaf();
    inject(FRAME_DONE, 0, pattern_at(0), FRAME_MAX_PAYLOAD + 1);
    assert_broken("a frame of");
    join();
    link_send(&guest, FRAME_DONE, OPERATION + 1, NULL, 0);
    settle();
    assert_broken("out of turn");
}

TEST(test_peer_that_asks_and_never_reads_fails_the_link)
{
    join_deaf();
    for (int i = 0; i < 100 && !host.failed; i++)
        inject(FRAME_COLLECT, 0, NULL, 0);
    assert_broken("does not read");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_channel_carries_many_windows_in_order_and_ends),
        cmocka_unit_test(test_stalled_channel_holds_one_window_and_blocks_no_other),
        cmocka_unit_test(test_socket_gets_frames_in_a_row_in_one_write),
        cmocka_unit_test(test_slow_socket_gets_many_windows_in_order),
        cmocka_unit_test(test_receiver_that_wants_no_more_ends_the_sender),
        cmocka_unit_test(test_closed_pipe_or_a_reset_ends_the_sender),
        cmocka_unit_test(test_what_was_received_is_delivered_after_a_hang_up),
        cmocka_unit_test(test_sending_beyond_the_credit_fails_the_link),
        cmocka_unit_test(test_credit_beyond_the_window_fails_the_link),
        cmocka_unit_test(test_frame_against_a_channels_direction_fails_the_link),
        cmocka_unit_test(test_closed_channel_takes_late_feedback_but_no_data),
        cmocka_unit_test(test_oversized_or_unwanted_frame_fails_the_link),
        cmocka_unit_test(test_peer_that_asks_and_never_reads_fails_the_link),
    };
    signal(SIGPIPE, SIG_IGN);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
