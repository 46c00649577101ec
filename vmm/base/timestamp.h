/* Points in time, as microseconds since 1970 in UTC. */
#pragma once

#include "base/util.h"

int64_t timestamp_now(void);

/* Parses "2026-01-31", which may go on with "T12:00", ":00", ".123456" and "Z". */
bool timestamp_parse(const char *text, int64_t *timestamp);

/* Parses an event's time, and returns 0 if it is malformed. */
int64_t timestamp_of(const char *text);

/* Sets the date and the time of day, for a timestamp that is not negative. gmtime_r() would first
 * load the host's time zone, which costs a start seven system calls. */
struct tm;
void timestamp_split(int64_t timestamp, struct tm *date);

/* Writes "2026-01-31 12:00:00" into `text`, and returns it. */
#define TIMESTAMP_TEXT_MAX 32
const char *timestamp_text(char text[TIMESTAMP_TEXT_MAX], int64_t timestamp);
#define TIMESTAMP_TEXT(timestamp) timestamp_text((char[TIMESTAMP_TEXT_MAX]){0}, timestamp)
