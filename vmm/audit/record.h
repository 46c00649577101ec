/* Writes the record of one sandbox: every event that is raised, and files beside them. The writer
 * touches only the record's own folder; signer.h creates that folder and seals it. docs/audit.md
 * gives the format. */
#pragma once

#include "audit/chain.h"
#include "audit/events.h"
#include "audit/signer.h"

/* The format's number goes up only for a change that would make an older reader misjudge a record.
 * New types of event and new fields leave it as it is. */
#define RECORD_FORMAT 1

#define RECORD_EVENTS "events.jsonl"
#define RECORD_OPEN "record.open"
#define RECORD_FILE "record.file"
#define RECORD_SEAL "record.seal"
#define RECORD_PAUSE "record.pause" /* signed as a seal is, but more may follow */
#define RECORD_MAX_NAME 100

/* Begins the message of each failure to write a record. */
#define RECORD_REQUIRED "nothing runs without a record: "

/* The caller's own names for a record, by which it can be found later. Each may be NULL. */
struct record_tags {
    const char *tenant, *session;
    json_t *labels;   /* the operator's: an object of strings */
    json_t *metadata; /* the same, chosen by a client of the server */
};

/* A new object with "id", "tenant", "session" and "labels". The last has the metadata too, but
 * never in place of a label. */
json_t *record_describe(const char *id, const struct record_tags *tags);

struct record {
    struct events *events; /* NULL unless it is open */
    struct listener listener;
    char id[RECORD_MAX_NAME + 1];
    int folder;
    struct chain chain;
};

/* Takes over the descriptors in `files`, and becomes the first listener of `events`, none of which
 * may have been raised yet. The record must not move while `events` is in use. */
void record_begin(struct record *record, const char *id, const struct record_files *files,
                  const struct record_tags *tags, struct events *events);

/* Where a record has got to: its "size", its number of "events", and the "head" of its chain. */
json_t *record_position(const struct record *record);

/* As record_begin(), for a record that is to go on. Its lines from `position` on, or all if that is
 * NULL, must be a whole chain. The findings among them are appended to `findings`. */
bool record_continue(struct record *record, const char *id, const struct record_files *files,
                     const json_t *position, struct events *events, json_t *findings,
                     struct error *error);

/* The fields of a "finding" event that a result object has. */
json_t *record_finding_of(const json_t *event);

/* Whether a finding may yet get an origin. One of the setup's cannot, since that has had no input.
 */
bool record_lacks_origin(const json_t *finding);

/* Gives a finding the input and the line from the fields of an "origin" event; or else null, and an
 * "origin_note" that says why. */
void record_mark_origin(json_t *finding, const json_t *origin);

/* If the event is an "origin", marks those of the findings that it is for. */
void record_apply_origin(json_t *findings, const json_t *event);

/* Fails once anything could not be written. The caller must then stop the sandbox. */
bool record_check(const struct record *record, struct error *error);

/* Fills in the request for signer_seal_record(), with the "verdict", "status" and "exit_code" of
 * `summary`. No event may be raised after this. Fails if the record has, which leaves it unsealed.
 */
bool record_request_seal(const struct record *record, const json_t *summary,
                         struct seal_request *request, struct error *error);

/* Closes the record's descriptors. Call it after the signer has answered: a record that is closed
 * and has no seal counts as cut short. */
void record_release(struct record *record);

/* Whether a record, or a file in one, may have this name: a letter or a digit, and then letters,
 * digits and "._-". */
bool record_name_is_valid(const char *name);

/* Stores a file in the record, under a valid name that is not yet taken. Takes over `about`, whose
 * fields go into the event that lists the file: its "role", and its original "path". */
void record_attach(struct record *record, const char *name, json_t *about, const char *data,
                   size_t size);

/* A file that is stored in the record a piece at a time. Failures show in record_check(). */
struct attachment {
    struct record *record; /* NULL unless it is being written */
    char name[RECORD_MAX_NAME + 1];
    int fd;
    struct digest digest;
};

void attachment_begin(struct attachment *attachment, struct record *record, const char *name);
void attachment_add(struct attachment *attachment, const char *data, size_t size);

/* Takes over `about`, and returns the fields that list the file. Before the record is sealed, pass
 * them to record_keep(), which raises the event, or to record_drop(), which removes the file. */
json_t *attachment_end(struct attachment *attachment, json_t *about);
void record_keep(struct record *record, json_t *listing);
void record_drop(struct record *record, json_t *listing);
