/* Decodes the records of the guest kernel's witness. */
#pragma once

#include "base/error.h"

/* Sends the broker a MESSAGE_WITNESS for each record in the payload of a FRAME_WITNESS. */
bool witness_decode(const char *payload, size_t size, struct error *error);
