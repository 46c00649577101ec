/* Confines the calling process to a few files and folders, with Landlock. */
#pragma once

#include "base/error.h"

enum grant_kind {
    GRANT_READ_FILE,     /* read one file */
    GRANT_WRITE_FILE,    /* read and write one file */
    GRANT_READ_FOLDER,   /* read and list what is beneath a folder */
    GRANT_RUN_FOLDER,    /* read and execute what is beneath a folder */
    GRANT_CREATE_FOLDER, /* create, write and remove plain files and folders beneath one */
    GRANT_FILL_FOLDER,   /* the same, and make links of both kinds and truncate */
    GRANT_PRUNE_FOLDER,  /* create and write plain files beneath one; remove files and folders */
    GRANT_CONNECT,       /* connect to a TCP port; needs no descriptor */
    GRANT_SIGNAL,        /* signal processes outside; needs no descriptor */
};

struct grant {
    int fd; /* a grant whose descriptor is negative is passed over */
    enum grant_kind kind;
    uint16_t port;
};

/* From now on, nothing else can be opened; nor, where the kernel is new enough, can another
 * TCP port be used or a process outside be signalled. Needs no_new_privs. Sets *applied to
 * false on a kernel without Landlock, or with one too old for a grant, which is no error. */
bool landlock_confine(const struct grant *grants, size_t count, bool *applied, struct error *error);
