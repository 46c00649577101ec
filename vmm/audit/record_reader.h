/* Opens a record for reading, and summarizes it. Nothing here checks a record: verify.h does. */
#pragma once

#include "audit/record.h"

struct record_reader {
    int folder, events;
    bool running; /* when it was opened, its writer was alive or its sandbox was paused */
    bool paused;
};

#define RECORD_READER_CLOSED                                                                       \
    {                                                                                              \
        -1, -1                                                                                     \
    }
#define autoreader __attribute__((cleanup(record_reader_close)))

/* `name` is an id in the home, or, if it has a slash, the path of a record's folder. False with
 * errno. If only the file of events could not be opened, `folder` is open all the same. */
bool record_reader_open(struct record_reader *reader, const struct home *home, const char *name);
void record_reader_close(struct record_reader *reader);

/* Returns false, with an error that gives errno as the reason why the record cannot be read. */
bool record_reader_fail(const char *name, struct error *error);

/* Returns a row for a listing, read from the record's first lines and its last: "id", "number",
 * "time", "tenant", "session", "labels", "command" or "cell", "state" (sealed, running, paused or
 * cut_short), "verdict", "status" and "exit_code". */
json_t *record_reader_summarize(const struct record_reader *reader, const char *id);

/* Reads all of a record, and adds to its summary: "rules", those of its findings with the gravest
 * first; and "ended_by_client", for a server's sandbox. */
void record_reader_add_details(const struct record_reader *reader, json_t *summary);

/* A record with no seal has no verdict of its own. This reads all of such a record, and gives its
 * summary the verdict "violation" or "suspicious" if its findings so far call for that. Unless
 * `findings` is NULL, the first 200 of each severity are appended to it. It may pause a fiber. */
void record_reader_add_findings(const struct record_reader *reader, json_t *summary,
                                json_t *findings);
