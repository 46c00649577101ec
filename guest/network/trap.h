/* Handles the system calls that the task's filter passes to the agent (seccomp_unotify(2)):
 * connect(), and any send that may name an address. */
#pragma once

#include <sys/socket.h>

#include "guest/network/dns.h"
#include "proto/frame.h"

struct trapped {
    int listener;
    uint64_t id;
    pid_t thread;
    int fd; /* in the task */
    bool connects;
    struct sockaddr_storage address; /* AF_UNSPEC if it gave none */
};

/* Returns false if the task has abandoned the call in the meantime. */
bool trap_receive(int listener, struct trapped *call);

enum reach {
    REACH_NONE, /* it has no internet address, or that of the agent */
    REACH_LOOPBACK,
    REACH_ADDRESS, /* an address outside the guest */
    REACH_NAME,    /* an address that `dns` has made up for a name */
};

enum reach trap_read_target(const struct trapped *call, const struct dns *dns,
                            struct frame_target *target);

/* A descriptor for the call's socket, or -1. */
int trap_take_socket(const struct trapped *call);

/* Both resume the task. With the first, its call returns 0 or fails with the errno `failure`. With
 * the second, the kernel runs the call. */
void trap_answer(const struct trapped *call, int failure);
void trap_let_pass(const struct trapped *call);

/* The value of an option at SOL_SOCKET; -1 if `fd` is no socket. */
int socket_option(int fd, int option);
