/* The resolver's side of DNS (RFC 1035): every name has one made-up address, which stands for
 * it until the task connects. Nothing is resolved. Queries are the task's, and not trusted. */
#pragma once

#include "base/util.h"

#define DNS_MAX_PACKET 512
#define DNS_MAX_NAME 253
#define DNS_MAX_NAMES 4096 /* after which the oldest gives up its address */

/* In 198.18.0.0/15, which is set aside for benchmarks (RFC 2544). */
#define DNS_SERVER_ADDRESS UINT32_C(0xc6120001)
#define DNS_FIRST_ADDRESS UINT32_C(0xc6120100)

/* A zeroed struct dns is empty. */
struct dns {
    char **names;
    size_t count;                 /* of all the names so far, also those that were replaced */
    bool reported[DNS_MAX_NAMES]; /* for each name, whether it has been `fresh` in this job */
};

/* Turns the query in `packet` into its answer, and returns the answer's size; 0 if it gets no
 * answer. Sets *fresh to the name if this job had not looked it up before, and otherwise to
 * NULL. */
size_t dns_answer(struct dns *dns, uint8_t packet[DNS_MAX_PACKET], size_t size, const char **fresh);

/* Makes each name fresh again, so that the next job is judged on its own lookups. */
void dns_start_job(struct dns *dns);

/* Returns the name that an address (in host byte order) stands for, or NULL. */
const char *dns_name(const struct dns *dns, uint32_t address);

void dns_free(struct dns *dns);
