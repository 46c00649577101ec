/* A hash chain of events, one a line. Each line has "prev", the SHA-256 of the line before it. A
 * signed line ends with "key" and "signature", so no change to it or to an earlier line goes
 * unnoticed. */
#pragma once

#include "audit/keys.h"
#include "audit/lines.h"
#include "base/digest.h"

struct chain {
    int fd;                   /* borrowed; opened for appending */
    char head[DIGEST_TEXT];   /* the hash of the last line; empty before the first */
    const struct key *signer; /* while set, lines are signed */
    int failure;              /* the errno of a write that failed; nothing is written after it */
};

/* Appends the event in one write. It is made to be a listener's function, with the chain as owner.
 */
void chain_append(void *owner, json_t *event);

/* Whether the current line follows the line whose hash is `head`. Sets `head` to the hash of the
 * current line. */
bool chain_follows(char head[DIGEST_TEXT], const struct lines *lines);

/* NULL if one of the keys has signed the line. Otherwise says what is wrong, in words that continue
 * "the line ...". */
const char *chain_check_signature(const char *line, size_t size, const struct buffer *keyring);
