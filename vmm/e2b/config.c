#include "e2b/config.h"

#include <string.h>

#include "audit/record.h"
#include "config/document.h"
#include "config/settings.h"

#define MAX_FILE_SIZE (4 * MIB)
#define DEFAULT_MAX_REQUEST (64 * MIB)

const struct command serve_command = {
    "serve", "[key]", FOR_SERVE, .summary = "Offer sandboxes over HTTP, to the SDKs of E2B",
    .note =
        "Give a client E2B_API_KEY, and this server's URL as both E2B_API_URL and "
        "E2B_SANDBOX_URL.\n"
        "Keys come from --config, and one from " KEY_VARIABLE ".\n"
        "'mvbox serve key' prints a new key, and the hash by which a configuration lists it.\n\n"
        "SIGHUP reloads the configuration. SIGTERM drains the server, and a second one ends it."};

/* Adds a tenant with the default quotas. Fails with NULL. */
static struct quota *add_tenant(struct config *config, const char *name, struct error *error)
{
    struct quota **place = &config->quotas;
    while (*place && strcmp(json_string_value((*place)->name), name) != 0)
        place = &(*place)->next;
    if (*place) {
        error_set(error, ERROR_USAGE, 0,
                  "the tenant '%s' is that of " KEY_VARIABLE ": rename the configuration's", name);
        return NULL;
    }
    if (!record_name_is_valid(name) || strlen(name) > MAX_TENANT) {
        error_set(error, ERROR_USAGE, 0,
                  "'%.100s' cannot name a tenant: use up to %d letters, digits, _, - and .", name,
                  MAX_TENANT);
        return NULL;
    }
    struct quota *quota = *place = must(calloc(1, sizeof *quota));
    quota->name = must(json_string(name));
    settings_apply_defaults(FOR_TENANT_FILE, quota);
    return quota;
}

static bool apply_all(const struct document *file, const struct buffer *settings, void *target,
                      struct error *error)
{
    settings_warn_overridden(settings);
    EACH_SETTING (setting, settings)
        if (!document_apply(file, setting, target, error))
            return false;
    return true;
}

static bool read_tenant(struct config *config, struct document *file, const yaml_node_pair_t *entry,
                        struct error *error)
{
    const yaml_node_t *name = document_node(file, entry->key);
    const yaml_node_t *tenant = document_node(file, entry->value);
    struct quota *quota = add_tenant(config, node_text(name), error);
    if (!quota)
        return document_fail(file, node_line(name), error, "%s", error->message);
    if (!document_check_mapping(file, tenant, "a tenant", error))
        return false;
    autobuffer struct buffer settings = {0};
    EACH (pair, tenant->data.mapping.pairs)
        if (!document_read_pair(file, pair, FOR_TENANT_FILE, &settings, error))
            return false;
    /* An empty list of images allows none, while no list allows the default ones. */
    if (settings_find(&settings, "images"))
        quota->images = must(json_object());
    return apply_all(file, &settings, quota, error);
}

static bool read_tenants(struct config *config, struct document *file, const yaml_node_t *tenants,
                         struct error *error)
{
    if (node_is_null(tenants))
        return true;
    if (!document_check_mapping(file, tenants, "'tenants'", error))
        return false;
    EACH (entry, tenants->data.mapping.pairs)
        if (!read_tenant(config, file, entry, error))
            return false;
    return true;
}

static bool read_file(struct config *config, const char *path, struct error *error)
{
    __attribute__((cleanup(document_free))) struct document file = {"configuration", path};
    autobuffer struct buffer settings = {0};
    const yaml_node_t *root = document_load(&file, MAX_FILE_SIZE, error);
    if (!root)
        return false;
    EACH (pair, root->data.mapping.pairs)
        if (strcmp(node_text(document_node(&file, pair->key)), "tenants") == 0
                ? !read_tenants(config, &file, document_node(&file, pair->value), error)
                : !document_read_pair(&file, pair, FOR_SERVER_FILE, &settings, error))
            return false;
    return apply_all(&file, &settings, config, error);
}

/* The tenant of KEY_VARIABLE is the operator's own, so only the server's limits hold for it. */
static bool add_default_tenant(struct config *config, const char *key_hash, struct error *error)
{
    if (!*key_hash)
        return (!config->policy && !config->images && !config->variables && !config->pool) ||
               misused(error, "--policy, --image, --variable and --pool are for " KEY_VARIABLE
                              ", which is not set: a configuration's tenants name their own");
    struct quota *quota = add_tenant(config, DEFAULT_TENANT, error);
    if (!quota)
        return false;
    quota->keys = must(json_pack("[s]", key_hash));
    quota->policy = json_incref(config->policy);
    quota->images = json_incref(config->images);
    quota->variables = json_incref(config->variables);
    quota->max_sandboxes = quota->max_records = NO_LIMIT;
    quota->pool = config->pool;
    quota->max_requests = config->max_connections;
    quota->shares_pages = !config->file;
    config->metrics_keys = config->metrics_keys ? config->metrics_keys : must(json_array());
    json_push(config->metrics_keys, json_string(key_hash));
    return true;
}

static bool complete(struct config *config, struct error *error)
{
    json_auto_t *owners = must(json_object());
    for (struct quota *quota = config->quotas; quota; quota = quota->next) {
        quota->variables = quota->variables ? quota->variables : must(json_object());
        quota->has_default_images = !quota->images;
        if (!quota->images)
            quota->images = must(json_pack("{s:s, s:s}", "base", "base", "python", "python"));
        for (size_t i = 0; i < json_array_size(quota->keys); i++) {
            const char *hash = json_string_value(json_array_get(quota->keys, i));
            const json_t *owner = json_object_get(owners, hash);
            if (owner && owner != quota->name)
                return misused(error,
                               "the tenants '%s' and '%s' have the same key: make one a new one",
                               json_string_value(owner), json_string_value(quota->name));
            json_put(owners, hash, json_incref(quota->name));
        }
    }
    config->max_upload = config->max_upload ?: config->max_request ?: NO_LIMIT;
    config->max_request = config->max_request ?: DEFAULT_MAX_REQUEST;
    if (!config->max_memory)
        config->max_memory =
            (uint64_t)sysconf(_SC_PHYS_PAGES) / 4 * 3 * (uint64_t)sysconf(_SC_PAGESIZE);
    return !config->certificate == !config->private_key ||
           misused(error, "TLS needs both tls-certificate and tls-key");
}

bool config_load(struct config *config, const struct buffer *flags, const char *key_hash,
                 struct error *error)
{
    const struct setting *file = settings_find(flags, "config");
    *config = (struct config){0};
    settings_apply_defaults(FOR_SERVE | FOR_SERVER_FILE, config);
    /* The flags come after the file, and so override it. */
    return (!file || read_file(config, file->value, error)) &&
           settings_apply(flags, config, error) && add_default_tenant(config, key_hash, error) &&
           complete(config, error);
}

static void release(json_t *const *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        json_decref(values[i]);
}

void config_free(struct config *config)
{
    for (struct quota *quota = config->quotas, *next; quota; quota = next) {
        json_t *values[] = {quota->name, quota->keys, quota->policy, quota->images,
                            quota->variables};
        release(values, COUNT(values));
        next = quota->next;
        free(quota);
    }
    json_t *values[] = {config->file,        config->listen,       config->certificate,
                        config->private_key, config->metrics_keys, config->policy,
                        config->images,      config->variables,    config->domain};
    release(values, COUNT(values));
    *config = (struct config){0};
}
