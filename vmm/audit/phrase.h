/* Events in words, for the timeline on a terminal and in a page. The words quote the guest,
 * so whoever shows them must escape them. */
#pragma once

#include "audit/lines.h"

enum tone {
    TONE_PLAIN,
    TONE_ROUTINE, /* the record's own bookkeeping */
    TONE_NOTABLE,
    TONE_GRAVE,
};

struct phrase {
    const char *label; /* a word or two; the type itself, if that is not known */
    enum tone tone;
    struct buffer text;
};

/* Replaces what `phrase` held. It is valid as long as the event is. */
void phrase_event(struct phrase *phrase, const json_t *event);
void phrase_free(struct phrase *phrase);
#define autophrase __attribute__((cleanup(phrase_free)))

/* Appends a pattern, in which:
 *
 *   {a} and {a.b}   are fields of `object`, and {*} is all that are not common to events;
 *   {a:size}        is a number of bytes, {a:words} a command, {a:short} the start of a hash,
 *                   {a:name} a name with spaces for underscores;
 *   [...]           is left out if a field in it is absent, null, false or empty;
 *   {a:flag}        shows nothing but decides that, and {a:none} decides the opposite. */
void phrase_format(struct buffer *out, const char *pattern, const json_t *object);

/* Appends any value, without JSON's punctuation. */
void phrase_value(struct buffer *out, const json_t *value);
