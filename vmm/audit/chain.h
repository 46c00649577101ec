/* Events as a file of lines that cannot be changed unnoticed. Each line has "prev", the
 * SHA-256 of the line before it. A signed line ends with "key" and "signature", and so
 * vouches for itself and for all that precedes it. */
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

/* A listener's function, whose owner is a chain: appends the event in one write. */
void chain_append(void *owner, json_t *event);

/* Whether the current line continues the chain that ends in `head`, which it then ends. */
bool chain_follows(char head[DIGEST_TEXT], const struct lines *lines);

/* NULL if one of the keys has signed the line; otherwise what is wrong, to follow "the line". */
const char *chain_check_signature(const char *line, size_t size, const struct buffer *keyring);
