/* What a call can ask for: each "do" of proto/broker.h. */
#pragma once

#include "broker/service/calls.h"

/* Answers the call, refuses it, or makes it listen to a job. */
void request_perform(struct call *call, const struct rpc_message *request);

/* The "started" of a command, or the "opened" of a file. */
json_t *request_describe_start(const struct job *job);
