#include "gateway/http/secret.h"

#include <string.h>

#include "base/base64.h"

#define BASIC "Basic "
#define MAX_SWAPPED_HEAD (4 * HTTP_MAX_HEAD)
#define MAX_LABEL 32 /* of the words before a key, such as "Bearer " or "Token token=" */
#define LABEL_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz-_ ="

static const char *const credential_headers[] = {
    "authorization",  "proxy-authorization",
    "cookie",         "api-key",
    "apikey",         "x-api-key",
    "x-api-token",    "x-auth-key",
    "x-auth-token",   "x-access-token",
    "x-goog-api-key", "x-amz-security-token",
    "private-token",  "job-token",
    "deploy-token",   "x-vault-token",
    "x-nuget-apikey", "ocp-apim-subscription-key",
};

/* The dummy passwords of services that take their key as the user name of Basic authentication. */
static const char *const dummy_passwords[] = {"", "x", "x-oauth-basic", "api_token"};

static bool is_bound(const struct connection *connection, const struct secret *secret)
{
    return rule_covers(&secret->rule, &connection->target);
}

static bool deny_placeholder(struct connection *connection, const struct secret *secret)
{
    bool own_host = host_covers(&secret->rule.host, &connection->target.host);
    return connection_deny(
        connection, own_host && !connection->guest.tls ? REASON_CLEAR_TEXT : REASON_PLACEHOLDER,
        "the secret %s is only for %s:%u, over TLS", secret->name, secret->rule.host.name,
        secret->rule.ports[0]);
}

static bool check_placeholders(struct connection *connection, const char *data, size_t size)
{
    for (size_t i = 0; i < connection->config->secret_count; i++) {
        const struct secret *secret = &connection->config->secrets[i];
        if (!is_bound(connection, secret) &&
            memmem(data, size, secret->placeholder, strlen(secret->placeholder)))
            return deny_placeholder(connection, secret);
    }
    return true;
}

static bool check_decoys(struct connection *connection, struct match_state *match_state,
                         const char *data, size_t size)
{
    return !matcher_find(&connection->config->decoys, match_state, data, size) ||
           connection_deny(connection, REASON_DECOY, "it holds a planted credential");
}

static bool check_text(struct connection *connection, const struct buffer *text)
{
    return check_placeholders(connection, buffer_data(text), text->size) &&
           check_decoys(connection, &(struct match_state){0}, buffer_data(text), text->size);
}

bool secret_check_host(struct connection *connection)
{
    for (size_t i = 0; i < connection->config->secret_count; i++) {
        const struct secret *secret = &connection->config->secrets[i];
        if (strcasestr(connection->target.host.name, secret->placeholder))
            return deny_placeholder(connection, secret);
    }
    return true;
}

/* Appends the USER:PASSWORD of a header's value, if that is Basic authentication. */
static bool decode_basic(const struct buffer *value, struct buffer *pair)
{
    const char *text = buffer_data(value);
    return value->memory && !strncasecmp(text, BASIC, strlen(BASIC)) &&
           base64_decode(pair, text + strlen(BASIC), value->size - strlen(BASIC)) &&
           strlen(buffer_data(pair)) == pair->size;
}

bool secret_check_head(struct connection *connection, const struct http *request)
{
    for (size_t i = 0; i < request->header_count; i++) {
        const struct header *header = &request->headers[i];
        autobuffer struct buffer pair = {0};
        if (!check_text(connection, &header->name) || !check_text(connection, &header->value) ||
            (decode_basic(&header->value, &pair) && !check_text(connection, &pair)))
            return false;
    }
    return check_text(connection, &request->line);
}

bool secret_check_stream(struct connection *connection, const char *data, size_t size)
{
    if (!check_decoys(connection, &connection->match_state, data, size))
        return false;
    size_t longest = 0;
    for (size_t i = 0; i < connection->config->secret_count; i++)
        longest = MAX(longest, strlen(connection->config->secrets[i].placeholder));
    if (longest == 0 || size == 0)
        return true;

    struct buffer *recent = &connection->recent;
    buffer_append(recent, data, size);
    if (!check_placeholders(connection, buffer_data(recent), recent->size))
        return false;
    buffer_consume(recent, recent->size - MIN(recent->size, longest));
    return true;
}

