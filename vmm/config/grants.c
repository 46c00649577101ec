#include "config/grants.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <unistr.h>

#include "base/confine/spawn.h"
#include "base/text.h"
#include "config/publish.h"
#include "config/secret_file.h"
#include "proto/frame.h"
#include "proto/hosts/rule.h"

#define MAX_CA_FILE MIB
#define TOKEN_BYTES 16
#define MAX_INHERITED 16 /* generations of placeholders */
#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
#define BEGIN "-----BEGIN CERTIFICATE-----"
#define END "-----END CERTIFICATE-----"

const struct grants no_grants;

/* Python, requests, pip, curl, git and Node each have a variable of their own. */
static const char *const trust_variables[] = {
    "SSL_CERT_FILE=" TRUST_PATH,  "REQUESTS_CA_BUNDLE=" TRUST_PATH,
    "PIP_CERT=" TRUST_PATH,       "CURL_CA_BUNDLE=" TRUST_PATH,
    "GIT_SSL_CAINFO=" TRUST_PATH, "NODE_EXTRA_CA_CERTS=" TRUST_PATH,
};

static void add(json_t **list, json_t *value)
{
    *list = *list ? *list : must(json_array());
    json_push(*list, value);
}

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static bool add_rule(json_t **rules, const char *text, struct error *error)
{
    struct rule rule;
    if (!rule_parse(text, &rule, error))
        return false;
    add(rules, json_pack("{s:o}", "rule", json_text(text)));
    return true;
}

bool grants_allow(struct grants *grants, const char *text, struct error *error)
{
    return add_rule(&grants->allow, text, error);
}

bool grants_setup_allow(struct grants *grants, const char *text, struct error *error)
{
    return add_rule(&grants->setup_allow, text, error);
}

void grants_narrow(struct grants *grants, const char *rule, json_t *methods, json_t *paths)
{
    add(&grants->allow, json_pack("{s:s, s:b, s:o*, s:o*}", "rule", rule, "grants", false,
                                  "methods", methods, "paths", paths));
    grants->inspects = true;
}

bool grants_resolve(struct grants *grants, const char *text, struct error *error)
{
    struct host name, address;
    if (!rule_parse_pin(text, &name, &address, error))
        return false;
    add(&grants->resolve, json_text(text));
    return true;
}

bool grants_publish(struct grants *grants, const char *text, struct error *error)
{
    add(&grants->publish, json_text(text));
    return publication_parse(text, &(struct publication){0}, error) &&
           (json_array_size(grants->publish) <= MAX_PUBLICATIONS ||
            misused(error, "--publish may be given %d times at most", MAX_PUBLICATIONS));
}

bool grants_proxy(struct grants *grants, const char *text, struct error *error)
{
    struct rule rule;
    grants->proxy = text;
    return rule_parse_proxy(text, &rule, error);
}

/* Only the certificates are taken, because the guest gets them and the file may hold a private
 * key. */
bool grants_ca_file(struct grants *grants, const char *path, struct error *error)
{
    autoclose int fd = open(path, O_RDONLY | O_CLOEXEC);
    autobuffer struct buffer text = {0};
    if (fd < 0 || !buffer_read_file(&text, fd, MAX_CA_FILE))
        return fail_errno_as(error, ERROR_INPUT, "cannot read the --ca-file '%s'", path);
    buffer_append(&text, "", 1);
    size_t before = grants->ca.size;
    for (const char *at = buffer_data(&text); (at = strstr(at, BEGIN));) {
        const char *body = at + strlen(BEGIN), *end = body + strspn(body, LETTERS "+/= \t\r\n");
        if (strncmp(end, END, strlen(END)) != 0)
            return fail_as(error, ERROR_INPUT, "the --ca-file '%s' has a damaged certificate",
                           path);
        buffer_append(&grants->ca, at, (size_t)(end - at));
        buffer_append(&grants->ca, END "\n", strlen(END) + 1);
        at = end;
    }
    add(&grants->ca_files, json_text(path));
    return grants->ca.size > before ||
           fail_as(error, ERROR_INPUT,
                   "the --ca-file '%s' holds no certificate in PEM form: 'openssl x509 -inform "
                   "der' converts one",
                   path);
}

static json_t *make_token(const char *prefix)
{
    uint8_t bytes[TOKEN_BYTES];
    char digits[2 * sizeof bytes + 1];
    if (getrandom(bytes, sizeof bytes, 0) != sizeof bytes)
        abort();
    text_hex(digits, bytes, sizeof bytes);
    return must(json_sprintf("%s%s", prefix, digits));
}

void grants_seed_ca(struct grants *grants)
{
    grants->ca_seed = make_token("");
}

/* One secret may be bound to several hosts, and has one placeholder. */
static json_t *placeholder_for(const struct grants *grants, const char *name)
{
    size_t index;
    json_t *secret;
    json_array_foreach (grants->secrets, index, secret)
        if (strcmp(text_at(secret, "name"), name) == 0)
            return json_incref(json_object_get(secret, "placeholder"));
    return make_token("mvbox-");
}

