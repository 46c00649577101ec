#include "gateway/config.h"

#include <string.h>

#include "base/buffer.h"

#define MAX_CONFIG (16 * MIB)
#define MIN_PLACEHOLDER 8 /* a shorter placeholder would turn up in traffic by chance */

/* An unknown key is an error, because a key that was ignored might have been meant to narrow a
 * rule. */
#define unpack(object, ...) (json_unpack_ex(object, NULL, JSON_STRICT, __VA_ARGS__) == 0)

static bool malformed(struct error *error, const char *part)
{
    return fail(error, "cannot read %s of the gateway's configuration", part);
}

static bool is_list(const json_t *list)
{
    return !list || json_is_array(list);
}

static bool is_text_list(const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!json_is_string(json_array_get(list, i)))
            return false;
    }
    return is_list(list);
}

static bool load_allow_rule(struct config *config, json_t *entry, struct error *error)
{
    struct allow_rule *allow_rule = &config->allow_rules[config->allow_rule_count++];
    int grants = true;
    if (!unpack(entry, "{s:s, s?o, s?o, s?b}", "rule", &allow_rule->text, "methods",
                &allow_rule->methods, "paths", &allow_rule->paths, "grants", &grants) ||
        !is_text_list(allow_rule->methods) || !is_text_list(allow_rule->paths))
        return malformed(error, "a rule");
    allow_rule->grants = grants;
    return rule_parse(allow_rule->text, &allow_rule->rule, error);
}

static bool load_pin(struct config *config, json_t *entry, struct error *error)
{
    struct pin *pin = &config->pins[config->pin_count++];
    if (!json_is_string(entry))
        return malformed(error, "a pinned name");
    return rule_parse_pin(json_string_value(entry), &pin->name, &pin->address, error);
}

static bool load_secret(struct config *config, json_t *entry, struct error *error)
{
    struct secret *secret = &config->secrets[config->secret_count++];
    struct allow_rule *allow_rule = &config->allow_rules[config->allow_rule_count++];
    struct secret_value *value = must(calloc(1, sizeof *value));
    secret->file = -1;
    secret->value = value;
    if (!unpack(entry, "{s:s, s:s, s:s, s:s, s?o, s?i}", "name", &secret->name, "rule",
                &allow_rule->text, "value", &value->text, "placeholder", &secret->placeholder,
                "headers", &secret->headers, "file", &secret->file) ||
        strlen(secret->placeholder) < MIN_PLACEHOLDER || !is_text_list(secret->headers))
        return malformed(error, "a secret");
    if (!gateway_secret_fits(value->text, strlen(value->text)))
        return fail_as(error, ERROR_USAGE,
                       "cannot put the secret %s in a header: it must have " GATEWAY_SECRET_FORM,
                       secret->name);
    if (!rule_parse_binding(allow_rule->text, &secret->rule, error))
        return false;
    allow_rule->rule = secret->rule;
    allow_rule->grants = true;
    return true;
}

static bool load_decoy(struct config *config, json_t *entry, struct error *error)
{
    if (json_string_length(entry) != TOKEN_SIZE || config->decoys.count == MATCHER_MAX_TOKENS)
        return malformed(error, "a decoy");
    matcher_add(&config->decoys, json_string_value(entry));
    return true;
}

static bool load_list(struct config *config, const json_t *list,
                      bool (*load)(struct config *, json_t *, struct error *), struct error *error)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!load(config, json_array_get(list, i), error))
            return false;
    }
    return is_list(list) || malformed(error, "a list");
}

static bool load_limits(struct config *config, json_t *limits, struct error *error)
{
    json_int_t connections = GATEWAY_DEFAULT_CONNECTIONS, rate = GATEWAY_DEFAULT_RATE,
               bytes_sent = GATEWAY_DEFAULT_BYTES_SENT;
    if ((limits && !unpack(limits, "{s?I, s?I, s?I}", "connections", &connections, "rate", &rate,
                           "bytes_sent", &bytes_sent)) ||
        connections < 0 || rate < 0 || bytes_sent < 0)
        return malformed(error, "the limits");
    config->max_connections = (uint64_t)connections;
    config->max_rate = (uint64_t)rate;
    config->max_bytes_sent = (uint64_t)bytes_sent;
    return true;
}

static bool load_setup(struct config *config, const json_t *rules, struct error *error)
{
    struct config *setup = must(malloc(sizeof *setup));
    *setup = *config;
    setup->allow_rules = must(calloc(json_array_size(rules) + 1, sizeof *setup->allow_rules));
    setup->allow_rule_count = setup->secret_count = 0;
    config->setup = setup;
    return load_list(setup, rules, load_allow_rule, error);
}

bool config_load(struct config *config, int fd, struct error *error)
{
    autobuffer struct buffer text = {0};
    if ((lseek(fd, 0, SEEK_SET) < 0 && errno != ESPIPE) || !buffer_read_file(&text, fd, MAX_CONFIG))
        return fail_errno(error, "cannot read the gateway's configuration");
    *config = (struct config){
        .document = json_loadb(buffer_data(&text), text.size, JSON_REJECT_DUPLICATES, NULL)};

    json_t *allow = NULL, *resolve = NULL, *secrets = NULL, *limits = NULL, *decoys = NULL;
    json_t *setup_allow = NULL;
    const char *proxy = NULL;
    json_int_t uid = 0, gid = 0;
    if (!unpack(config->document, "{s?o, s?o, s?o, s?s, s?s, s?o, s?I, s?I, s?o, s?o, s?s}",
                "allow", &allow, "resolve", &resolve, "secrets", &secrets, "ca", &config->ca,
                "proxy", &proxy, "limits", &limits, "uid", &uid, "gid", &gid, "decoys", &decoys,
                "setup_allow", &setup_allow, "ca_seed", &config->ca_seed))
        return malformed(error, "the top level");
    if (uid < 0 || uid >= UINT32_MAX || gid < 0 || gid >= UINT32_MAX)
        return malformed(error, "the user");
    config->uid = (uid_t)uid;
    config->gid = (gid_t)(gid ? gid : uid);
    config->has_proxy = proxy != NULL;

    size_t most = json_array_size(allow) + json_array_size(secrets);
    config->allow_rules = must(calloc(most + 1, sizeof *config->allow_rules));
    config->pins = must(calloc(json_array_size(resolve) + 1, sizeof *config->pins));
    config->secrets = must(calloc(json_array_size(secrets) + 1, sizeof *config->secrets));
    return load_list(config, allow, load_allow_rule, error) &&
           load_list(config, resolve, load_pin, error) &&
           load_list(config, decoys, load_decoy, error) &&
           load_list(config, secrets, load_secret, error) && load_limits(config, limits, error) &&
           (!proxy || rule_parse_proxy(proxy, &config->proxy, error)) &&
           load_setup(config, setup_allow, error);
}
