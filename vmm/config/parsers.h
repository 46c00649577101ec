/* The parsers that rows of the option table name. Each comment gives the type of the field. */
#pragma once

#include "config/option.h"

option_parser parse_switch;    /* bool */
option_parser parse_text;      /* const char *, which points into the setting */
option_parser parse_string;    /* json_t *: a copy, for what outlives its setting */
option_parser parse_set;       /* json_t *: an object whose keys are the values given */
option_parser parse_choice;    /* an enum in the order of the row's choices */
option_parser parse_count;     /* uint64_t */
option_parser parse_size;      /* uint64_t; takes "unlimited" if the row's bound is UNLIMITED */
option_parser parse_time;      /* uint64_t, in milliseconds */
option_parser parse_timestamp; /* int64_t, as in base/timestamp.h */

option_parser parse_workdir, parse_sandbox_name, parse_input,
    parse_named_input;                             /* a buffer of struct pack_source */
option_parser parse_variable, parse_variable_file; /* a buffer of char * */
option_parser parse_allow, parse_setup_allow, parse_resolve, parse_ca_file, parse_secret,
    parse_secret_file, parse_tool, parse_publish, parse_proxy; /* struct grants */
option_parser parse_intent, parse_expected;                    /* struct intent */
option_parser parse_domain;                                    /* json_t *, a string */
option_parser parse_stops;         /* bool: whether the choice is "stop" */
option_parser parse_label;         /* struct record_settings */
option_parser parse_label_filter;  /* json_t *: each name, and the set of its values */
option_parser parse_image_id;      /* const char * */
option_parser parse_modules;       /* json_t *: an array */
option_parser parse_key_hash;      /* json_t *: an array */
option_parser parse_template;      /* json_t *: each template's name, and its image */
option_parser parse_variable_name; /* json_t *: a set */
