/* The help and the command line of a command that has subcommands, from two tables. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define MAX_OPERANDS 2

struct action {
    const char *name;
    const char *operands; /* such as "SOURCE NAME"; one in brackets may be left out */
    const char *summary;
    const char *rest; /* if set, what may follow the operands, for another parser */
};

/* Returns NULL, or what should have been given. */
typedef const char *flag_parser(void *field, const char *value);
flag_parser flag_switch, flag_text, flag_size, flag_count;

struct flag {
    const char *name, *value; /* a switch has no value */
    uint32_t actions;         /* BIT() of each one's place in its table */
    flag_parser *parse;
    size_t field;
    const char *help;
};

struct family {
    const char *name; /* NULL for a command with no subcommands, which is its own one action */
    const struct action *actions;
    size_t action_count;
    const struct flag *flags;
    size_t flag_count;
    /* The help ends with `note` where an operand is `noted`. */
    const char *noted, *note;
};

struct call {
    bool helped; /* the help was asked for and shown, and nothing else is set */
    size_t action;
    const char *operands[MAX_OPERANDS];
    struct buffer rest; /* of char *, ended by NULL */
};

/* The flags set members of `settings`. */
bool subcommand_parse(const struct family *family, char **arguments, void *settings,
                      struct call *call, struct error *error);

/* Fails unless all that was printed has been written. */
bool subcommand_flush(struct error *error);
