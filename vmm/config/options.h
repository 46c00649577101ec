/* The options of "mvbox run". They come from the defaults, a policy, and the command line. */
#pragma once

#include "config/policy.h"
#include "config/sandbox_config.h"

struct options {
    struct sandbox_config plan; /* without its descriptors, and without the cell's code */
    const char *code_file, *policy_file;
    bool json, help, has_decoys;

    /* What the plan points into. Options live as long as the process. */
    struct buffer flags; /* of struct setting */
    struct policy policy;
    struct decoys decoys;
    struct buffer sources;   /* of struct pack_source */
    struct buffer variables; /* of char *, ended by NULL */
};

/* Sets the defaults, and then what `arguments` say, but needs no command. After an error
 * it goes on to the last option, so that --json is known wherever it stands. */
bool options_parse(struct options *options, char **arguments, struct error *error);

/* The same for the `settings` of proto/broker.h, which must outlive the options. */
bool options_load(struct options *options, const json_t *settings, struct error *error);

/* The flags that were given, as such `settings`. NULL if one is not UTF-8 text. */
json_t *options_pack(const struct options *options, struct error *error);

void options_show_help(void);
