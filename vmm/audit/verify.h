/* Checks records against their own chains and seals, and against the ledger. */
#pragma once

#include "audit/ledger.h"

enum integrity {
    INTEGRITY_INTACT,
    INTEGRITY_RUNNING,   /* sound so far, and still being written */
    INTEGRITY_PRUNED,    /* gone, as the ledger says it should be */
    INTEGRITY_CUT_SHORT, /* sound as far as it goes, and its writer has died */
    INTEGRITY_ALTERED,
    INTEGRITY_MISSING,
    INTEGRITIES,
};

const char *integrity_name(enum integrity integrity);

struct judgement {
    enum integrity integrity;
    char reason[300]; /* may quote the record */
};

struct verifier {
    const struct home *home;
    struct buffer keyring;
    struct census census;
    bool uses_ledger;
    int lock; /* keeps pruning away */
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

/* The ids of all records that there are or should be, as the keys of a new object. */
json_t *verifier_list(const struct verifier *verifier);

/* `name` is as for stored_open(). Fails only if the record cannot be judged. */
bool verifier_judge(const struct verifier *verifier, const char *name, struct judgement *judgement,
                    struct error *error);
