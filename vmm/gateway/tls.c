#include "gateway/tls.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/sha.h>
#include <openssl/x509v3.h>
#include <string.h>

#define DAY (24L * 60 * 60)
#define LIFETIME (365 * DAY)
#define MAX_ROOTS (16 * MIB)

static const unsigned char protocols[] = "\x08http/1.1";

static const char *const root_bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt", /* Debian, Arch, Alpine */
    "/etc/pki/tls/certs/ca-bundle.crt",   /* Fedora */
    "/etc/ssl/ca-bundle.pem",             /* SUSE */
};

/* Strict verifiers, such as that of Python 3.13, require all of these extensions. */
struct extension {
    int id;
    const char *for_ca, *for_leaf;
};
static const struct extension extensions[] = {
    {NID_basic_constraints, "critical,CA:TRUE,pathlen:0", "critical,CA:FALSE"},
    {NID_key_usage, "critical,keyCertSign,cRLSign", "critical,digitalSignature"},
    {NID_ext_key_usage, NULL, "serverAuth"},
    {NID_subject_key_identifier, "hash", "hash"},
    {NID_authority_key_identifier, NULL, "keyid:always"},
};

static bool add_extension(X509 *certificate, X509 *issuer, int id, const char *value)
{
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, id, value);
    bool added = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    return added;
}

static bool set_subject(X509 *certificate, const char *common_name)
{
    X509_NAME *name = must(X509_NAME_new());
    bool set = X509_NAME_add_entry_by_NID(name, NID_commonName, MBSTRING_ASC,
                                          (const unsigned char *)common_name, -1, -1, 0) &&
               X509_set_subject_name(certificate, name);
    X509_NAME_free(name);
    return set;
}

/* The certificate dates from yesterday, in case the guest's clock is behind. */
static bool fill_certificate(X509 *certificate, X509 *issuer, const char *subject, EVP_PKEY *key)
{
    uint64_t serial;
    if (RAND_bytes((unsigned char *)&serial, sizeof serial) != 1 ||
        !X509_set_version(certificate, X509_VERSION_3) ||
        !ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) ||
        !X509_gmtime_adj(X509_getm_notBefore(certificate), -DAY) ||
        !X509_gmtime_adj(X509_getm_notAfter(certificate), LIFETIME) ||
        !set_subject(certificate, subject) ||
        !X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) ||
        !X509_set_pubkey(certificate, key))
        return false;
    for (size_t i = 0; i < COUNT(extensions); i++) {
        const struct extension *extension = &extensions[i];
        const char *value = certificate == issuer ? extension->for_ca : extension->for_leaf;
        if (value && !add_extension(certificate, issuer, extension->id, value))
            return false;
    }
    return true;
}

/* The digest of the seed is the private key, in an ECPrivateKey of P-256 (RFC 5915). */
static EVP_PKEY *derive_key(const char *seed)
{
    struct {
        unsigned char head[7], key[SHA256_DIGEST_LENGTH], curve[12];
    } der = {{0x30, 0x31, 0x02, 0x01, 0x01, 0x04, SHA256_DIGEST_LENGTH},
             .curve = {0xa0, 0x0a, 0x06, 0x08, 0x2a, 0x86, 0x48, 0xce, 0x3d, 0x03, 0x01, 0x07}};
    if (!SHA256((const unsigned char *)seed, strlen(seed), der.key))
        return NULL;
    der.key[0] &= 0x7f; /* which keeps it below the curve's order */
    const unsigned char *start = (const unsigned char *)&der;
    return d2i_PrivateKey(EVP_PKEY_EC, NULL, &start, sizeof der);
}

static bool make_ca(struct tls *tls, const char *seed, char *pem, size_t capacity)
{
    tls->ca_key = seed ? derive_key(seed) : EVP_EC_gen("P-256");
    tls->leaf_key = EVP_EC_gen("P-256");
    tls->ca = must(X509_new());
    BIO *text = must(BIO_new(BIO_s_mem()));
    memset(pem, 0, capacity);
    bool made = tls->ca_key && tls->leaf_key &&
                fill_certificate(tls->ca, tls->ca, "mvbox task CA", tls->ca_key) &&
                X509_sign(tls->ca, tls->ca_key, EVP_sha256()) &&
                PEM_write_bio_X509(text, tls->ca) && BIO_read(text, pem, (int)capacity - 1) > 0 &&
                BIO_eof(text);
    BIO_free(text);
    return made;
}

