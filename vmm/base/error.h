/* The one way to fail: return false, and fill in an error that says what was being done,
 * to what, and what to do about it. */
#pragma once

#include "base/util.h"

/* The exit status after bad usage, or a failure of mvbox or its host. */
#define EXIT_ERROR 125

enum error_code {
    ERROR_HOST,      /* mvbox or its host failed */
    ERROR_USAGE,     /* the command line is wrong */
    ERROR_INPUT,     /* a file that the user named cannot be used */
    ERROR_OUTPUT,    /* results cannot be delivered */
    ERROR_IMAGE,     /* the image or the kernel cannot be used */
    ERROR_NO_KVM,    /* the chosen accelerator is not available */
    ERROR_STRICT,    /* --strict, and a layer of protection is missing */
    ERROR_BUSY,      /* the host is short of memory, processes, descriptors or time */
    ERROR_GUEST,     /* the guest died or broke a rule */
    ERROR_SNAPSHOT,  /* the snapshot must be rebuilt */
    ERROR_CANCELLED, /* by a signal, or by "mvbox kill" */
    ERROR_STOPPED,   /* at a violation */
    ERROR_SETUP,     /* the command of --setup failed */
    ERROR_CODES,
};

struct error {
    enum error_code code;
    char message[400];
};

void error_set(struct error *error, enum error_code code, int number, const char *format, ...)
    PRINTF(4, 5);

static inline bool error_false(void)
{
    return false;
}

/* Each of these fills in the error, and evaluates to false. The _errno forms append the reason that
 * errno gives. */
#define fail_as(error, code, ...) (error_set(error, code, 0, __VA_ARGS__), error_false())
#define fail_errno_as(error, code, ...) (error_set(error, code, errno, __VA_ARGS__), error_false())
#define fail(error, ...) fail_as(error, ERROR_HOST, __VA_ARGS__)
#define misused(error, ...) fail_as(error, ERROR_USAGE, __VA_ARGS__)
#define fail_errno(error, ...) fail_errno_as(error, ERROR_HOST, __VA_ARGS__)

/* The code's stable name in the result object. */
const char *error_name(enum error_code code);
