/* What "mvbox audit" was asked, and the subcommands that answer. */
#pragma once

#include "base/file/home.h"

struct inquiry {
    struct home home;
    char *name; /* of the record, resolved; or the word after "key"; or NULL */
    const char *session, *tenant, *verdict, *html, *key, *cursor;
    json_t *labels;
    int64_t since, until, older_than; /* moments */
    uint64_t max_size;
    bool json, once, dry_run;
    int status; /* to exit with, if the subcommand does not fail */
};

bool audit_list(struct inquiry *inquiry, struct error *error);
bool audit_show(struct inquiry *inquiry, struct error *error);
bool audit_report(struct inquiry *inquiry, struct error *error);
bool audit_follow(struct inquiry *inquiry, struct error *error);

bool audit_verify(struct inquiry *inquiry, struct error *error);
bool audit_prune(struct inquiry *inquiry, struct error *error);
bool audit_key(struct inquiry *inquiry, struct error *error);
