/* The table of options, and settings: an option together with the value that someone gave it.
 *
 * A command line, a policy, the server's configuration and a front end's request to a broker are
 * each read into a list of settings, which the table then applies. The help, the manual pages,
 * completion and a record's list of options come from the same rows. To add an option, add a row to
 * option_table.c. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define UNLIMITED UINT64_MAX

/* A command or a file takes the options of the groups that it names. */
enum option_group {
    /* These set fields of struct options. */
    FOR_ALL = BIT(0),
    FOR_SANDBOX = BIT(1), /* every command that starts a sandbox: the help's RUN-OPTIONS */
    FOR_POLICY = BIT(2),  /* the keys of a policy file */
    FOR_RUN = BIT(3),
    FOR_MCP = BIT(4),
    FOR_DOCTOR = BIT(5),
    FOR_JSON = BIT(6),
    FOR_TENANT_FILTER = BIT(7),
    FOR_RECORD_FILTER = BIT(8),
    FOR_VERIFY = BIT(9),
    FOR_REPORT = BIT(10),
    FOR_FOLLOW = BIT(11),
    FOR_PRUNE = BIT(12),
    FOR_IMPORT = BIT(13),
    FOR_BUILD = BIT(14),
    FOR_EXPORT = BIT(15),
    FOR_START = BIT(19),
    FOR_EXEC = BIT(20),
    FOR_COPY = BIT(21),
    FOR_SHOW = BIT(26),
    FOR_POOL = BIT(27),
    FOR_FORK = BIT(30),
    FOR_DIFF = BIT(28),
    FOR_APPLY = BIT(29),
    /* These set fields of struct config. */
    FOR_SERVE = BIT(16),
    FOR_SERVER_FILE = BIT(17),
    /* This sets fields of struct quota. */
    FOR_TENANT_FILE = BIT(18),
};

/* What it means to give an option more than once. */
enum repetition {
    REPEAT_OVERRIDES, /* the last value holds, with a warning */
    REPEAT_REFUSED,
    REPEAT_ADDS,    /* every value holds */
    REPEAT_BY_NAME, /* of NAME=VALUE, the last value for each name holds, with a warning */
};

/* What a flag may do about an option that the policy sets. */
enum ceiling {
    CEILING_SAME,    /* repeat its value, or name those of a list to keep */
    CEILING_AT_MOST, /* lower it; the field is a uint64_t */
    CEILING_CHOICE,  /* choose a value that comes no later in the ranking */
    CEILING_GUARD,   /* switch it on */
    CEILING_ALL,     /* repeat some of its values, while all of them apply */
    CEILING_PAIRS,   /* add other names */
};

/* What an option can give a task. With all three, what it reads can steer it to leak what it has.
 */
enum exposure {
    EXPOSES_PRIVATE_DATA = BIT(0),
    EXPOSES_UNTRUSTED_CONTENT = BIT(1),
    EXPOSES_WAY_OUT = BIT(2),
};

struct setting;
typedef bool option_parser(void *field, const struct setting *setting, struct error *error);

struct option { // NOLINT(clang-analyzer-optin.performance.Padding): in reading order
    const char *name;
    /* What the help calls the value; NULL for a switch. FILE, DIR, PATH, PROGRAM and IMAGE also say
     * that it is a path, and completion offers values by this word. */
    const char *value;
    uint32_t groups;
    option_parser *parse;
    size_t field; /* the offset of what `parse` sets */
    const char *help;
    const char *fallback; /* the default, as it would be typed */
    uint64_t least, most; /* the bounds of a count or a size */
    enum ceiling ceiling;
    enum repetition repetition;
    bool is_grant;       /* a policy that does not set it allows only the default */
    bool is_unlisted;    /* left out of the record's list of a sandbox's options */
    char letter;         /* of the short flag, if there is one */
    const char *choices; /* the only values, as "a|b|c" */
    const char *ranking; /* the same from narrowest to widest, if that is another order */
    const char *wanted;  /* how an error describes a right value, in place of the parser's words */
    const char *alias;   /* the option for which this one is another name */
    /* For "mvbox policy check": what completes "A task may ...". Every grant has these words. */
    const char *permits;
    uint32_t exposures;
};

/* Ends with a row that has no name. */
extern const struct option option_table[];

/* Returns NULL if none of `groups` has an option of that name. */
const struct option *option_find(uint32_t groups, const char *name);

/* The position of `word` in "a|b|c", or -1. */
int choice_index(const char *choices, const char *word);

/* Where the path in an option's value begins; NULL if the value holds no path. */
const char *option_find_path(const struct option *option, const char *value);

struct setting {
    const struct option *option;
    const char *value; /* NULL for a switch */
    size_t line;       /* in a file; 0 for a flag */
    bool off;          /* sets nothing: a switch that is false, or the start of a file's list */
};

/* A list of settings is a struct buffer. */
#define EACH_SETTING(each, list)                                                                   \
    for (const struct setting *(each) = (const void *)buffer_data(list);                           \
         (const char *)(each) < buffer_data(list) + (list)->size; (each)++)

void settings_add(struct buffer *settings, struct setting setting);

/* The last setting of that option, or NULL. */
const struct setting *settings_find(const struct buffer *settings, const char *name);

/* Warns on standard error of each value that a later, different one overrides. */
void settings_warn_overridden(const struct buffer *settings);

/* These set fields of `target`, whose type enum option_group gives. */
void settings_apply_defaults(uint32_t groups, void *target);
bool settings_apply(const struct buffer *settings, void *target, struct error *error);
bool setting_apply(const struct setting *setting, void *target, struct error *error);

/* Fails with "--NAME is 'VALUE': give ...", which `wanted` completes. */
bool setting_refuse(const struct setting *setting, struct error *error, const char *wanted, ...)
    PRINTF(3, 4);
