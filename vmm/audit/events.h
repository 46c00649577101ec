/* What happens in a sandbox, in order, for whoever listens. An event is a JSON object:
 *
 *   {"seq": 7, "time": "2026-01-31T12:00:00.123456Z", "source": "host", "type": "egress.denied"}
 *
 * and the fields of its type. Whoever raises events bounds their number and their size. */
#pragma once

#include "base/json.h"

enum source {
    SOURCE_HOST,  /* holds whatever the guest does */
    SOURCE_GUEST, /* holds only while the guest's kernel does */
};

struct listener {
    /* Borrows the event, and leaves it as it is. May raise further events. */
    void (*on_event)(void *owner, json_t *event);
    void *owner;
    struct listener *next;
};

/* A zeroed one has no listeners. */
struct events {
    uint64_t count;
    struct listener *listeners;
};

/* Listeners get each event in the order in which they were added. `listener` must not move. */
void events_listen(struct events *events, struct listener *listener);

/* Takes over `fields`, an object. Returns the event's number; the first is 1. */
uint64_t events_raise(struct events *events, enum source source, const char *type, json_t *fields);

const char *source_name(enum source source);
