/* One VM with its monitor and its worker, from the broker's side. A sandbox outlasts the
 * operations that run in it: executions (execution.h), and copies in and out (files.h). */
#pragma once

#include "audit/judge/judge.h"
#include "broker/egress.h"
#include "broker/record/leak_scan.h"
#include "broker/record/witness.h"
#include "broker/tools.h"
#include "config/grants.h"
#include "config/settings.h"
#include "proto/worker.h"
#include "vm/cgroup.h"
#include "vm/resources.h"
#include "vm/vm.h"

#define ID_LENGTH 16

/* Something that the guest was asked to do. It must not move until operation_end(). */
struct operation {
    struct operation *next;
    uint32_t id;
    /* Gets each message about it but MESSAGE_DONE. False if the message makes no sense. */
    bool (*hear)(void *owner, const struct packet *packet);
    void *owner;
    bool awaits_done, done;
    char failure[sizeof((struct error){0}.message)]; /* the guest's words; empty if none */
};

struct sandbox {
    const struct resources *resources;
    struct cgroup cgroup;
    struct vm vm;
    pid_t worker;
    struct watch messages;
    struct egress egress;
    struct tools tools;
    struct witness witness;
    struct leak_scan leak_scan;
    bool confined;
    uint32_t missing_layers;

    struct operation *operations;
    uint32_t last_operation;
    bool failed;
    struct error error;
};

bool sandbox_new_id(char id[ID_LENGTH + 1], struct error *error);

/* Starts the processes, and returns once the guest is ready for a task. `snapshot` is a
 * descriptor in every mode but MONITOR_BOOT. The guest takes `name` as its host name, unless
 * that is empty. Call sandbox_destroy() also after a failure. */
bool sandbox_start(struct sandbox *sandbox, const struct resources *resources,
                   enum monitor_mode mode, int snapshot, const char *name, struct error *error);

/* Kills its processes, and waits only for the events that are still due. Safe on a zeroed sandbox.
 */
void sandbox_destroy(struct sandbox *sandbox);

/* One round of the loop. Fails if the sandbox has, or if the work is cancelled. */
bool sandbox_step(struct sandbox *sandbox, int64_t deadline, struct error *error);

/* Steps until *flag is set. At the deadline it fails with ERROR_GUEST: the guest did not `what`. */
bool sandbox_await(struct sandbox *sandbox, const bool *flag, int64_t deadline, const char *what,
                   struct error *error);

/* The deadline for something that begins now, and that the guest should do at once. */
int64_t sandbox_deadline(const struct sandbox *sandbox);

/* For the parts of a sandbox, which run in its loop. The first failure stands. */
void sandbox_fail(struct sandbox *sandbox, const struct error *error);
void sandbox_raise(const struct sandbox *sandbox, enum source source, const char *type,
                   json_t *fields);
/* Raises the event for `error`, if that is something that the guest did. */
void sandbox_raise_fault(const struct sandbox *sandbox, const struct error *error, bool started);
bool sandbox_tell(struct sandbox *sandbox, const struct message *message, const int *fds,
                  size_t fd_count, struct error *error);
bool sandbox_tell_text(struct sandbox *sandbox, enum message_type type, const char *text,
                       struct error *error);

/* A step of the start: sends the message, with `fd` unless that is -1, and waits for the answer. */
bool sandbox_prepare(struct sandbox *sandbox, struct message message, int fd, struct error *error);

enum role {
    ROLE_MONITOR,
    ROLE_WORKER,
    ROLE_GATEWAY,
    ROLES,
};

/* The uid of one of its processes, once the worker runs; 0 unless the broker is root. */
uid_t sandbox_uid(const struct sandbox *sandbox, enum role role);

/* Numbers the operation, and sends the message that begins it. */
bool operation_begin(struct sandbox *sandbox, struct operation *operation, struct message message,
                     const int *fds, size_t fd_count, struct error *error);

/* Sends a further message about it. */
bool operation_tell(struct sandbox *sandbox, const struct operation *operation,
                    enum message_type type, struct error *error);
void operation_end(struct sandbox *sandbox, struct operation *operation);
