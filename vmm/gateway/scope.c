#include "gateway/scope.h"

#include "base/json.h"

bool scope_change(struct scope *scope, const struct config *config, const char *command,
                  size_t size, struct error *error)
{
    json_auto_t *document = json_loadb(command, size, 0, NULL);
    json_t *hosts = NULL;
    int in_setup = false;
    if (json_unpack(document, "{s?b, s?o !}", "setup", &in_setup, "hosts", &hosts) < 0)
        return fail(error, "the broker sent the gateway a malformed command");

    free(scope->hosts);
    *scope = (struct scope){in_setup ? config->setup : config, NULL, json_array_size(hosts)};
    if (hosts)
        scope->hosts = must(calloc(scope->host_count + 1, sizeof *scope->hosts));
    for (size_t i = 0; hosts && i < scope->host_count; i++)
        if (!rule_parse(json_string_value(json_array_get(hosts, i)) ?: "", &scope->hosts[i], error))
            return false;
    return true;
}

static bool keeps_host(const struct scope *scope, const struct host *host)
{
    for (size_t i = 0; i < scope->host_count; i++)
        if (host_covers(&scope->hosts[i].host, host))
            return true;
    return !scope->hosts;
}

static bool keeps_target(const struct scope *scope, const struct rule *target)
{
    for (size_t i = 0; i < scope->host_count; i++)
        if (rule_covers(&scope->hosts[i], target))
            return true;
    return !scope->hosts;
}

/* A secret stays while any port of its host does, as when a sandbox is created with few hosts. */
struct decision scope_decide(const struct scope *scope, const struct rule *target)
{
    struct decision decision = policy_decide(scope->config, target);
    bool kept =
        decision.has_secret ? keeps_host(scope, &target->host) : keeps_target(scope, target);
    return kept ? decision : (struct decision){0};
}

const struct allow_rule *scope_find_host(const struct scope *scope, const struct host *host)
{
    return keeps_host(scope, host) ? policy_find_host(scope->config, host) : NULL;
}
