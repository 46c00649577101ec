/* Writes the tree that a guest returns beneath a folder: plain files and folders only,
 * following no link, each file named only once it is whole. Reports each file to the broker.
 * The changes to a workspace are inspected in the same way, and relayed to the broker whole. */
#pragma once

#include "base/digest.h"
#include "base/file/staged.h"
#include "proto/tree/autorun.h"
#include "proto/tree/beneath.h"
#include "proto/tree/unpack.h"
#include "worker/inspection.h"

struct receiver {
    uint32_t operation;
    bool overwrite;
    struct unpack unpack; /* give the tree to unpack_write() */
    struct beneath beneath;
    uint64_t folders_made, unreported_bytes;
    /* These may be set after receiver_begin(). */
    const struct matcher *decoys;
    const struct buffer *reserved; /* paths that are refused, with all beneath them; or NULL */
    const char *only;              /* a path outside which the tree may have nothing */
    bool dry_run;                  /* inspect the files, and write none */
    bool relays;                   /* send each entry to the broker, and write none */
    const char *out_path; /* the folder's path on the host, which can make a name an autorun file */
    enum autorun_policy autorun_policy;

    /* The current entry. */
    struct staged file;
    const char *name;
    struct digest hash;
    struct inspection inspection;
    struct autorun_check autorun;
    bool refused;
};

void receiver_begin(struct receiver *receiver, uint32_t operation, int folder, bool overwrite,
                    uint64_t max_bytes);

/* Removes a file that is not whole. */
void receiver_end(struct receiver *receiver);
