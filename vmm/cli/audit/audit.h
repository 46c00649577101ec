/* What "mvbox audit" was asked, and the subcommands that answer. */
#pragma once

#include "base/file/home.h"
#include "config/options.h"

struct inquiry {
    const struct options *options;
    struct home home;
    char *name; /* of the record, resolved; or the word after "key"; or NULL */
    int status; /* to exit with, if the subcommand does not fail */
};

bool audit_list(struct inquiry *inquiry, struct error *error);
bool audit_show(struct inquiry *inquiry, struct error *error);
bool audit_report(struct inquiry *inquiry, struct error *error);
bool audit_follow(struct inquiry *inquiry, struct error *error);

bool audit_verify(struct inquiry *inquiry, struct error *error);
bool audit_prune(struct inquiry *inquiry, struct error *error);
bool audit_key(struct inquiry *inquiry, struct error *error);
