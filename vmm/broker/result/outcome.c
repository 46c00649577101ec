#include "broker/result/outcome.h"

#include <signal.h>

struct job_outcome outcome_of(const struct sandbox *sandbox)
{
    return (struct job_outcome){sandbox, &sandbox->ending, &sandbox->capture, &sandbox->outputs,
                                .timeout_ms = sandbox->config ? sandbox->config->timeout_ms : 0};
}

json_t *outcome_findings(const struct job_outcome *outcome)
{
    return outcome->answer ? json_incref(json_object_get(outcome->answer, "findings"))
                           : findings_list(outcome->sandbox);
}

int outcome_exit_status(const struct job_outcome *outcome)
{
    const struct frame_exited *exit = &outcome->capture->exit;
    switch (outcome->ending->status) {
    case STATUS_EXITED:
        return exit->code;
    case STATUS_SIGNALED:
        return 128 + exit->signal;
    case STATUS_OUT_OF_MEMORY:
        return 137;
    case STATUS_TIMEOUT:
        return 124;
    case STATUS_OUTPUT_LIMIT:
        return 122;
    case STATUS_STOPPED:
        return 123;
    case STATUS_GUEST_FAULT:
        return 121;
    case STATUS_CANCELLED:
        return outcome->ending->cancelled_by == SIGINT ? 130 : 143;
    default:
        return EXIT_ERROR;
    }
}
