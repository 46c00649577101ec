/* A row of the tables from which the server's flags, its help and its file's keys come. */
#pragma once

#include "e2b/config.h"

enum form {
    FORM_TEXT,
    FORM_PATH, /* a relative one in a file starts from that file's folder */
    FORM_COUNT,
    FORM_SIZE,
    FORM_TIME,
    FORM_SWITCH,
    /* These are repeatable. */
    FORM_KEYS,
    FORM_IMAGES,
    FORM_VARIABLES,
};

struct key_row { // NOLINT(clang-analyzer-optin.performance.Padding): in reading order
    const char *name;
    enum form form;
    size_t field;
    const char *fallback; /* the default, as it would be typed */
    const char *help;     /* NULL unless it is a flag */
    uint64_t most;
    bool is_flag_only;
};

/* Each ends with a row that has no name. */
extern const struct key_row server_rows[], tenant_rows[];

const struct key_row *setting_find(const struct key_row *rows, const char *name, size_t size);
void setting_apply_defaults(const struct key_row *rows, void *target);

/* Parses `value` into the row's field of `target`. `file` is where it was read, or "". */
bool setting_apply(const struct key_row *row, void *target, const char *value, const char *file,
                   struct error *error);

/* Reads the file of --config. */
bool setting_read_file(struct config *config, const char *path, struct error *error);

/* Adds a tenant with the default quotas. NULL with an error. */
struct quota *config_add_tenant(struct config *config, const char *name, struct error *error);
