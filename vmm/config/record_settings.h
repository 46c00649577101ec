/* The options that concern a sandbox's record. */
#pragma once

#include "audit/record.h"

enum keep_inputs {
    KEEP_NEVER,
    KEEP_ON_FINDING,
    KEEP_ALWAYS,
};

struct record_settings {
    struct record_tags tags;
    enum keep_inputs keep_inputs;
    bool omits_excerpts; /* of inputs, from the origins of findings */
    const char *alert;   /* a program, or NULL */
};

/* Takes the value of --label. */
bool record_settings_add_label(struct record_settings *settings, const char *text,
                               struct error *error);

/* Fails unless the value of that option can be a session or a label. */
bool record_settings_check_tag(const char *option, const char *text, struct error *error);
