#include "gateway/policy.h"

#include <string.h>

#include "gateway/path.h"

struct range {
    const char *network, *reason;
};

static const struct range special_ipv4[] = {
    {"0.0.0.0/8", "this host"},
    {"10.0.0.0/8", "private"},
    {"100.64.0.0/10", "carrier-grade NAT, and Alibaba's metadata"},
    {"127.0.0.0/8", "loopback"},
    {"168.63.129.16/32", "Azure's host agent"},
    {"169.254.0.0/16", "link-local, and most clouds' metadata"},
    {"172.16.0.0/12", "private"},
    {"192.0.0.0/24", "protocol assignments, and Oracle's metadata"},
    {"192.88.99.0/24", "6to4 relays"},
    {"192.168.0.0/16", "private"},
    {"198.18.0.0/15", "benchmarks, and used as private"},
    {"224.0.0.0/3", "multicast, reserved and broadcast"},
};

static const struct range special_ipv6[] = {
    {"::/3", "loopback, NAT64 and the other forms that embed IPv4"},
    {"2001::/23", "protocol assignments, among them Teredo"},
    {"2002::/16", "6to4"},
    {"4000::/2", "reserved"},
    {"8000::/1", "unique local, link-local and multicast"},
};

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
        if (!verdict.allowance)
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
        if (host_covers(&config->allowances[i].rule.host, host))
            return &config->allowances[i];
    }
    return NULL;
}

static bool find_special_range(const struct host *address, struct rule *range)
{
    bool ipv4 = host_is_ipv4(address);
    const struct range *ranges = ipv4 ? special_ipv4 : special_ipv6;
    size_t count = ipv4 ? COUNT(special_ipv4) : COUNT(special_ipv6);
    for (size_t i = 0; i < count; i++) {
        struct error error;
        if (!rule_parse(ranges[i].network, range, &error))
            abort();
        if (host_covers(&range->host, address))
            return true;
    }
    return false;
}

bool policy_permits_address(const struct config *config, const struct host *address, uint16_t port)
{
    struct rule range, target = {*address, {port, port}};
    if (!find_special_range(address, &range))
        return true;
    for (size_t i = 0; i < config->allowance_count; i++) {
        const struct rule *rule = &config->allowances[i].rule;
        if (rule_covers(rule, &target) && host_covers(&range.host, &rule->host))
            return true;
    }
    return false;
}

static bool is_method(const char *text, const char *method)
{
    return !strcasecmp(text, method);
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
