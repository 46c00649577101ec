/* A row of the table of options, which gives the flags, the help, and a policy file's keys. */
#pragma once

#include "base/error.h"

/* What a flag may do about a setting of a policy. */
enum ceiling {
    CEILING_SAME,    /* repeat it */
    CEILING_AT_MOST, /* lower it; it is a uint64_t */
    CEILING_CHOICE,  /* choose one that is no later in `choices` */
    CEILING_GUARD,   /* switch it on */
    /* These are repeatable. */
    CEILING_SOME,   /* keep some of its values */
    CEILING_GRANT,  /* the same, and a policy that does not set it has none */
    CEILING_ALL,    /* repeat some, but all apply; a policy that does not set it has none */
    CEILING_PAIRS,  /* add other names */
    CEILING_NO_KEY, /* it is no setting */
};

struct option;
struct options;
typedef bool option_parser(struct options *options, const struct option *option, const char *value,
                           struct error *error);

struct option {
    const char *name;
    const char *value; /* what the help calls it; NULL for a switch */
    const char *help;
    option_parser *parse;
    size_t field;
    const char *fallback; /* the default, as it would be typed */
    uint64_t least, most;
    enum ceiling ceiling;
    const char *choices; /* from the narrowest, each followed by a space */
};

/* An option as it was given. */
struct setting {
    const struct option *option;
    const char *value; /* NULL for a switch that is on */
    bool off;          /* a switch that is off, or a list that is empty */
    size_t line;       /* in a policy */
};

/* Ends with a row that has no name. */
extern const struct option option_table[];

/* NULL if there is none of that name. */
const struct option *option_find(const char *name, size_t size);

static inline bool option_repeats(const struct option *option)
{
    return option->ceiling >= CEILING_SOME;
}
