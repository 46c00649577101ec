/* Describes events in words, for the timeline and the report. The text quotes the guest, so the
 * caller must escape it. */
#pragma once

#include "audit/lines.h"

enum tone {
    TONE_PLAIN,
    TONE_ROUTINE, /* the record's own bookkeeping */
    TONE_NOTABLE,
    TONE_GRAVE,
};

/* A pattern for the cell or the job in which a finding was made. */
#define FINDING_PLACE "[, in {cell}][, in job {jobs}{cell:none}][ of its parent {inherited_from}]"

struct event_text {
    const char *label; /* a word or two; the type itself, if that is not known */
    enum tone tone;
    struct buffer text;
};

/* Replaces what `formatted` held. The result is valid as long as the event is. */
void event_format(struct event_text *formatted, const json_t *event);
void event_text_free(struct event_text *formatted);
#define autotext __attribute__((cleanup(event_text_free)))

/* Appends a pattern, in which:
 *
 *   {a} and {a.b}   are fields of `object`, and {*} is all that are not common to events;
 *   {a:size}        is a number of bytes, {a:words} a command, {a:short} the start of a hash,
 *                   {a:name} a name with spaces for underscores;
 *   [...]           is left out if a field in it is absent, null, false or empty;
 *   {a:flag}        shows nothing but decides that, and {a:none} decides the opposite. */
void format_pattern(struct buffer *out, const char *pattern, const json_t *object);

/* Appends what the fields of an "origin" event say, without the excerpt. */
void format_origin(struct buffer *out, const json_t *origin);

/* Appends any value, without JSON's punctuation. */
void format_value(struct buffer *out, const json_t *value);
