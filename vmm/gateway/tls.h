/* The task's certificate authority, and both ends of a terminated TLS connection.
 * Its keys are made at the start, and never leave this process. */
#pragma once

#include <openssl/ssl.h>
#include <pthread.h>

#include "base/buffer.h"
#include "proto/hosts/rule.h"

struct tls {
    EVP_PKEY *authority_key, *leaf_key;
    X509 *authority;
    SSL_CTX *toward_guest, *toward_server;
    pthread_mutex_t lock;     /* of `host_roots` */
    struct buffer host_roots; /* PEM; slow to parse, so that waits for the first connection */
};

/* Reads files, so it comes before confinement. `extra_roots` is PEM, or NULL. Writes the
 * authority's certificate to `pem`, terminated. */
bool tls_open(struct tls *tls, const char *extra_roots, char *pem, size_t capacity,
              struct error *error);

/* A session that presents itself to the guest as `host`. NULL if OpenSSL fails. */
SSL *tls_accept_as(struct tls *tls, const struct host *host);

/* A session whose handshake fails unless the server proves to be `host`. NULL likewise. */
SSL *tls_connect_to(struct tls *tls, const struct host *host);
