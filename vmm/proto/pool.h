/* How a VM gets from a pool to the broker that takes it. All three parties are of one user.
 *
 *   standby  ->  pool  ->  broker
 *
 * The pool forks a standby for each VM. The standby restores the VM, stops its monitor, and sends
 * the pool one pool_offer. The pool sends that on to the first broker that connects, or hangs up if
 * it has none. With it goes the pool's end of the standby's socket.
 *
 * The standby remains the parent of the monitor and the worker. If the monitor ends, the standby
 * sends its wait status on that socket. When the other end closes, the standby kills both, removes
 * the cgroup, and exits. So a VM dies with whoever holds that end, and can never be given back. */
#pragma once

#include "base/error.h"

/* The descriptors of an offer. */
enum pool_fd {
    POOL_FD_STANDBY, /* the standby sends /dev/null, which the pool replaces by its own end */
    POOL_FD_MONITOR, /* a pidfd */
    POOL_FD_CONTROL, /* the monitor's */
    POOL_FD_WORKER,  /* a pidfd */
    POOL_FD_MESSAGES,
    POOL_FD_GATEWAY, /* the other end of WORKER_FD_GATEWAY */
    POOL_FD_STREAM,  /* WORKER_FD_STREAM, for a broker that must start a worker of its own */
    POOL_FD_SNAPSHOT,
    POOL_FD_CONSOLE, /* only of an emulated host */
    POOL_FD_COUNT,
};

#define POOL_KEY_TEXT 33

/* An offer without descriptors has only `error`. */
struct pool_offer {
    struct error error;
    char key[POOL_KEY_TEXT]; /* a hash of all that the VM depends on */
    uint64_t cgroup_place;   /* see cgroup_place() */
    uint64_t memory_cap;     /* of the cgroup */
    char id[17];             /* which the cgroup has in its name */
    pid_t monitor, worker;
    uint32_t accel, missing_layers;
    bool warm, check_is_due;
};
