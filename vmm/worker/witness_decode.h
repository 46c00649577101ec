/* Takes the records of the guest kernel's witness apart, for the broker. */
#pragma once

#include "base/error.h"

/* Fails with ERROR_GUEST unless the payload of a FRAME_WITNESS is whole, well-formed records. */
bool witness_decode(const char *payload, size_t size, struct error *error);