bool grants_secret(struct grants *grants, const char *text, struct error *error)
{
    /* The user may have typed the secret's value in place of its name, so the error does not quote
     * it. */
    size_t size = strspn(text, LETTERS);
    if (size == 0 || text[size] != '@')
        return misused(error, "--secret needs NAME@HOST[:PORT], where NAME is a variable in "
                              "mvbox's environment; a value does not belong on a command line");
    autofree char *name = must(strndup(text, size));
    const char *host = text + size + 1;
    struct rule rule;
    if (!rule_parse_binding(host, &rule, error))
        return false;
    add(&grants->secrets, json_pack("{s:s, s:o, s:o}", "name", name, "rule", json_text(host),
                                    "placeholder", placeholder_for(grants, name)));
    grants->inspects = true;
    return true;
}

/* No error quotes what follows the name, which may be the secret's value. */
bool grants_secret_file(struct grants *grants, const char *text, struct error *error)
{
    size_t size = strspn(text, LETTERS);
    json_t *path =
        size > 0 && text[size] == '=' && text[size + 1] ? json_string(text + size + 1) : NULL;
    if (!path)
        return misused(
            error,
            "--secret-file needs NAME=FILE, with the NAME of a --secret and a path in UTF-8");
    autofree char *name = text_copy(text, size);
    grants->secret_files = grants->secret_files ?: must(json_object());
    json_put(grants->secret_files, name, path);
    return true;
}

void grants_limit_headers(struct grants *grants, const char *secret, json_t *headers)
{
    grants->secret_headers = grants->secret_headers ?: must(json_object());
    if (!json_object_get(grants->secret_headers, secret))
        json_put(grants->secret_headers, secret, json_array());
    json_array_extend(json_object_get(grants->secret_headers, secret), headers);
}

const char *grants_find_secret_file(const struct grants *grants, const char *name)
{
    return text_at(grants->secret_files, name);
}

bool grants_check_secret(const struct grants *grants, const char *text, struct error *error)
{
    autofree char *name = text_copy(text, strcspn(text, "@"));
    const char *path = grants_find_secret_file(grants, name), *value = getenv(name);
    if (path) {
        autowipe struct secret_text discarded;
        return secret_file_read(name, path, &discarded, error);
    }
    if (!value || !*value)
        return misused(error, "--secret takes its value from the variable %s: export that", name);
    return !u8_check((const uint8_t *)value, strlen(value)) ||
           misused(error, "the secret %s is not UTF-8 text: encode it", name);
}

bool grants_check_secret_files(const struct grants *grants, struct error *error)
{
    const char *name;
    json_t *unused;
    json_object_foreach (grants->secret_files, name, unused) {
        size_t i = 0, count = json_array_size(grants->secrets);
        while (i < count && !field_is(json_array_get(grants->secrets, i), "name", name))
            i++;
        if (i == count)
            return misused(error,
                           "--secret-file names %s, which is no secret: add --secret %s@HOST", name,
                           name);
    }
    return true;
}

bool grants_tool(struct grants *grants, const char *text, struct error *error)
{
    size_t size = strspn(text, LETTERS "-.");
    if (size == 0 || size > CALL_MAX_NAME || *text == '-' || text[size] != '=')
        return misused(error,
                       "--tool is '%s': give NAME=PROGRAM, with letters, digits, _, - and . in "
                       "the name",
                       text);
    autofree char *name = must(strndup(text, size));
    char path[PATH_MAX];
    json_t *program = spawn_find(text + size + 1, path) ? json_string(path) : NULL;
    if (!program)
        return misused(error,
                       "--tool %s is '%s', which cannot be run: give the path of an executable "
                       "file, without arguments",
                       name, text + size + 1);
    grants->tools = grants->tools ? grants->tools : must(json_object());
    json_put(grants->tools, name, program);
    return true;
}

json_t *grants_list_placeholders(const struct grants *grants)
{
    json_t *list = must(json_object()), *secret;
    size_t index;
    json_array_foreach (grants->secrets, index, secret) {
        json_t *earlier = json_object_get(secret, "inherited");
        json_t *all = must(json_pack("[O]", json_object_get(secret, "placeholder")));
        json_array_extend(all, earlier);
        json_put(list, text_at(secret, "name"), all);
    }
    return list;
}

void grants_inherit_placeholders(struct grants *grants, const json_t *saved, bool forks)
{
    json_t *secret;
    size_t index;
    json_array_foreach (grants->secrets, index, secret) {
        json_t *all = json_copy(json_object_get(saved, text_at(secret, "name")));
        if (!all)
            continue;
        if (!forks) {
            json_object_set(secret, "placeholder", json_array_get(all, 0));
            json_array_remove(all, 0);
        }
        json_array_remove(all, MAX_INHERITED);
        json_put(secret, "inherited", all);
    }
}

bool grants_open_network(const struct grants *grants)
{
    return grants->allow || grants->secrets;
}

bool grants_need_gateway(const struct grants *grants)
{
    return grants_open_network(grants) || grants->setup_allow;
}

bool grants_need_trust(const struct grants *grants)
{
    return grants_need_gateway(grants) && (grants->inspects || grants->ca.size > 0);
}

