/* The ledger is one chain of signed lines for the whole home. It notes when each record is opened,
 * closed and pruned, and so shows when a whole record is missing. */
#pragma once

#include "audit/chain.h"

#define LEDGER_OPEN "ledger.open"   /* id */
#define LEDGER_CLOSE "ledger.close" /* id, head: the hash of its last line */
#define LEDGER_PRUNE "ledger.prune" /* id, reason */
#define LEDGER_KEY "ledger.key"     /* a new key signs from here on */

/* Opens the ledger, and waits for its lock: an exclusive one if `writing`, and otherwise a shared
 * one. Closing the descriptor unlocks it. -1 with errno. */
int ledger_lock(const struct home *home, bool writing);

/* Returns false, with an error that gives errno as the reason why the ledger cannot be used. */
bool ledger_fail(const struct home *home, struct error *error);

/* Appends a signed line, and takes over `fields`. Returns the line's number; 0 with an error and
 * errno. */
uint64_t ledger_append(int ledger, const struct home *home, const char *type, json_t *fields,
                       struct error *error);

/* Reads the ledger from its newest line back, so that finding a recent record takes the same time
 * however many there are. Nothing is checked. A home with no ledger has an empty one. */
struct ledger_reader {
    const struct home *home;
    struct reverse_lines lines;
    bool skips_pruning; /* may be set, for a search that needs no "ledger.prune" line */
    json_t *event;      /* the current line */
};

/* Call ledger_reader_close() in any case. */
bool ledger_reader_open(struct ledger_reader *reader, const struct home *home, struct error *error);
void ledger_reader_close(struct ledger_reader *reader);
#define autoledgerreader __attribute__((cleanup(ledger_reader_close)))

/* Goes to the previous line in which the field `key` is `value`. False if there is none, and
 * ledger_reader_check() then says whether a read has failed. */
bool ledger_reader_find(struct ledger_reader *reader, const char *key, const char *value);
bool ledger_reader_check(const struct ledger_reader *reader, struct error *error);

/* Whether this line and all before it were written before `timestamp`, even if the clock went back.
 */
bool ledger_ends_before(const json_t *event, int64_t timestamp);

/* What the ledger says of each record, and which folders existed at the same time. */
struct ledger_state {
    bool has_ledger;
    /* By id, oldest first: {"number", "time"}, and "head" and "pruned" where they apply. */
    json_t *entries;
    json_t *folders;   /* the names in the folder of records, as keys */
    char problem[200]; /* empty unless the ledger was altered */
};

/* Reads the whole ledger, and checks its chain. With a keyring, it also checks the signatures of
 * the lines about `id`, or of all lines if `id` is NULL. Checking only the last signature would not
 * be enough, since an honest run signs on top of whatever it finds. */
bool ledger_state_read(struct ledger_state *state, const struct home *home,
                       const struct buffer *keyring, const char *id, struct error *error);

/* Fills in only the entry of `id`, from the end of the ledger, and checks nothing. */
bool ledger_state_look_up(struct ledger_state *state, const struct home *home, const char *id,
                          struct error *error);
void ledger_state_free(struct ledger_state *state);
#define autoledgerstate __attribute__((cleanup(ledger_state_free)))
