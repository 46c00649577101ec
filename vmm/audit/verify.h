/* Checks records against their own chains and seals, and against the ledger. */
#pragma once

#include "audit/ledger.h"

enum integrity {
    INTEGRITY_INTACT,
    INTEGRITY_RUNNING,   /* consistent so far, and still being written */
    INTEGRITY_PAUSED,    /* whole and signed, as far as the pause */
    INTEGRITY_PRUNED,    /* removed by "mvbox audit prune" */
    INTEGRITY_CUT_SHORT, /* consistent, but its writer died before the seal */
    INTEGRITY_ALTERED,
    INTEGRITY_MISSING,
    INTEGRITIES,
};

const char *integrity_name(enum integrity integrity);

struct verification {
    enum integrity integrity;
    char reason[300]; /* may quote the record, so it must be escaped */
};

struct verifier {
    const struct home *home;
    struct buffer keyring;
    struct ledger_state ledger;
    bool uses_ledger;
    int lock; /* a shared lock on the folder of records, for which pruning waits */
};

enum ledger_use {
    LEDGER_CHECK,   /* read all of it, and check its chain and signatures */
    LEDGER_LOOK_UP, /* only find the one record in it, which is quick */
};

/* Trusts the keys in `key_file`, or else the home's. `name` is the one record that will be
 * checked, or NULL for all. Call verifier_close() in any case. */
bool verifier_open(struct verifier *verifier, const struct home *home, const char *key_file,
                   const char *name, enum ledger_use use, struct error *error);
void verifier_close(struct verifier *verifier);
#define autoverifier __attribute__((cleanup(verifier_close)))

/* The ids of all records that exist or that the ledger lists, as the keys of a new object. */
json_t *verifier_list(const struct verifier *verifier);

/* `name` is as for record_reader_open(). Fails only if the record cannot be checked. */
bool verifier_check(const struct verifier *verifier, const char *name,
                    struct verification *verification, struct error *error);
