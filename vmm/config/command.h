/* A command of mvbox: how its words are read into settings and operands, and its help. */
#pragma once

#include "config/option.h"

struct options;

struct command {      // NOLINT(clang-analyzer-optin.performance.Padding): in reading order
    const char *name; /* all of its words, such as "audit list" */
    /* Such as "SOURCE NAME", "[ID]" or "[SANDBOX...]". Those in brackets may be left out. */
    const char *operands;
    uint32_t groups;                     /* of the options that it takes */
    int (*run)(struct options *options); /* returns the exit status */
    const char *summary;                 /* NULL for a command that the help does not list */
    const char *note;                    /* ends the help */
    const char *program; /* how the help shows the guest's command, if one follows the operands */
    /* A command without `run` has one of these two. */
    int (*run_unparsed)(const struct command *command, char **words);
    const struct command *subcommands; /* ends with a row that has no name */
};

struct command_line {
    struct buffer flags; /* of struct setting */
    char **operands;     /* ended by NULL */
    char **program;      /* ended by NULL; or NULL */
};

/* Reads the words after the command's name, and warns of overridden flags. It reads on after an
 * error, so that --help and --json are found wherever they stand. The result points into `words`,
 * and is never freed. */
bool command_parse(const struct command *command, char **words, struct command_line *line,
                   struct error *error);

/* scripts/build-manual and scripts/deploy/completion.bash read what this prints. */
void command_show_help(const struct command *command);

/* Prints the error, and returns the exit status for it. */
int command_fail(const struct error *error);
