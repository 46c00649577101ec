/* Finds the server name (SNI) in the ClientHello with which a guest begins a TLS connection. */
#pragma once

#include "proto/hosts/rule.h"

#define HELLO_RECORD_TYPE 22 /* the first byte of every TLS connection */
#define HELLO_MAX_SIZE (128 * KIB)

enum hello_result {
    HELLO_INCOMPLETE, /* more bytes are needed; never returned for HELLO_MAX_SIZE bytes */
    HELLO_MALFORMED,  /* also if it is ambiguous, as with two names */
    HELLO_NAMELESS,
    HELLO_NAMED, /* `name` is filled in */
};

/* The ClientHello may be spread over any number of records. More bytes never change a result
 * other than HELLO_INCOMPLETE. */
enum hello_result client_hello_parse(const void *data, size_t size, struct host *name);
