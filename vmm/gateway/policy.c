#include "gateway/policy.h"

#include <string.h>

#include "gateway/http/path.h"
#include "proto/hosts/special.h"

static bool is_narrowed(const struct allow_rule *allow_rule)
{
    return allow_rule->methods || allow_rule->paths;
}

struct decision policy_decide(const struct config *config, const struct rule *target)
{
    struct decision decision = {0};
    for (size_t i = 0; i < config->allow_rule_count; i++) {
        const struct allow_rule *allow_rule = &config->allow_rules[i];
        if (!rule_covers(&allow_rule->rule, target))
            continue;
        if (!decision.allow_rule && allow_rule->grants)
            decision.allow_rule = allow_rule;
        decision.narrowed |= is_narrowed(allow_rule);
    }
    for (size_t i = 0; i < config->secret_count; i++)
        decision.has_secret |= rule_covers(&config->secrets[i].rule, target);
    return decision;
}

const struct allow_rule *policy_find_host(const struct config *config, const struct host *host)
{
    for (size_t i = 0; i < config->allow_rule_count; i++) {
        if (config->allow_rules[i].grants && host_covers(&config->allow_rules[i].rule.host, host))
            return &config->allow_rules[i];
    }
    return NULL;
}

bool policy_permits_address(const struct config *config, const struct host *address, uint16_t port)
{
    struct rule range, target = {*address, {port, port}};
    if (!special_range(address, &range))
        return true;
    for (size_t i = 0; i < config->allow_rule_count; i++) {
        const struct rule *rule = &config->allow_rules[i].rule;
        if (config->allow_rules[i].grants && rule_covers(rule, &target) &&
            host_covers(&range.host, &rule->host))
            return true;
    }
    return false;
}

/* A rule for GET permits HEAD, which is GET without the reply's body. */
static bool is_method(const char *text, const char *method)
{
    return !strcasecmp(text, method) || (!strcmp(text, "HEAD") && !strcasecmp(method, "GET"));
}

static bool matches_any(const json_t *list, const char *text,
                        bool (*matches)(const char *text, const char *entry))
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (matches(text, json_string_value(json_array_get(list, i))))
            return true;
    }
    return !list;
}

bool policy_permits_request(const struct config *config, const struct rule *target,
                            const char *method, const char *path)
{
    for (size_t i = 0; i < config->allow_rule_count; i++) {
        const struct allow_rule *allow_rule = &config->allow_rules[i];
        if (is_narrowed(allow_rule) && rule_covers(&allow_rule->rule, target) &&
            matches_any(allow_rule->methods, method, is_method) &&
            matches_any(allow_rule->paths, path, path_is_within))
            return true;
    }
    return false;
}

bool policy_needs_tls(const struct config *config)
{
    for (size_t i = 0; i < config->allow_rule_count; i++) {
        if (is_narrowed(&config->allow_rules[i]))
            return true;
    }
    return config->secret_count > 0;
}
