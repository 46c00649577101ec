/* Records a task's inputs from the very tree that is sent to the guest, so that a file which
 * changes meanwhile cannot make the record differ from what the task got. */
#pragma once

#include "audit/record.h"
#include "base/tap.h"
#include "broker/record/held_inputs.h"
#include "config/record_settings.h"
#include "proto/tree/unpack.h"

/* The most that is kept of standard input, and of a script. */
#define COPY_LIMIT ORIGIN_MAX_STDIN

/* A file on its way into the guest. Several can be under way at once. */
struct input_file {
    struct digest digest;
    struct attachment copy;
    bool keeps_start;
    bool is_held; /* `start` may grow until it has all of the file */
    struct buffer start;
};

struct input_audit {
    struct record *record; /* NULL before input_audit_begin() */
    struct unpack unpack;
    enum keep_inputs keep;
    json_t *named;  /* the paths in the command; true for one that is given to an interpreter */
    json_t *copies; /* the listings of copies that may yet be kept or removed */
    unsigned files, scripts;
    char *folder;              /* where a later tree goes; NULL for the first */
    struct buffer held;        /* see held_inputs.h */
    unsigned holding;          /* how many files under way may yet go there */
    struct input_file current; /* of the tree */
};

/* Returns the tap through which the tree must pass. `command` is NULL for a cell. */
struct tap input_audit_begin(struct input_audit *input_audit, struct record *record,
                             char *const *command, enum keep_inputs keep);

/* These record a file that is written later, as if it had come in the tree. `file` starts zeroed.
 */
void input_file_begin(struct input_audit *input_audit, struct input_file *file, const char *path);
void input_file_add(struct input_file *file, const char *data, size_t size);
void input_file_end(struct input_audit *input_audit, struct input_file *file, const char *path);

/* Returns the tap for a further tree, which goes into `folder`. Any earlier one is over by then. */
struct tap input_audit_add_tree(struct input_audit *input_audit, const char *folder);

/* These carry it across a save. Only the same record `has_copies`. */
json_t *input_audit_save(const struct input_audit *input_audit);
void input_audit_load(struct input_audit *input_audit, struct record *record, const json_t *saved,
                      bool has_copies);

/* Keeps the copies that were made, or removes them. Safe on a zeroed input_audit. */
void input_audit_end(struct input_audit *input_audit, bool keep_copies);
