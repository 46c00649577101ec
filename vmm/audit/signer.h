/* The privileged half of keeping a record: it alone loads the signing key and writes the ledger.
 * It never reads a record's events, so it can serve a writer (record.h) that is confined to the
 * record's folder, and that may have been taken over. Such a writer can spoil only its own record,
 * as long as `id` and `sync` do not come from it. */
#pragma once

#include "base/digest.h"

#define SEAL_WORD_SIZE 64
#define SEAL_NO_EXIT_CODE (-1)

/* What the writer of a new record is given. */
struct record_files {
    int folder;
    int events;      /* opened for appending; the record counts as running while any copy is open */
    uint64_t number; /* of the record's first line in the ledger */
};

/* What the writer asks to have signed. Any bytes are safe here, so it can cross from one process
 * to another as it is. An empty verdict or status is left out of the seal. */
struct seal_request {
    uint64_t event_count;
    int32_t exit_code;      /* negative if there is none */
    uint32_t pauses;        /* the record is only signed so far, and stays open in the ledger */
    char head[DIGEST_TEXT]; /* the hash of the last event's line */
    char verdict[SEAL_WORD_SIZE], status[SEAL_WORD_SIZE];
};

/* Creates a record's folder and its empty file of events, and enters it in the ledger. The caller
 * owns both descriptors. A failure leaves nothing behind. */
bool signer_create_record(const struct home *home, const char *id, struct record_files *files,
                          struct error *error);

/* Opens the record of a saved sandbox for a new writer. */
bool signer_reopen_record(const struct home *home, const char *id, struct record_files *files,
                          struct error *error);

/* Returns only when the record's files and its folder are on the disk. False with errno. */
bool signer_sync_record(const struct home *home, const char *id);

/* Appends the signed seal to the record, and its closing line to the ledger. With `sync`, returns
 * only when the record's files, its folder and the ledger are on the disk. Call it at most once
 * for a record, while the writer still has the events open. */
bool signer_seal_record(const struct home *home, const char *id, const struct seal_request *request,
                        bool sync, struct error *error);