static int choose_protocol(SSL *session, const unsigned char **chosen, unsigned char *size,
                           const unsigned char *offered, unsigned offered_size, void *unused)
{
    (void)session, (void)unused;
    int result = SSL_select_next_proto((unsigned char **)chosen, size, protocols,
                                       sizeof protocols - 1, offered, offered_size);
    return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

/* Resumption is off, so every connection verifies its server afresh. */
static SSL_CTX *make_context(const SSL_METHOD *method)
{
    SSL_CTX *context = must(SSL_CTX_new(method));
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_security_level(context, 2);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    return context;
}

/* Returns whether there was any certificate to trust. */
static bool add_roots(struct tls *tls, const char *pem, size_t size)
{
    BIO *text = must(BIO_new_mem_buf(pem, (int)size));
    bool any = false;
    for (X509 *root; (root = PEM_read_bio_X509_AUX(text, NULL, NULL, "")); X509_free(root))
        any |= X509_STORE_add_cert(SSL_CTX_get_cert_store(tls->server_context), root) == 1;
    BIO_free(text);
    ERR_clear_error();
    return any;
}

static bool read_host_roots(struct tls *tls, struct error *error)
{
    for (size_t i = 0; i < COUNT(root_bundles); i++) {
        autoclose int fd = open(root_bundles[i], O_RDONLY | O_CLOEXEC);
        if (fd >= 0)
            return buffer_read_file(&tls->host_roots, fd, MAX_ROOTS) ||
                   fail_errno(error, "cannot read %s", root_bundles[i]);
    }
    return true;
}

bool tls_open(struct tls *tls, const char *extra_roots, const char *seed, char *pem,
              size_t capacity, struct error *error)
{
    *tls = (struct tls){.lock = PTHREAD_MUTEX_INITIALIZER};
    /* The host's openssl.cnf could name modules, which cannot be loaded once confined. */
    if (!OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL) ||
        !make_ca(tls, seed, pem, capacity))
        return fail(error, "cannot make the task's CA: OpenSSL error %lx", ERR_get_error());

    tls->guest_context = make_context(TLS_server_method());
    SSL_CTX_set_alpn_select_cb(tls->guest_context, choose_protocol, NULL);
    tls->server_context = make_context(TLS_client_method());
    SSL_CTX_set_verify(tls->server_context, SSL_VERIFY_PEER, NULL);
    /* A certificate from --ca-file is trusted even if it is an intermediate, and not a root. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(tls->server_context), X509_V_FLAG_PARTIAL_CHAIN);
    if (extra_roots && *extra_roots && !add_roots(tls, extra_roots, strlen(extra_roots)))
        return fail_as(error, ERROR_INPUT, "cannot use --ca-file: it holds no PEM certificate");
    return read_host_roots(tls, error);
}

SSL *tls_accept_as(struct tls *tls, const struct host *host)
{
    /* A comma would add a second name to this extension, but a canonical host never has one. */
    char alt_name[GATEWAY_HOST_SIZE + 8];
    snprintf(alt_name, sizeof alt_name, "%s:%s", host->kind == HOST_NETWORK ? "IP" : "DNS",
             host->name);

    X509 *leaf = must(X509_new());
    SSL *session = must(SSL_new(tls->guest_context));
    bool made = fill_certificate(leaf, tls->ca, "mvbox gateway", tls->leaf_key) &&
                add_extension(leaf, tls->ca, NID_subject_alt_name, alt_name) &&
                X509_sign(leaf, tls->ca_key, EVP_sha256()) &&
                SSL_use_cert_and_key(session, leaf, tls->leaf_key, NULL, 1);
    X509_free(leaf);
    if (!made) {
        SSL_free(session);
        return NULL;
    }
    SSL_set_accept_state(session);
    return session;
}

static bool expect_host(SSL *session, const struct host *host)
{
    X509_VERIFY_PARAM *checks = SSL_get0_param(session);
    if (host->kind == HOST_NETWORK)
        return X509_VERIFY_PARAM_set1_ip_asc(checks, host->name);
    X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return X509_VERIFY_PARAM_set1_host(checks, host->name, 0) &&
           SSL_set_tlsext_host_name(session, host->name);
}

SSL *tls_connect_to(struct tls *tls, const struct host *host)
{
    pthread_mutex_lock(&tls->lock);
    if (tls->host_roots.size > 0)
        add_roots(tls, buffer_data(&tls->host_roots), tls->host_roots.size);
    buffer_free(&tls->host_roots);
    pthread_mutex_unlock(&tls->lock);

    SSL *session = must(SSL_new(tls->server_context));
    if (!expect_host(session, host) ||
        SSL_set_alpn_protos(session, protocols, sizeof protocols - 1)) {
        SSL_free(session);
        return NULL;
    }
    SSL_set_connect_state(session);
    return session;
}
