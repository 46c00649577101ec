/* Passes a channel's bytes to one of the broker's pipes through a decoder, under the channel's flow
 * control. */
#pragma once

#include "proto/link.h"

/* Appends to `out` what it makes of the next bytes. A `size` of 0 is their end. False if it wants
 * no more. */
typedef bool relay_decoder(void *state, const char *data, size_t size, struct buffer *out);

/* Opens a receiving channel. It owns `pipe`, and `state`, which is one allocation. Fails the link
 * if it cannot. */
void relay_attach(struct link *link, uint32_t operation, unsigned stream, int pipe,
                  relay_decoder *decode, void *state);

/* Whether the broker has been given all that has come. */
bool relays_have_delivered(void);
