#include "gateway/policy.h"

#include <string.h>

#include "gateway/http/path.h"
#include "proto/hosts/special.h"

static bool is_narrowed(const struct allowance *allowance)
{
    return allowance->methods || allowance->paths;
}

struct verdict policy_judge(const struct config *config, const struct rule *target)
{
    struct verdict verdict = {0};
    for (size_t i = 0; i < config->allowance_count; i++) {
        const struct allowance *allowance = &config->allowances[i];
        if (!rule_covers(&allowance->rule, target))
            continue;
        if (!verdict.allowance && allowance->grants)
            verdict.allowance = allowance;
        verdict.narrowed |= is_narrowed(allowance);
    }
    for (size_t i = 0; i < config->secret_count; i++)
        verdict.bound |= rule_covers(&config->secrets[i].rule, target);
    return verdict;
}

const struct allowance *policy_find_host(const struct config *config, const struct host *host)
{
    for (size_t i = 0; i < config->allowance_count; i++) {
        if (config->allowances[i].grants && host_covers(&config->allowances[i].rule.host, host))
            return &config->allowances[i];
    }
    return NULL;
}

bool policy_permits_address(const struct config *config, const struct host *address, uint16_t port)
{
    struct rule range, target = {*address, {port, port}};
    if (!special_range(address, &range))
        return true;
    for (size_t i = 0; i < config->allowance_count; i++) {
        const struct rule *rule = &config->allowances[i].rule;
        if (config->allowances[i].grants && rule_covers(rule, &target) &&
            host_covers(&range.host, &rule->host))
            return true;
    }
    return false;
}

/* HEAD is GET without the reply's body, and clients such as pip send it unasked. */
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
    for (size_t i = 0; i < config->allowance_count; i++) {
        const struct allowance *allowance = &config->allowances[i];
        if (is_narrowed(allowance) && rule_covers(&allowance->rule, target) &&
            matches_any(allowance->methods, method, is_method) &&
            matches_any(allowance->paths, path, path_is_within))
            return true;
    }
    return false;
}

bool policy_needs_tls(const struct config *config)
{
    for (size_t i = 0; i < config->allowance_count; i++) {
        if (is_narrowed(&config->allowances[i]))
            return true;
    }
    return config->secret_count > 0;
}