/* Returns the secret, bound to this host, whose placeholder `text` begins with; or NULL. */
static const struct secret *secret_at(const struct connection *connection, const char *text)
{
    for (size_t i = 0; i < connection->config->secret_count; i++) {
        const struct secret *secret = &connection->config->secrets[i];
        if (!strncmp(text, secret->placeholder, strlen(secret->placeholder)) &&
            is_bound(connection, secret))
            return secret;
    }
    return NULL;
}

static bool is_placeholder(const struct connection *connection, const char *text, size_t size)
{
    const struct secret *secret = secret_at(connection, text);
    return secret && strlen(secret->placeholder) == size;
}

static bool is_own_pair(const struct connection *connection, const char *pair)
{
    size_t user_size = strcspn(pair, ":");
    const char *password = pair + user_size + (pair[user_size] == ':');
    if (is_placeholder(connection, password, strlen(password)))
        return true;
    for (size_t i = 0; i < COUNT(dummy_passwords); i++) {
        if (!strcasecmp(password, dummy_passwords[i]))
            return is_placeholder(connection, pair, user_size);
    }
    return false;
}

/* The credential must be a placeholder and nothing more, apart from a label. If it merely contained
 * one, someone else's key could stand beside it. */
static bool is_own_credential(const struct connection *connection, const struct buffer *value)
{
    autobuffer struct buffer pair = {0};
    if (decode_basic(value, &pair))
        return is_own_pair(connection, buffer_data(&pair));

    const char *text = buffer_data(value);
    size_t label = MIN(strspn(text, LABEL_CHARACTERS), MAX_LABEL), spaces = 0;
    for (size_t i = 0; i <= label && spaces <= 1; spaces += text[i++] == ' ') {
        bool starts_word = i == 0 || text[i - 1] == ' ' || text[i - 1] == '=';
        if (starts_word && is_placeholder(connection, text + i, value->size - i))
            return true;
    }
    return value->size == 0;
}

static bool check_credential(struct connection *connection, const struct header *header)
{
    for (size_t i = 0; i < COUNT(credential_headers); i++) {
        if (header_is(header, credential_headers[i]) &&
            !is_own_credential(connection, &header->value))
            return connection_deny(connection, REASON_FOREIGN_CREDENTIAL,
                                   "its %s header holds something other than the task's secret",
                                   credential_headers[i]);
    }
    return true;
}

/* Appends `text` with each placeholder replaced, and returns whether it had any. Stops once the
 * result is too long to be sent. */
static bool substitute(const struct connection *connection, const char *text, struct buffer *out)
{
    bool any = false;
    while (*text && out->size <= MAX_SWAPPED_HEAD) {
        const struct secret *secret = secret_at(connection, text);
        http_append(out, secret ? secret->value : text, secret ? strlen(secret->value) : 1);
        text += secret ? strlen(secret->placeholder) : 1;
        any |= secret != NULL;
    }
    return any;
}

static void swap_value(const struct connection *connection, struct buffer *value,
                       struct scrubber *scrubber)
{
    autobuffer struct buffer pair = {0}, swapped = {0};
    if (decode_basic(value, &pair) && substitute(connection, buffer_data(&pair), &swapped)) {
        value->size = strlen(BASIC);
        base64_encode(value, buffer_data(&swapped), swapped.size);
        scrub_add(scrubber, buffer_data(value) + strlen(BASIC));
        return;
    }
    buffer_free(&swapped);
    if (substitute(connection, buffer_data(value), &swapped)) {
        buffer_free(value);
        http_append(value, buffer_data(&swapped), swapped.size);
    }
}

bool secret_swap(struct connection *connection, struct http *request, struct scrubber *scrubber)
{
    /* Every reply is scrubbed of every secret, because the server may return a value that an
     * earlier request stored. */
    scrub_free(scrubber);
    for (size_t i = 0; i < connection->config->secret_count; i++)
        scrub_add_secret(scrubber, connection->config->secrets[i].value);

    size_t total = 0;
    for (size_t i = 0; i < request->header_count; i++) {
        struct header *header = &request->headers[i];
        if (!check_credential(connection, header))
            return false;
        swap_value(connection, &header->value, scrubber);
        total += header->value.size;
        if (total > MAX_SWAPPED_HEAD)
            return connection_deny(connection, REASON_LIMIT, "its headers grow too long");
    }
    return true;
}
