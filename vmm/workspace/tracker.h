/* Works out a workspace's changes from the tree that went into the guest and the entries that came
 * back. The bytes of both lie in one nameless file, so the old side of a change is exactly what the
 * guest was given, whatever has happened to the project since. */
#pragma once

#include "proto/tree/autorun.h"
#include "proto/tree/unpack.h"
#include "workspace/changeset.h"
#include "workspace/selection.h"

struct tracked {
    struct change change;
    bool was_returned;
    struct autorun_cause autorun;
};

struct tracker {
    struct selection *selection; /* NULL unless it is open */
    int spool, failure;          /* the errno of the first write that failed */
    uint64_t size, sent_size;    /* of the spool, and of the part that went into the guest */
    struct unpack sent;
    struct buffer files;     /* of struct tracked */
    json_t *index;           /* for each path, its place in `files` */
    struct tracked *current; /* the file whose bytes are being kept, or NULL */
    bool has_commits;        /* the guest has changed a branch, or what is checked out */
    struct changeset set;    /* after tracker_finish() */
};

/* The spool is made in `folder`. The tracker must not move, and be closed in any case. */
bool tracker_open(struct tracker *tracker, struct selection *selection, int folder,
                  struct error *error);

/* Takes the next piece of the tree that goes into the guest. */
void tracker_add_sent(struct tracker *tracker, const char *data, size_t size);

/* Appends the list of the files that went in to the spool, which is then all that a save needs. The
 * list begins at `sent_size`, and ends at `size`. */
bool tracker_save(struct tracker *tracker, struct error *error);

/* For a tracker that has just been opened: takes a copy of such a spool. */
bool tracker_load(struct tracker *tracker, int spool, uint64_t sent_size, uint64_t size,
                  struct error *error);

/* Forgets what an earlier collection returned. */
void tracker_restart(struct tracker *tracker);

/* For each entry that comes back: its header, its bytes, and what the worker found in them. The
 * first returns false if the entry cannot be true. */
bool tracker_begin_entry(struct tracker *tracker, const struct tree_entry *entry, const char *path);
void tracker_add_bytes(struct tracker *tracker, const char *data, size_t size);
void tracker_end_entry(struct tracker *tracker, struct autorun_cause autorun);

/* Fills in `set`. It is an ERROR_GUEST if the entries do not make a tree. */
bool tracker_finish(struct tracker *tracker, struct error *error);

/* NULL for a path that neither went in nor came back. */
struct tracked *tracker_find(const struct tracker *tracker, const char *path, size_t size);

/* Fails if the spool could not be written. */
bool tracker_check(const struct tracker *tracker, struct error *error);

void tracker_close(struct tracker *tracker);
