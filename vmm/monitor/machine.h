/* The running machine: a thread for each vCPU, and the main thread, which waits for the
 * supervisor. Any of them may serve the device, under one lock. */
#pragma once

#include <pthread.h>

#include "monitor/arch.h"
#include "monitor/vsock.h"

struct machine;

struct cpu_thread {
    struct machine *machine;
    const struct kvm_cpu *cpu;
    pthread_t thread;
};

struct machine {
    struct memory memory;
    struct kvm kvm;
    struct arch_model model;
    struct cpu_thread threads[MONITOR_MAX_CPUS];
    int epoll;

    pthread_mutex_t lock; /* guards what follows, and writes to the control stream */
    struct vsock vsock;
    struct arch_irqchip irqchip;
    short watched; /* the stream's events in `epoll` */
    bool reported_connection;
    uint64_t peak_memory;      /* the highest that has been reported */
    struct monitor_report log; /* the line that the guest's kernel is writing */
    pthread_cond_t changed;    /* `stopped`, or a vCPU's immediate_exit */
    unsigned stopped;          /* vCPUs */
};

/* Starts the threads, and returns with the lock held: no guest instruction runs until
 * machine_run(). */
bool machine_start(struct machine *machine, struct error *error);

/* Lets the guest run. Returns MONITOR_SAVE or MONITOR_PAUSE when the supervisor sends that, with
 * the vCPUs stopped and the lock held. On any failure, and when the supervisor is gone, the process
 * ends instead. */
enum monitor_command machine_run(struct machine *machine);

void machine_report(const struct monitor_report *report);

/* Reports the error, and ends the process. */
_Noreturn void machine_fail(const struct error *error);
