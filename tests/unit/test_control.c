/* The control socket of a broker, on which a front end must survive whatever arrives. */
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "proto/rpc.h"
#include "proto/worker.h"
#include "tests/unit/support/unit.h"

#define MOST_SENT (STREAM_COUNT + 2)

static void send_copies(int socket, int fd, size_t count, size_t size)
{
    char data[sizeof(struct message) + 2] = {[sizeof(struct message)] = '{', '}'};
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(MOST_SENT * sizeof fd)];
    } control = {.header = {CMSG_LEN(count * sizeof fd), SOL_SOCKET, SCM_RIGHTS}};
    for (size_t i = 0; i < count; i++)
        memcpy(control.space + CMSG_LEN(i * sizeof fd), &fd, sizeof fd);
    const struct msghdr message = {.msg_iov = &(struct iovec){data, size},
                                   .msg_iovlen = 1,
                                   .msg_control = &control,
                                   .msg_controllen = CMSG_SPACE(count * sizeof fd)};
    assert_int_equal(sendmsg(socket, &message, 0), size);
}

/* The pipe reaches its end only if the receiver has closed every copy of its writing end. */
static void check_receiving(size_t count, size_t size, bool is_valid)
{
    int sockets[2], ends[2], taken;
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), 0);
    assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
    autoclose int sender = sockets[0], receiver = sockets[1], reader = ends[0];
    send_copies(sender, ends[1], count, size);
    close_fd(&ends[1]);
    json_auto_t *message = control_receive(receiver, &taken);
    assert_int_equal(message != NULL, is_valid);
    assert_int_equal(taken >= 0, is_valid);
    close_fd(&taken);
    assert_int_equal(read(reader, &(char){0}, 1), 0);
}

TEST(test_descriptors_beyond_the_first_are_closed)
{
    for (size_t count = 1; count <= MOST_SENT; count++)
        check_receiving(count, sizeof(struct message) + 2, count <= STREAM_COUNT);
}

TEST(test_descriptors_of_a_malformed_message_are_closed)
{
    check_receiving(2, 1, false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_descriptors_beyond_the_first_are_closed),
        cmocka_unit_test(test_descriptors_of_a_malformed_message_are_closed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
