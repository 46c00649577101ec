/* What a cell or a builtin reports on STREAM_RESULTS: parts, each a header and its bytes. The task
 * can write there too, so the parts are its own claims, as its output is. guest/runner.py has the
 * same numbers. */
#pragma once

#include "base/util.h"

/* These two limits count from the last PART_DONE. */
#define RESULTS_MAX_BYTES (64 * MIB)
#define RESULTS_MAX_PARTS 4096
#define RESULTS_MAX_FORM (16 * MIB) /* one form of a result that is sent to a client */
#define RESULTS_MAX_EXCEPTION (2 * MIB)
#define RESULTS_BRIEF_EXCEPTION (4 * KIB) /* what is kept of one when memory is short */

enum part_kind {
    PART_VALUE,  /* begins a result: the text of a value */
    PART_FIGURE, /* begins a result: the text of a figure */
    PART_HTML,   /* other forms of the result that has begun */
    PART_PNG,
    PART_FRESH,   /* why the cell runs in a fresh interpreter, and not in the warm one */
    PART_READY,   /* empty: the runner has preloaded its modules */
    PART_SHOWN,   /* empty: the result that has begun has no further form */
    PART_LAST,    /* empty: the next result is the value of the cell's last expression */
    PART_ERROR,   /* an exception's name, a NUL, its text, a NUL, its traceback */
    PART_STARTED, /* an int32_t: the number of a command's process */
    PART_ENTRIES, /* files, as in builtin.h */
    PART_DONE,    /* part_done: the cell or the builtin has ended */
    PART_KINDS,
};

struct part_header {
    uint32_t kind, size;
};

struct part_done {
    int32_t code, signal;
    int32_t failure; /* the errno for which a builtin failed */
};

/* A result has its text, and perhaps other forms. */
enum form {
    FORM_TEXT,
    FORM_HTML,
    FORM_PNG,
    FORMS,
};

struct form_description {
    const char *name; /* its key in JSON */
    enum part_kind part;
    const char *signature; /* of a binary form: how it must begin. JSON holds it in base64 */
    bool is_active;        /* a browser that shows it may call out, so it takes --html */
};

extern const struct form_description forms[FORMS];

/* The form that a part holds; FORMS if it holds none. */
enum form form_of_part(uint32_t kind);
