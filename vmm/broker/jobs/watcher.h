/* A job that watches a folder of the guest's, for as long as it is wanted. Its changes wait in the
 * guest, and come only when they are asked for. */
#pragma once

#include "broker/jobs/job.h"

/* Its request is the "watch" of proto/broker.h. */
struct job *watcher_open(struct sandbox *sandbox, const struct job_options *options);
void watcher_start(struct job *job);

/* The watcher with that number, if it is running and not attended; or NULL. */
struct job *watcher_find(const struct jobs *jobs, uint64_t number);

/* The listener gets on_changes once. Asking again before that changes nothing. */
void watcher_ask(struct job *job, enum watch_request request);
