/* Writes the narrowest policy for what some recorded tasks did. A task chose the hosts and paths in
 * its record, so whatever comes from there is quoted, and nothing that was refused is granted. */
#pragma once

#include <stdio.h>

#include "base/json.h"

/* Each set is an object, whose keys keep the order in which they came. */
struct suggestion {
    json_t *policies;           /* an array: the options of each record, as its start lists them */
    json_t *hosts;              /* each HOST:PORT that a task reached, and its bare host */
    json_t *setup_hosts;        /* the same of the setups */
    json_t *doubts;             /* each host, or HOST:PORT, that is left out, and the reason */
    json_t *secrets;            /* each NAME@HOST:PORT that was used, and its HOST:PORT */
    json_t *requests;           /* each HOST:PORT of those: each method: the set of its paths */
    json_t *tools, *behaviours; /* sets: the tools that were called, and what to expect */
};

void suggestion_open(struct suggestion *suggestion);
void suggestion_close(struct suggestion *suggestion);

/* Adds what the events of one record show. */
void suggestion_add(struct suggestion *suggestion, const json_t *events);

/* Writes YAML. Errors show in ferror(). */
void suggestion_write(const struct suggestion *suggestion, FILE *out);
