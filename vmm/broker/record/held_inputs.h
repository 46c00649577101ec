/* The newest of the inputs that no file of the host has: tools' replies, and files that clients
 * have written. They are held in memory, in case a finding's origin has to be searched for. */
#pragma once

#include "base/buffer.h"
#include "proto/origin.h"

#define HELD_INPUTS_MAX (16 * MIB)

/* Adds an item of proto/origin.h to those in `held`, and drops the oldest ones to make room. One
 * that is empty or too large is left out. */
void held_inputs_add(struct buffer *held, struct origin_item item, const char *data);

/* Adds the items in a file, which a save has made of an earlier `held`. `fd` may be -1. */
void held_inputs_load(struct buffer *held, int fd);