void grants_add_trust_variables(const struct grants *grants, struct buffer *variables)
{
    if (grants_need_trust(grants))
        buffer_append(variables, trust_variables, sizeof trust_variables);
}

void grants_add_variables(const struct grants *grants, struct buffer *variables)
{
    grants_add_trust_variables(grants, variables);
    size_t index;
    json_t *secret;
    json_array_foreach (grants->secrets, index, secret) {
        char *variable;
        if (asprintf(&variable, "%s=%s", text_at(secret, "name"), text_at(secret, "placeholder")) <
            0)
            abort();
        buffer_append(variables, &variable, sizeof variable);
    }
}

/* To the gateway, an inherited placeholder is one more secret with the same value. */
static json_t *list_secrets(const struct grants *grants)
{
    json_t *list = NULL, *secret, *placeholder;
    size_t index, generation;
    json_array_foreach (grants->secrets, index, secret) {
        json_t *own = must(json_copy(secret));
        json_object_del(own, "inherited");
        if (grants_find_secret_file(grants, text_at(secret, "name")))
            json_put(own, "file", json_integer((json_int_t)index));
        add(&list, own);
        json_array_foreach (json_object_get(secret, "inherited"), generation, placeholder) {
            json_t *copy = must(json_copy(own));
            json_object_set(copy, "placeholder", placeholder);
            add(&list, copy);
        }
    }
    return list;
}

/* The secret as --secret takes it. */
static json_t *describe_secret(const json_t *secret)
{
    return must(json_sprintf("%s@%s", text_at(secret, "name"), text_at(secret, "rule")));
}

/* Adds what the gateway needs to know of a secret beyond its name and its host. */
static bool complete_secret(const struct grants *grants, json_t *secret, struct error *error)
{
    const char *name = text_at(secret, "name"), *path = grants_find_secret_file(grants, name);
    json_auto_t *given = describe_secret(secret);
    autowipe struct secret_text text;
    if (path && !secret_file_read(name, path, &text, error))
        return false;
    json_put(secret, "value", json_string(path ? text.value : getenv(name)));
    json_t *headers = json_object_get(grants->secret_headers, json_string_value(given));
    if (headers)
        json_put(secret, "headers", json_incref(headers));
    return true;
}

bool grants_write_configuration(const struct grants *grants, json_t *more, int fd,
                                struct error *error)
{
    json_t *ca = grants->ca.size ? json_bytes(buffer_data(&grants->ca), grants->ca.size) : NULL;
    json_t *secrets = list_secrets(grants), *secret;
    json_auto_t *configuration = must(json_pack(
        "{s:O*, s:O*, s:O*, s:o*, s:o*, s:s*, s:{s:I, s:I, s:I}}", "allow", grants->allow,
        "setup_allow", grants->setup_allow, "resolve", grants->resolve, "secrets", secrets, "ca",
        ca, "proxy", grants->proxy, "limits", "connections", (json_int_t)grants->max_connections,
        "rate", (json_int_t)grants->max_rate, "bytes_sent",
        json_count(grants->max_bytes_sent - MIN(grants->bytes_sent, grants->max_bytes_sent))));
    json_object_set(configuration, "ca_seed", grants->ca_seed);
    json_object_update(configuration, more);
    size_t index;
    bool written = true;
    json_array_foreach (secrets, index, secret)
        written = written && complete_secret(grants, secret, error);
    /* json_dumpfd() makes no further copy of a value. */
    written = written && (json_dumpfd(configuration, fd, JSON_COMPACT) == 0 ||
                          fail_errno(error, "cannot prepare to start the gateway"));
    json_array_foreach (secrets, index, secret)
        explicit_bzero((char *)field_text(secret, "value"), strlen(field_text(secret, "value")));
    return written;
}

void grants_wipe_secrets(const struct grants *grants)
{
    size_t index;
    json_t *secret;
    json_array_foreach (grants->secrets, index, secret) {
        char *value = getenv(text_at(secret, "name"));
        if (value)
            explicit_bzero(value, strlen(value));
    }
}

void grants_describe(const struct grants *grants, json_t *policy)
{
    json_t *secrets = NULL, *secret;
    size_t index;
    json_array_foreach (grants->secrets, index, secret)
        add(&secrets, describe_secret(secret));
    json_t *own =
        json_pack("{s:O*, s:O*, s:O*, s:O*, s:o*, s:s*, s:O*, s:I}", "allow", grants->allow,
                  "setup_allow", grants->setup_allow, "resolve", grants->resolve, "ca_file",
                  grants->ca_files, "secret", secrets, "proxy", grants->proxy, "tool",
                  grants->tools, "max_sent_bytes", json_count(grants->max_bytes_sent));
    if (grants->publish)
        json_put(policy, "publish", json_incref(grants->publish));
    json_t *of_secrets = json_pack("{s:O*, s:O*}", "secret_file", grants->secret_files,
                                   "secret_headers", grants->secret_headers);
    if (json_object_update_new(policy, must(own)) < 0 ||
        json_object_update_new(policy, must(of_secrets)) < 0)
        abort();
}
