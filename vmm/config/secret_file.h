/* Reads the file of a --secret-file. */
#pragma once

#include "base/error.h"
#include "proto/gateway.h"

/* It has room for what is dropped from a file, and for one byte too many. */
struct secret_text {
    char value[GATEWAY_MAX_SECRET + 8];
};

void secret_text_wipe(struct secret_text *text);
#define autowipe __attribute__((cleanup(secret_text_wipe)))

/* The value is the file's text, without a byte order mark and a last line break. No other copy of
 * it is made, and no error quotes it. */
bool secret_file_read(const char *name, const char *path, struct secret_text *text,
                      struct error *error);
