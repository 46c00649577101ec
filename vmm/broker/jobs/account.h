/* A lasting sandbox's findings, shared out among its jobs, and the size of its record. */
#pragma once

#include "broker/jobs/keeper.h"

void account_open(struct keeper *keeper);

/* Judges all that has been heard. Each finding since the last time goes to every job that is
 * running, since any of them may be its cause. */
void account_settle(struct keeper *keeper);

/* Hands the findings of the whole sandbox back to the judge, for the task's result. */
void account_close(struct keeper *keeper);

/* The detail of the first finding of high severity, or "". */
const char *account_find_violation(const struct keeper *keeper);

/* Tells the front end if the record has grown by much. */
void account_report(struct keeper *keeper);

/* The size of the record, once it is closed. */
uint64_t account_measure_sealed(const struct keeper *keeper);
