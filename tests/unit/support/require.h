/* An assertion for code that unit tests and fuzz targets share. */
#pragma once

#include <stdio.h>

#include "base/util.h"

#define require(condition) ((condition) ? (void)0 : require_failed(__FILE__, __LINE__, #condition))

static inline _Noreturn void require_failed(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: this does not hold: %s (errno is %d)\n", file, line, condition, errno);
    abort();
}
