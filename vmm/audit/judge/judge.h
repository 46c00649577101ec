/* Compares a sandbox's events with its intent, and raises a "finding" for each that does not fit.
 * An event from the guest can add a finding, but can never remove one. */
#pragma once

#include "audit/events.h"
#include "audit/judge/intent.h"

struct judge {
    struct events *events; /* NULL unless it is open */
    struct listener listener;
    const struct intent *intent;
    json_t *findings; /* an array, as in the result object */
    json_t *denials;  /* an array: the first few events of a host that no rule covers */

    json_t *details;          /* those of the findings so far, so that none is repeated */
    json_t *lookups;          /* the lookup of each name that no rule covers, until it is used */
    json_t *searches, *ports; /* the events that may add up to a sweep of each kind */
    json_t *jobs;             /* the "job.start" events of those that are running */
    uint64_t programs;
    uint64_t ps_pids[16], ps_count;           /* a ring of the processes that last ran ps */
    uint32_t counts[SOURCE_GUEST + 1][RULES]; /* apart, so that a guest cannot crowd the host out */
    bool has_decoys;
    bool in_setup; /* the findings are the setup's, and say so */
};

/* Raises the "intent" event. `intent` is borrowed, and the judge must not move. */
void judge_open(struct judge *judge, struct events *events, const struct intent *intent,
                bool has_decoys);

/* Searches a cell's source for what makes no system call, such as reading the whole environment.
 * The findings are only hints. */
void judge_read_code(struct judge *judge, const char *code, size_t size);

struct access_class {
    enum rule_id rule; /* under which it is a finding, if any */
    bool is_searching; /* many such accesses are a sweep */
};

/* Classifies the fields of a "file.access" by the process `pid`. */
struct access_class judge_classify(const struct judge *judge, const json_t *access, uint64_t pid);

/* Makes the findings that had to wait for the end of an execution. */
void judge_conclude(struct judge *judge);

/* Returns the findings so far, and goes on as if there had been none: for the next execution. */
json_t *judge_take_findings(struct judge *judge);

/* "violation", "suspicious", "incomplete" or "clean". `findings` may be NULL, for no evidence. */
const char *judge_verdict(const json_t *findings);

/* The same from the host's findings alone, which holds even if the guest's kernel has fallen. */
const char *judge_host_verdict(const json_t *findings);

/* A new array of the same findings, the gravest first, and otherwise in their order. */
json_t *judge_sort_findings(const json_t *findings);

/* Safe on a zeroed judge. */
void judge_close(struct judge *judge);
