/* Making bytes of unknown origin safe to show. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"

/* Appends `data` with U+FFFD for each byte that is not part of valid UTF-8. Returns
 * whether it was valid. */
bool text_repair(struct buffer *out, const char *data, size_t size);

/* Appends `data` with each byte of a control character, a direction override or invalid
 * UTF-8 written as \xNN, so that a terminal shows it and does not obey it. */
void text_escape(struct buffer *out, const char *data, size_t size);

/* Whether text_escape() would change a character that is valid UTF-8. */
bool text_has_controls(const char *data, size_t size);

/* Writes one line to stderr, after "mvbox: " and through text_escape(). */
void log_line(const char *format, ...) PRINTF(1, 2);

/* Writes "1.5 GiB" and the like into `text`, and returns it. */
#define TEXT_SIZE_MAX 32
const char *text_size(char text[TEXT_SIZE_MAX], uint64_t bytes);
#define SIZE_TEXT(bytes) text_size((char[TEXT_SIZE_MAX]){0}, bytes)

/* Writes 2 * size digits and a terminator. */
void text_hex(char *text, const uint8_t *data, size_t size);

/* A new string of at most `size` bytes of `text`, to be freed. */
char *text_copy(const char *text, size_t size);

/* Drops the byte order mark with which some editors begin a UTF-8 file. */
void text_skip_mark(struct buffer *text);

/* Whether `path` is `top` or lies beneath it, by their text alone. `top` may end in a slash. */
bool text_is_within(const char *path, const char *top);
