/* Changes many files in a folder, all of them or none.
 *
 * Whatever needs space is first written to a staging folder within that folder. Then a journal
 * lists the steps, each of which is one rename into or out of the staging folder, and so can be
 * undone. Renaming the journal commits them. A guardian process undoes the steps if this process is
 * killed before that; if the guardian dies too, the next transaction_open() does. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define STEP_NAME_SIZE 24

struct transaction {
    const char *folder;
    int root;  /* locked */
    int stage; /* the staging folder; -1 until transaction_begin() */
    struct buffer journal;
    size_t steps;
    int guardian_pipe;
    pid_t guardian;
};

/* Locks the folder, and settles a transaction that was cut short there. If this succeeds, call
 * transaction_close(). */
bool transaction_open(struct transaction *transaction, const char *folder, struct error *error);

/* Makes the staging folder. */
bool transaction_begin(struct transaction *transaction, struct error *error);

/* The name in the staging folder that belongs to a step. The next step is number `steps`. */
const char *transaction_name(char name[STEP_NAME_SIZE], size_t step);
#define STEP_NAME(step) transaction_name((char[STEP_NAME_SIZE]){0}, step)

/* These add a step. Before transaction_put_in(), create the entry under the step's name. */
void transaction_take_out(struct transaction *transaction, const char *path);
void transaction_put_in(struct transaction *transaction, const char *path);

/* Takes the steps in their order. None replaces anything, or follows a link. */
bool transaction_perform(struct transaction *transaction, struct error *error);
bool transaction_commit(struct transaction *transaction, struct error *error);

/* Undoes the steps, or after a commit removes the folders that they have emptied. Then removes the
 * staging folder. */
bool transaction_close(struct transaction *transaction, struct error *error);
