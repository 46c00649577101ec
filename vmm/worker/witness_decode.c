#include "worker/witness_decode.h"

#include <string.h>

#include "worker/tell.h"

bool witness_decode(const char *payload, size_t size, struct error *error)
{
    for (size_t at = 0; at < size;) {
        struct message message = {MESSAGE_WITNESS};
        const struct witness_record *record = &message.witness;
        memcpy(&message.witness, payload + at, MIN(sizeof *record, size - at));
        size_t rest = (size_t)record->path_size + record->detail_size;
        if (!range_within(at, sizeof *record + rest, size) ||
            !witness_record_is_valid(record, rest))
            return fail_as(error, ERROR_GUEST,
                           "the guest broke the protocol: a record of its witness is malformed");
        tell(&message, payload + at + sizeof *record, rest);
        at += sizeof *record + rest;
    }
    return true;
}
