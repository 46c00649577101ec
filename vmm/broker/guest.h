/* A sandbox's running VM: its monitor and its worker, and the operations that the guest is asked to
 * do through them. */
#pragma once

#include "proto/worker.h"
#include "vm/vm.h"

struct sandbox;
struct settings;

/* Something that the guest was asked to do. It must not move until operation_end(). */
struct operation {
    struct operation *next;
    uint32_t id;
    /* Gets each message about it but MESSAGE_DONE. False if the message makes no sense. */
    bool (*on_message)(void *owner, const struct packet *packet);
    void *owner;
    bool awaits_done, done;
    char failure[sizeof((struct error){0}.message)]; /* the guest's words; empty if none */
};

struct guest {
    struct vm vm;
    bool has_stream;
    int stream; /* to the agent, until a worker has it */
    struct child worker;
    struct watch messages; /* from the worker */
    bool worker_is_confined;
    struct operation *operations;
    uint32_t last_operation;
};

/* The most host memory that the sandbox's processes may take together. */
uint64_t guest_memory_cap(const struct sandbox *sandbox);

/* The monitor_flags for such a VM. They are a part of a pool's key. */
uint32_t guest_monitor_flags(const struct settings *settings);

/* Starts the processes, and returns once the guest is ready for a job. `snapshot` is a descriptor
 * in every mode but MONITOR_BOOT. The guest takes `name` as its host name, unless that is empty.
 * Call guest_stop() also after a failure. */
bool guest_start(struct sandbox *sandbox, enum monitor_mode mode, int snapshot, const char *name,
                 struct error *error);

/* The two halves of guest_start(). The first only starts the monitor, which then works while the
 * caller does. It raises no event. */
bool guest_launch(struct sandbox *sandbox, enum monitor_mode mode, int snapshot,
                  struct error *error);
bool guest_assign(struct sandbox *sandbox, const char *name, struct error *error);

/* Takes over a worker that another process has started and seen confined, with its sockets. */
void guest_adopt_worker(struct sandbox *sandbox, struct child worker, int messages, int requests);

/* After the VM has died, handles the messages that the worker has already sent. They may hold the
 * evidence of what the task did last. */
void guest_take_last_messages(struct sandbox *sandbox);

/* Kills the processes, and waits only for the events that are still due. The guest can then be
 * started again. Safe if it has not been started. */
void guest_stop(struct sandbox *sandbox);

/* The same, but the monitor is only frozen until guest_stop(); see vm_freeze(). */
void guest_freeze(struct sandbox *sandbox);

bool guest_send(struct sandbox *sandbox, const struct message *message, const int *fds,
                size_t fd_count, struct error *error);
bool guest_send_text(struct sandbox *sandbox, enum message_type type, const char *text,
                     struct error *error);

/* A step of the start: sends the message, with `fd` unless that is -1, and waits for the answer. */
bool guest_prepare(struct sandbox *sandbox, struct message message, int fd, struct error *error);

/* Numbers the operation unless the message does, and sends the message that begins it. */
bool operation_begin(struct sandbox *sandbox, struct operation *operation, struct message message,
                     const int *fds, size_t fd_count, struct error *error);
void operation_end(struct sandbox *sandbox, struct operation *operation);
