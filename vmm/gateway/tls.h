/* The task's certificate authority (CA), and the sessions on both sides of a connection whose TLS
 * is terminated. The keys are made when the gateway starts, and never leave this process, but
 * for the seed of a pausable sandbox's CA. */
#pragma once

#include <openssl/ssl.h>
#include <pthread.h>

#include "base/buffer.h"
#include "proto/hosts/rule.h"

struct tls {
    EVP_PKEY *ca_key, *leaf_key;
    X509 *ca;
    SSL_CTX *guest_context, *server_context;
    pthread_mutex_t lock;     /* guards `host_roots` */
    struct buffer host_roots; /* PEM, which is slow to parse: the first connection does that */
};

/* Call it before confinement, because it reads the host's root certificates. `extra_roots` is PEM,
 * or NULL. The same `seed` gives the CA the same key, and NULL a random one. Writes the certificate
 * of the task's CA to `pem`, as a string. */
bool tls_open(struct tls *tls, const char *extra_roots, const char *seed, char *pem,
              size_t capacity, struct error *error);

/* Returns a session that presents itself to the guest as `host`, or NULL if OpenSSL fails. */
SSL *tls_accept_as(struct tls *tls, const struct host *host);

/* Returns a session whose handshake fails unless the server proves to be `host`, or NULL if OpenSSL
 * fails. */
SSL *tls_connect_to(struct tls *tls, const struct host *host);
