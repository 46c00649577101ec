#include "broker/network/narrowing.h"

#include "broker/sandbox.h"
#include "proto/hosts/rule.h"

#define MAX_RULE (GATEWAY_HOST_SIZE + 16)

bool narrowing_is_in_setup(const struct sandbox *sandbox)
{
    return sandbox->config->setup && !sandbox->narrowing.setup_is_over;
}

json_t *narrowing_command(const struct sandbox *sandbox)
{
    if (narrowing_is_in_setup(sandbox))
        return must(json_pack("{s:b}", "setup", true));
    json_t *hosts = sandbox->narrowing.hosts;
    return hosts ? must(json_pack("{s:O}", "hosts", hosts)) : NULL;
}

static bool enforce(struct sandbox *sandbox, struct error *error)
{
    json_auto_t *command = narrowing_command(sandbox) ?: must(json_object());
    if (egress_command(&sandbox->egress, command))
        return true;
    error_set(error, ERROR_HOST, 0, "the gateway did not confirm that it has closed the hosts");
    sandbox_fail(sandbox, error);
    return false;
}

bool narrowing_end_setup(struct sandbox *sandbox, struct error *error)
{
    sandbox->narrowing.setup_is_over = true;
    return enforce(sandbox, error);
}

/* An entry is a rule's text, or an object as in struct grants. With `any_port`, only the hosts are
 * compared. */
static bool any_covers(const json_t *entries, const struct rule *target, bool any_port)
{
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        struct rule rule;
        struct error unused;
        if (!json_is_false(json_object_get(entry, "grants")) &&
            rule_parse(json_string_value(entry) ?: field_text(entry, "rule"), &rule, &unused) &&
            (any_port ? host_covers(&rule.host, &target->host) : rule_covers(&rule, target)))
            return true;
    }
    return false;
}

static bool check_open(const struct sandbox *sandbox, const json_t *host, struct error *error)
{
    const struct grants *grants = &sandbox->config->grants;
    const json_t *kept = sandbox->narrowing.hosts;
    struct rule rule;
    if (json_string_length(host) > MAX_RULE)
        return misused(error, "'%.100s' is too long for a host", json_string_value(host));
    if (!rule_parse(json_string_value(host) ?: "", &rule, error))
        return false;
    for (size_t i = 0; i < COUNT(rule.ports); i++) {
        const struct rule port = {rule.host, {rule.ports[i], rule.ports[i]}};
        if ((kept && !any_covers(kept, &port, false)) ||
            !(any_covers(grants->allow, &port, false) || any_covers(grants->secrets, &port, true)))
            return misused(error,
                           "'%s' is not open, and a sandbox's network can only be narrowed: create "
                           "another sandbox",
                           json_string_value(host));
    }
    return true;
}

bool narrowing_keep_hosts(struct sandbox *sandbox, json_t *hosts, struct error *error)
{
    struct narrowing *narrowing = &sandbox->narrowing;
    if (!hosts)
        return !(narrowing->hosts || sandbox->config->grants.is_narrowed) ||
               misused(error,
                       "that would open hosts that have been closed, and a sandbox's network "
                       "can only be narrowed: create another sandbox");
    if (json_array_size(hosts) > NARROWING_MAX_HOSTS)
        return misused(error, "at most %d hosts can be listed: use a wildcard",
                       NARROWING_MAX_HOSTS);
    for (size_t i = 0; i < json_array_size(hosts); i++)
        if (!check_open(sandbox, json_array_get(hosts, i), error))
            return false;
    if (json_equal(hosts, narrowing->hosts))
        return true;
    json_decref(narrowing->hosts);
    narrowing->hosts = json_incref(hosts);
    if (!enforce(sandbox, error))
        return false;
    sandbox_raise(sandbox, SOURCE_HOST, "egress.narrowed", json_pack("{s:O}", "hosts", hosts));
    return true;
}

json_t *narrowing_pack(const struct narrowing *narrowing)
{
    return must(json_pack("{s:O*}", "hosts", narrowing->hosts));
}

/* A saved sandbox is past its setup, even if its policy has gained one since. */
bool narrowing_unpack(struct narrowing *narrowing, json_t *packed, struct error *error)
{
    json_t *hosts = NULL;
    if (json_unpack(packed, "{s?o !}", "hosts", &hosts) < 0 || (hosts && !json_is_array(hosts)))
        return fail(error, "cannot read which hosts the saved sandbox has closed");
    *narrowing = (struct narrowing){.setup_is_over = true, json_incref(hosts)};
    return true;
}

void narrowing_free(struct narrowing *narrowing)
{
    json_decref(narrowing->hosts);
    narrowing->hosts = NULL;
}
