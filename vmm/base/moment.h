/* Points in time, as microseconds since 1970 in UTC. */
#pragma once

#include "base/util.h"

int64_t moment_now(void);

/* "2026-01-31", which may go on with "T12:00", ":00", ".123456" and "Z". */
bool moment_parse(const char *text, int64_t *moment);

/* The same for an event's time; 0 if it is none. */
int64_t moment_of(const char *text);

/* Writes "2026-01-31 12:00:00" into `text`, and returns it. */
#define MOMENT_TEXT_MAX 32
const char *moment_text(char text[MOMENT_TEXT_MAX], int64_t moment);
#define MOMENT_TEXT(moment) moment_text((char[MOMENT_TEXT_MAX]){0}, moment)
