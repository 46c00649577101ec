/* What an execution runs: a command or a cell, in the fixed environment. */
#pragma once

#include "base/buffer.h"
#include "image/image.h"

struct program {
    char *const *command;  /* ended by NULL; empty for the image's own; NULL for cells */
    const char *cell_name; /* this and `code` are set only for "mvbox run --code" */
    const struct buffer *code;
    const char *workdir; /* a folder, "image", or NULL for /task */
    bool html;
    bool terminal;          /* the command's standard streams are one */
    bool served;            /* its user, its folder and its results are as E2B's SDKs expect */
    char *const *variables; /* "NAME=VALUE", ended by NULL; a later one overrides; may be NULL */
    bool no_entrypoint;     /* the command does not follow the image's entrypoint */
    bool grants_root;       /* --root */
    bool asks_for_root;     /* a served job, whose client has named the user "root" */
    bool builds;            /* the command is root, and may change the image; see changes.h */
};

/* Whether the sandbox has no program of its own, and runs the jobs that its clients send. */
static inline bool program_is_open_ended(const struct program *program)
{
    return !program->command && !program->code;
}

/* Where root is granted, everything runs as root, but for E2B's SDKs, which expect "user". */
static inline bool program_is_root(const struct program *program)
{
    return program->grants_root && (!program->served || program->asks_for_root);
}

/* The guest's folder that a --workdir stands for. It is empty for NULL. */
const char *program_folder(const char *workdir);

/* Fails if neither the program nor the image names something to run. */
bool program_check(const struct program *program, const struct image *image, struct error *error);

/* Returns the whole argument list of a command. The caller frees the list, but not its strings. */
char **program_words(const struct program *program, const struct image *image);

/* Appends the request for a program that has a command. It starts in `folder`, or with NULL in
 * /task. */
void program_request(const struct program *program, const struct image *image, const char *folder,
                     struct buffer *out);

/* A language of cells. */
struct language {
    const char *name, *alias;
    const char *extension;
    char *const runner[3]; /* the command that runs its cells */
};

extern const struct language *const language_python;

/* By its name or its alias, in either case; NULL if there is none. An empty name is Python's. */
const struct language *language_find(const char *name);

/* Appends the requests that start a cell runner and give it `arguments`, which
 * guest/cells/runner.py describes. `runner` is a language's, or NULL for the parked one, which
 * needs only the latter. */
void program_runner_request(const struct program *program, const struct image *image,
                            char *const *runner, char *const *arguments, struct buffer *out);

/* Appends the requests for a runner that imports the image's modules, sends PART_READY, and
 * waits. */
void program_preload_request(const struct image *image, struct buffer *out);

/* The strings of `first`, and then "NAME=VALUE" for each field of `object`. Either may be NULL. The
 * list is one allocation. */
char **variables_join(char *const *first, json_t *object);
