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

/* Is false, with an error that says why the record cannot be read, from errno. */
bool stored_fail(const char *name, struct error *error);

/* What a listing shows, from the first lines and the last alone: "id", "number", "time",
 * "tenant", "session", "labels", "command" or "cell", "state" (sealed, running or cut_short),
 * "verdict", "status" and "exit_code". */
json_t *stored_summarize(const struct stored *stored, const char *id);

/* A record with no seal has no verdict of its own. This reads all of such a record, and gives its
 * summary the verdict "violation" or "suspicious" if its findings so far call for that. */
void stored_add_findings(const struct stored *stored, json_t *summary);
