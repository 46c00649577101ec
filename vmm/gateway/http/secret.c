#include "gateway/http/secret.h"

#include <stdio.h>
#include <string.h>

#include "base/base64.h"
#include "gateway/rotation.h"

#define BASIC "Basic "
#define MAX_SWAPPED_HEAD (4 * HTTP_MAX_HEAD)
#define MAX_REPORTED_PATH 1024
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

/* The entries that bind one secret to a host have one placeholder. */
static bool permits_header(const struct connection *connection, const struct secret *secret,
                           const struct header *header)
{
    bool is_limited = false;
    for (size_t i = 0; i < connection->config->secret_count; i++) {
        const struct secret *entry = &connection->config->secrets[i];
        if (strcmp(entry->placeholder, secret->placeholder) != 0 || !is_bound(connection, entry))
            continue;
        is_limited |= entry->headers != NULL;
        for (size_t j = 0; j < json_array_size(entry->headers); j++)
            if (!strcasecmp(buffer_data(&header->name),
                            json_string_value(json_array_get(entry->headers, j))))
                return true;
    }
    return !is_limited;
}

/* The swapping of one request's placeholders. */
struct swap {
    struct connection *connection;
    const struct header *header;  /* the one that is being swapped */
    bool *used;                   /* for each secret of the configuration */
    const struct secret *refused; /* one that stands in a header where it may not, or NULL */
};

/* Appends `text` with each placeholder replaced, and returns whether it had any. Stops once the
 * result is too long to be sent. */
static bool substitute(struct swap *swap, const char *text, struct buffer *out)
{
    bool any = false;
    while (*text && out->size <= MAX_SWAPPED_HEAD) {
        const struct secret *secret = secret_at(swap->connection, text);
        if (!secret) {
            http_append(out, text++, 1);
            continue;
        }
        const char *value = secret->value->text;
        http_append(out, value, strlen(value));
        text += strlen(secret->placeholder);
        any = swap->used[secret - swap->connection->config->secrets] = true;
        if (!permits_header(swap->connection, secret, swap->header))
            swap->refused = secret;
    }
    return any;
}

static void swap_value(struct swap *swap, struct buffer *value, struct scrubber *scrubber)
{
    autobuffer struct buffer pair = {0}, swapped = {0};
    if (decode_basic(value, &pair) && substitute(swap, buffer_data(&pair), &swapped)) {
        value->size = strlen(BASIC);
        base64_encode(value, buffer_data(&swapped), swapped.size);
        scrub_add(scrubber, buffer_data(value) + strlen(BASIC));
        return;
    }
    buffer_free(&swapped);
    if (substitute(swap, buffer_data(value), &swapped)) {
        buffer_free(value);
        http_append(value, buffer_data(&swapped), swapped.size);
    }
}

static bool swap_headers(struct swap *swap, struct http *request, struct scrubber *scrubber)
{
    size_t total = 0;
    for (size_t i = 0; i < request->header_count; i++) {
        struct header *header = &request->headers[i];
        if (header->name.size == 0) /* it has been dropped */
            continue;
        if (!check_credential(swap->connection, header))
            return false;
        swap->header = header;
        swap_value(swap, &header->value, scrubber);
        if (swap->refused)
            return connection_deny(
                swap->connection, REASON_PLACEHOLDER,
                "the policy does not let the secret %s stand in the header %.60s",
                swap->refused->name, buffer_data(&header->name));
        total += header->value.size;
        if (total > MAX_SWAPPED_HEAD)
            return connection_deny(swap->connection, REASON_LIMIT, "its headers grow too long");
    }
    return true;
}

/* A query often holds private data, so it is left out. */
static bool report_uses(const struct swap *swap, const struct http *request, const char *path)
{
    const struct config *config = swap->connection->config;
    char text[MAX_REPORTED_PATH + 32];
    snprintf(text, sizeof text, "%s %.*s", llhttp_method_name(request->parser.method),
             (int)MIN(strcspn(path, "?"), MAX_REPORTED_PATH), path);
    for (size_t i = 0; i < config->secret_count; i++)
        if (swap->used[i] && !connection_report_secret(swap->connection, GATEWAY_SECRET_USED,
                                                       &config->secrets[i], text))
            return false;
    return true;
}

bool secret_swap(struct connection *connection, struct http *request, const char *path,
                 struct scrubber *scrubber)
{
    const struct config *config = connection->config;
    autofree bool *used = must(calloc(config->secret_count, sizeof *used));
    struct swap swap = {connection, .used = used};
    rotation_refresh(connection);
    scrub_free(scrubber);
    if (!swap_headers(&swap, request, scrubber))
        return false;

    /* Every reply is scrubbed of every secret, and of its older values, because the server may
     * return one that an earlier request stored. This follows the swap, during which another thread
     * may have brought a newer value. */
    for (size_t i = 0; i < config->secret_count; i++) {
        const struct secret_value *value = config->secrets[i].value;
        for (size_t age = 0; value && age < ROTATION_SCRUBBED; age++, value = value->older)
            scrub_add_secret(scrubber, value->text);
    }
    return report_uses(&swap, request, path);
}
