#include "e2b/config.h"

#include <stdio.h>
#include <string.h>

#include "audit/record.h"
#include "config/settings.h"
#include "e2b/setting.h"

#define HELP_COLUMN 27

void config_show_help(void)
{
    static const char *const values[] = {
        [FORM_TEXT] = "ADDRESS",  [FORM_PATH] = "FILE", [FORM_COUNT] = "N",
        [FORM_SIZE] = "SIZE",     [FORM_TIME] = "TIME", [FORM_IMAGES] = "NAME",
        [FORM_VARIABLES] = "NAME"};
    puts(
        "Usage: mvbox serve [OPTIONS]\n"
        "       mvbox serve key\n\n"
        "Offers sandboxes to the SDKs of E2B. Give a client E2B_API_KEY, and this server's URL as\n"
        "both E2B_API_URL and E2B_SANDBOX_URL. Keys come from --config, and one from " KEY_VARIABLE
        ".\n"
        "'mvbox serve key' prints a new key, and the hash by which a configuration lists it.\n");
    for (const struct key_row *row = server_rows; row->name; row++) {
        if (!row->help)
            continue;
        int width = printf("  --%s %s", row->name, values[row->form]);
        printf("%*s%s", HELP_COLUMN - width, "", row->help);
        if (row->fallback)
            printf(" (default: %s)", row->fallback);
        putchar('\n');
    }
    puts(
        "\nSIGHUP reloads the configuration. SIGTERM drains the server, and a second one ends it.");
}

struct quota *config_add_tenant(struct config *config, const char *name, struct error *error)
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
    setting_apply_defaults(tenant_rows, quota);
    return quota;
}

static bool apply_flags(struct config *config, char **flags, struct error *error)
{
    while (*flags) {
        const char *word = *flags++;
        size_t size = strcspn(word, "=");
        const struct key_row *row = strncmp(word, "--", 2) == 0 && size > 2
                                        ? setting_find(server_rows, word + 2, size - 2)
                                        : NULL;
        if (!row || !row->help)
            return misused(error, "there is no option '%.*s': 'mvbox serve --help' lists them",
                           (int)size, word);
        if (!word[size] && !*flags)
            return misused(error, "--%s needs a value", row->name);
        if (!setting_apply(row, config, word[size] ? word + size + 1 : *flags++, "", error))
            return false;
    }
    return true;
}

/* It is the operator's own, so only the server's limits hold for it. */
static bool add_default_tenant(struct config *config, const char *key_hash, struct error *error)
{
    if (!*key_hash)
        return (!config->policy && !config->images && !config->variables) ||
               misused(error, "--policy, --image and --variable are for " KEY_VARIABLE
                              ", which is not set: a configuration's tenants name their own");
    struct quota *quota = config_add_tenant(config, DEFAULT_TENANT, error);
    if (!quota)
        return false;
    quota->keys = must(json_pack("[s]", key_hash));
    quota->policy = json_incref(config->policy);
    quota->images = json_incref(config->images);
    quota->variables = json_incref(config->variables);
    quota->max_sandboxes = quota->max_records = NO_LIMIT;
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
    if (!config->max_memory)
        config->max_memory =
            (uint64_t)sysconf(_SC_PHYS_PAGES) / 4 * 3 * (uint64_t)sysconf(_SC_PAGESIZE);
    return !config->certificate == !config->private_key ||
           misused(error, "TLS needs both tls-certificate and tls-key");
}

bool config_load(struct config *config, char **flags, const char *key_hash, struct error *error)
{
    *config = (struct config){0};
    setting_apply_defaults(server_rows, config);
    if (!apply_flags(config, flags, error))
        return false;
    json_auto_t *file = json_incref(config->file);
    /* The flags name the file, and also override it. */
    return (!file || (setting_read_file(config, json_string_value(file), error) &&
                      apply_flags(config, flags, error))) &&
           add_default_tenant(config, key_hash, error) && complete(config, error);
}

static void free_fields(const struct key_row *rows, void *target)
{
    for (; rows->name; rows++)
        if (rows->form <= FORM_PATH || rows->form >= FORM_KEYS)
            json_decref(*(json_t **)((char *)target + rows->field));
}

void config_free(struct config *config)
{
    for (struct quota *quota = config->quotas, *next; quota; quota = next) {
        next = quota->next;
        free_fields(tenant_rows, quota);
        json_decref(quota->name);
        free(quota);
    }
    free_fields(server_rows, config);
    *config = (struct config){0};
}
