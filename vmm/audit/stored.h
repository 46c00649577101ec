/* Finds and opens records for reading. Nothing here checks them: verify.h does. */
#pragma once

#include "audit/record.h"

struct stored {
    int folder, events;
    bool running; /* its writer was alive when it was opened */
};

#define STORED_CLOSED                                                                              \
    {                                                                                              \
        -1, -1                                                                                     \
    }
#define autostored __attribute__((cleanup(stored_close)))

/* `name` is an id in the home, or, if it has a slash, the path of a record's folder. False
 * with errno; `folder` is then open if only the events could not be. */
bool stored_open(struct stored *stored, const struct home *home, const char *name);
void stored_close(struct stored *stored);

/* Turns the beginning of an id, or "last", into a whole one. Anything else that could be a
 * record's name is returned as it is. The result is to be freed; NULL with an error. */
char *stored_resolve(const struct home *home, const char *name, struct error *error);

/* What a listing shows, from the first lines and the last alone: "id", "number", "time",
 * "tenant", "session", "labels", "command" or "cell", "state" (sealed, running or cut_short),
 * "verdict", "status" and "exit_code". */
json_t *stored_summarize(const struct stored *stored, const char *id);

/* The summaries of all records, oldest first; NULL with an error. */
json_t *stored_list(const struct home *home, struct error *error);
