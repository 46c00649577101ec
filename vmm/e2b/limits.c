#include "e2b/limits.h"

#include "base/text.h"
#include "config/policy_summary.h"

/* Both ends are the same program, so the values travel by position. A count travels as its bits,
 * which JSON shows as -1 for NO_LIMIT. */
#define COUNT_OF(value) ((json_int_t)(value))
#define COUNT_AT(place) ((json_int_t *)&(place))

static json_t *make_broker_config(const struct quota *quota, json_t *image)
{
    json_t *settings = must(json_pack("[[s, O]]", "image", image));
    if (quota->policy)
        json_push(settings, json_pack("[s, O]", "policy", quota->policy));
    return must(json_pack("{s:o, s:O, s:b, s:b, s:I}", "settings", settings, "tenant", quota->name,
                          "apart", !quota->shares_pages, "served", true, "pool",
                          COUNT_OF(quota->pool)));
}

/* Returns the number of the new profile, or NULL with an error. Notes in `limits` what a sandbox of
 * that profile takes and may do. */
static json_t *add_profile(json_t *profiles, const struct quota *quota, json_t *image,
                           struct tenant_limits *limits, struct error *error)
{
    struct error cause;
    json_auto_t *config = make_broker_config(quota, image);
    json_auto_t *checked = launcher_dry_run(config, &cause);
    if (!checked) {
        error_set(error, cause.code, 0, "the tenant '%s' cannot run '%s': %s",
                  json_string_value(quota->name), json_string_value(image), cause.message);
        return NULL;
    }
    limits->sandbox_memory = MAX(limits->sandbox_memory, field_count(checked, "memory"));
    limits->pausable = json_is_true(json_object_get(checked, "pausable"));
    json_put(config, "memory", json_integer(json_count(field_count(checked, "memory"))));
    json_t *variables = must(json_object());
    json_object_update(variables, quota->variables);
    json_object_update(variables, json_object_get(checked, "secrets"));
    json_push(profiles, json_pack("{s:O, s:o}", "config", config, "variables", variables));
    return must(json_integer(json_count(json_array_size(profiles) - 1)));
}

static bool add_tenant(json_t *tenants, json_t *profiles, const struct config *config,
                       const struct quota *quota, struct error *error)
{
    json_auto_t *templates = must(json_object());
    size_t usable = json_object_size(quota->images);
    struct tenant_limits found = {0};
    const char *name;
    json_t *image;
    json_object_foreach (quota->images, name, image) {
        json_t *profile = add_profile(profiles, quota, image, &found, error);
        /* An installation may lack one of the default images, and a policy may name only one. */
        if (profile)
            json_put(templates, name, profile);
        else if (quota->has_default_images && --usable > 0)
            log_line("an image is left out: %s", error->message);
        else
            return false;
    }
    uint64_t memory = found.sandbox_memory;
    json_push(tenants, json_pack("[O, O?, O, IIIIII, b]", quota->name, quota->keys, templates,
                                 COUNT_OF(quota->max_sandboxes), COUNT_OF(quota->max_memory),
                                 COUNT_OF(quota->max_lifetime_ms), COUNT_OF(quota->max_records),
                                 COUNT_OF(quota->max_requests), COUNT_OF(memory), found.pausable));
    return memory <= MIN(quota->max_memory, config->max_memory) ||
           misused(error,
                   "a sandbox of the tenant '%s' takes %s, which is more than max-memory: raise "
                   "that, or lower the policy's memory",
                   json_string_value(quota->name), SIZE_TEXT(memory));
}

void limits_unpack_tenant(struct tenant_limits *limits, json_t *packed)
{
    json_unpack(packed, "[s, o, o, IIIIII, b]", &limits->name, &limits->keys, &limits->templates,
                COUNT_AT(limits->max_sandboxes), COUNT_AT(limits->max_memory),
                COUNT_AT(limits->max_lifetime_ms), COUNT_AT(limits->max_records),
                COUNT_AT(limits->max_requests), COUNT_AT(limits->sandbox_memory),
                &limits->pausable);
}

/* For --check. Only the launcher reads the policies, so it prints what they grant. */
static bool show_tenant(const struct quota *quota, json_t *packed, struct error *error)
{
    struct tenant_limits limits;
    limits_unpack_tenant(&limits, packed);
    printf("The tenant %s has %zu key%s, and sandboxes of %s from:", limits.name,
           json_array_size(limits.keys), json_array_size(limits.keys) == 1 ? "" : "s",
           SIZE_TEXT(limits.sandbox_memory));
    const char *name;
    json_t *unused;
    json_object_foreach (limits.templates, name, unused)
        printf(" %s", name);
    json_auto_t *summary =
        quota->policy ? policy_summarize(json_string_value(quota->policy), true, error) : NULL;
    puts(quota->policy ? "" : "\n  It has no policy, and so no grant.");
    if (summary)
        policy_print_summary(summary, "  ");
    fflush(stdout);
    return summary || !quota->policy;
}

json_t *limits_load(void *context, json_t *profiles, struct error *error)
{
    const struct limits_source *source = context;
    struct config config;
    json_auto_t *tenants = must(json_array());
    bool valid = config_load(&config, source->flags, source->key_hash, error);
    for (const struct quota *quota = config.quotas; valid && quota; quota = quota->next)
        valid = add_tenant(tenants, profiles, &config, quota, error) &&
                (!config.only_checks ||
                 show_tenant(quota, json_array_get(tenants, json_array_size(tenants) - 1), error));
    json_t *packed = NULL;
    if (valid)
        packed = must(json_pack(
            "[O, O?, O?, O?, O?, O, IIIIIII]", config.listen, config.domain, config.certificate,
            config.private_key, config.metrics_keys, tenants, COUNT_OF(config.max_sandboxes),
            COUNT_OF(config.max_memory), COUNT_OF(config.max_connections),
            COUNT_OF(config.max_request), COUNT_OF(config.max_upload),
            COUNT_OF(config.request_timeout_ms), COUNT_OF(config.drain_timeout_ms)));
    config_free(&config);
    return packed;
}

void limits_unpack_server(struct server_limits *limits, json_t *packed)
{
    json_t *certificate = NULL, *private_key = NULL, *domain = NULL;
    json_unpack(packed, "[s, o, o, o, o, o, IIIIIII]", &limits->listen, &domain, &certificate,
                &private_key, &limits->metrics_keys, &limits->tenants,
                COUNT_AT(limits->max_sandboxes), COUNT_AT(limits->max_memory),
                COUNT_AT(limits->max_connections), COUNT_AT(limits->max_request),
                COUNT_AT(limits->max_upload), COUNT_AT(limits->request_timeout_ms),
                COUNT_AT(limits->drain_timeout_ms));
    limits->domain = json_string_value(domain);
    limits->certificate = json_string_value(certificate);
    limits->private_key = json_string_value(private_key);
}
