/* What a cell or a builtin reports on STREAM_RESULTS: parts, each a header and its bytes. The task
 * can write there too, so the parts are its own claims, as its output is. The runners in guest/
 * have the same numbers. */
#pragma once

#include "base/util.h"

/* These two limits count from the last PART_DONE, and for a watcher from its last PART_ENTRIES. */
#define RESULTS_MAX_BYTES (64 * MIB)
#define RESULTS_MAX_PARTS 4096
#define RESULTS_MAX_FORM (16 * MIB) /* one form of a result that is sent to a client */
#define RESULTS_MAX_EXCEPTION (2 * MIB)
#define RESULTS_BRIEF_EXCEPTION (4 * KIB) /* what is kept of one when memory is short */

/* Parsed, JSON takes up to a hundred times its size, so its values are counted too: in one form,
 * and in all forms since the last PART_DONE. */
#define RESULTS_MAX_JSON (4 * MIB)
#define RESULTS_MAX_JSON_DEPTH 64
#define RESULTS_MAX_FORM_VALUES 100000
#define RESULTS_MAX_VALUES 400000

enum part_kind {
    PART_VALUE,  /* begins a result: the text of a value */
    PART_FIGURE, /* begins a result: the text of a figure */
    PART_HTML,   /* other forms of the result that has begun */
    PART_PNG,
    PART_FRESH,    /* why the cell runs in a fresh interpreter, and not in the warm one */
    PART_READY,    /* empty: the runner has preloaded its modules */
    PART_SHOWN,    /* empty: the result that has begun has no further form */
    PART_LAST,     /* empty: the next result is the value of the cell's last expression */
    PART_ERROR,    /* an exception's name, a NUL, its text, a NUL, its traceback */
    PART_STARTED,  /* an int32_t: the number of a command's process */
    PART_ENTRIES,  /* files, as in builtin.h */
    PART_DONE,     /* part_done: the cell or the builtin has ended */
    PART_MARKDOWN, /* further forms, like PART_HTML */
    PART_SVG,
    PART_JPEG,
    PART_PDF,
    PART_LATEX,
    PART_JAVASCRIPT,
    PART_JSON,
    PART_DATA,
    PART_CHART,
    PART_EXTRA,
    PART_DROPPED, /* the path of a file that the cell has written, and that nobody collects */
    PART_USAGE,   /* builtin_usage of builtin.h */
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
    FORM_MARKDOWN,
    FORM_SVG,
    FORM_JPEG,
    FORM_PDF,
    FORM_LATEX,
    FORM_JAVASCRIPT,
    FORM_JSON,
    FORM_DATA,  /* a table's columns, as E2B's SDKs take them */
    FORM_CHART, /* a figure's axes and points, likewise */
    FORM_EXTRA, /* all other forms, such as plotly's, by their MIME types */
    FORMS,
};

enum form_syntax {
    SYNTAX_TEXT,
    SYNTAX_BINARY, /* JSON holds it in base64 */
    SYNTAX_JSON,   /* the worker passes on only what it has parsed and written anew */
};

/* A browser that shows an active form may call out. So such a form takes --html, and is searched
 * for remote URLs. */
enum form_activity {
    PASSIVE,
    ACTIVE_MARKUP,
    ACTIVE_SCRIPT, /* in which every URL counts */
};

struct form_description {
    const char *name; /* its key in JSON */
    enum part_kind part;
    enum form_syntax syntax;
    enum form_activity activity;
    const char *signature; /* how it must begin, or NULL */
};

extern const struct form_description forms[FORMS];

/* The form that a part holds; FORMS if it holds none. */
enum form form_of_part(uint32_t kind);
