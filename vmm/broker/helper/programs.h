/* The operator's programs, as the helper runs them: tools and alerts. Nothing that the broker sends
 * reaches their arguments or their environment. */
#pragma once

#include "broker/sandbox.h"

/* Set the first two fields, and zero the rest. */
struct programs {
    const struct sandbox *sandbox;
    struct loop *loop;
    struct host_program *running;
    uint64_t tools_started, tools_running;
};

/* Both take over *socket, and send a program_ending to it. */
bool programs_run_tool(struct programs *programs, const char *name, int input, int output,
                       int *socket, struct error *error);
bool programs_run_alert(struct programs *programs, int input, int *socket, struct error *error);

/* The same for a child that is searching for origins, and leads its process group. */
bool programs_watch_search(struct programs *programs, pid_t pid, int *socket, struct error *error);

/* Kills those that have had their time. Returns when to call it again. */
int64_t programs_enforce_deadlines(struct programs *programs);
