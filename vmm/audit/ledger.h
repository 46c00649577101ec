/* The host-wide sequence: one chain of signed lines, which says of every record that it was
 * opened, closed or pruned. It is what shows that a whole record is missing. */
#pragma once

#include "audit/chain.h"

#define LEDGER_OPEN "ledger.open"   /* id */
#define LEDGER_CLOSE "ledger.close" /* id, head: the hash of its last line */
#define LEDGER_PRUNE "ledger.prune" /* id, reason */
#define LEDGER_KEY "ledger.key"     /* a new key signs from here on */

/* Opens the ledger and waits until this process alone may write it; or, unless `writing`,
 * until nobody does. Closing the descriptor unlocks it. -1 with errno. */
int ledger_lock(const struct home *home, bool writing);

/* Is false, with an error that says why the ledger cannot be used, from errno. */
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
    json_t *event; /* the current line */
};

/* Call ledger_reader_close() in any case. */
bool ledger_reader_open(struct ledger_reader *reader, const struct home *home, struct error *error);
void ledger_reader_close(struct ledger_reader *reader);
#define autoledger __attribute__((cleanup(ledger_reader_close)))

/* Goes to the previous line in which the field `key` is `value`. False if there is none, and
 * ledger_reader_check() then says whether a read has failed. */
bool ledger_reader_find(struct ledger_reader *reader, const char *key, const char *value);
bool ledger_reader_check(const struct ledger_reader *reader, struct error *error);

/* Whether this line and all before it were written before `moment`, even if the clock went back. */
bool ledger_ends_before(const json_t *event, int64_t moment);

/* What the ledger and the folder of records said at one moment. */
struct census {
    bool has_ledger;
    /* By id, oldest first: {"number", "time"}, and "head" and "pruned" where they apply. */
    json_t *entries;
    json_t *folders;   /* by name */
    char problem[200]; /* empty unless the ledger was altered */
};

/* With a keyring, signatures are checked too: those of the lines about `id`, or of all if it is
 * NULL. The last would not do, since an honest run signs on top of whatever it finds. */
bool census_take(struct census *census, const struct home *home, const struct buffer *keyring,
                 const char *id, struct error *error);

/* Fills in only the entry of `id`, from the end of the ledger, and checks nothing. */
bool census_look_up(struct census *census, const struct home *home, const char *id,
                    struct error *error);
void census_free(struct census *census);
#define autocensus __attribute__((cleanup(census_free)))
