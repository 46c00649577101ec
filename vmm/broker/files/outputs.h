/* The folder that receives a task's files, and the list of what was returned or refused. */
#pragma once

#include "broker/files/collection.h"
#include "broker/result/capture.h"
#include "proto/tree/tree.h"

struct returned_file {
    char *path;
    bool refused;
    enum refusal refusal;
    uint64_t size;
    uint8_t sha256[SHA256_SIZE];
};

struct outputs {
    const char *path; /* NULL if files are dropped */
    bool overwrite;
    int folder;
    /* The folder was made for this collection, so none of the user's tools works in it yet. Leave
     * it false for a sandbox that saves its files more than once. */
    bool created;
    struct buffer reserved;      /* paths that the task cannot take; see reserved_covers() */
    struct returned_file *files; /* by path, once collected */
    size_t count, capacity;
    struct buffer folders; /* the folders that were made, parents first, each after a NUL */
};

/* Creates the folder, or checks that it may be used. Call outputs_close() in any case. */
bool outputs_open(struct outputs *outputs, const char *path, bool overwrite, struct error *error);

/* The same for a resumed sandbox, which may have `created` the folder before its pause. */
bool outputs_reopen(struct outputs *outputs, const char *path, bool overwrite, bool created,
                    struct error *error);

/* Checks that the --result file can be written at the end. If it lies within the folder, keeps
 * its place: a task could otherwise put a folder there, and so suppress its own verdict. */
bool outputs_reserve(struct outputs *outputs, const char *file, struct error *error);

/* Refuses any returned file at or beneath `path`, whose folders must be resolved as by realpath().
 * Does nothing if that lies outside the folder. */
void outputs_reserve_path(struct outputs *outputs, const char *path);

/* A dry run of outputs_collect(): the worker inspects the files, and writes none. */
bool outputs_inspect(struct outputs *outputs, struct sandbox *sandbox, struct error *error);

/* Has the worker receive what the task made or changed in /task. After an ERROR_OUTPUT the
 * sandbox can still be used. */
bool outputs_collect(struct outputs *outputs, struct sandbox *sandbox, struct error *error);

/* One collection by a worker, as the broker follows it. */
struct collect {
    struct collection collection;
    struct outputs *outputs;
    bool dry_run;
    uint64_t folders, autorun_files;
    bool unwritten; /* `error` says why */
    struct error error;
};

/* Returns the message that has the worker begin. */
struct message collect_begin(struct collect *collect, struct outputs *outputs,
                             struct sandbox *sandbox, bool dry_run, uint64_t max_bytes);

/* Takes a worker's message about a file. `owner` is the collect. False if it makes no sense. */
bool collect_on_message(void *owner, const struct packet *packet);

/* Pass what outputs_withdraw() needs to know to the process that holds the folder. */
void outputs_pack(const struct outputs *outputs, struct buffer *data);
void outputs_unpack(struct outputs *outputs, const char *data, size_t size);

/* Removes the files that were received and the folders that were made, and forgets them. */
void outputs_withdraw(struct outputs *outputs);

/* Saves each picture as figure-N.png, passing over names that the task has used. */
bool outputs_save_figures(struct outputs *outputs, const struct capture *capture,
                          struct error *error);

/* An empty list for the same folder, for one of several collections. End it with outputs_forget().
 */
struct outputs outputs_borrow(const struct outputs *outputs);
void outputs_forget(struct outputs *outputs);

/* {"path", "size", "sha256"}; or {"path", "reason"} for a file that was refused. */
json_t *returned_file_describe(const struct returned_file *file);

/* If `unused`, also removes the folder, provided that it is new and empty. */
void outputs_close(struct outputs *outputs, bool unused);
