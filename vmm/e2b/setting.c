#include "e2b/setting.h"

#include <inttypes.h>
#include <string.h>

#include "audit/record.h"
#include "base/text.h"
#include "base/units.h"
#include "e2b/keys.h"

#define MAX_TIME_MS (UINT64_C(30) * 24 * 3600 * 1000)
#define SERVER(member) offsetof(struct config, member)
#define TENANT(member) offsetof(struct quota, member)

const struct key_row server_rows[] = {
    {"config", FORM_PATH, SERVER(file), NULL, "Tenants and these settings, in YAML or JSON",
     .is_flag_only = true},
    {"listen", FORM_TEXT, SERVER(listen), "127.0.0.1:8700", "ADDRESS:PORT, or a port on loopback"},
    {"tls-certificate", FORM_PATH, SERVER(certificate), NULL, "Speak HTTPS, with this PEM chain"},
    {"tls-key", FORM_PATH, SERVER(private_key), NULL, "The certificate's private key, in PEM"},
    {"max-sandboxes", FORM_COUNT, SERVER(max_sandboxes), "64", "Sandboxes at once", 100000},
    {"max-memory", FORM_SIZE, SERVER(max_memory), NULL,
     "Their memory together (default: 3/4 of the host's)", NO_LIMIT},
    {"max-connections", FORM_COUNT, SERVER(max_connections), "1024", "Connections at once",
     1000000},
    {"max-request", FORM_SIZE, SERVER(max_request), "64M", "One request, and so one upload", GIB},
    {"request-timeout", FORM_TIME, SERVER(request_timeout_ms), "60s",
     "For a client to send a request, or to read on"},
    {"drain-timeout", FORM_TIME, SERVER(drain_timeout_ms), "30s",
     "How long sandboxes live on after SIGTERM"},
    {"policy", FORM_PATH, SERVER(policy), NULL, "The policy of " KEY_VARIABLE "'s sandboxes",
     .is_flag_only = true},
    {"image", FORM_IMAGES, SERVER(images), NULL,
     "Their images, in place of base and python; repeatable", .is_flag_only = true},
    {"variable", FORM_VARIABLES, SERVER(variables), NULL,
     "A variable of the server's for their alert program; repeatable", .is_flag_only = true},
    {"metrics-keys", FORM_KEYS, SERVER(metrics_keys)},
    {NULL},
};

const struct key_row tenant_rows[] = {
    {"keys", FORM_KEYS, TENANT(keys)},
    {"policy", FORM_PATH, TENANT(policy)},
    {"images", FORM_IMAGES, TENANT(images)},
    {"variables", FORM_VARIABLES, TENANT(variables)},
    {"max-sandboxes", FORM_COUNT, TENANT(max_sandboxes), "16", .most = 100000},
    {"max-memory", FORM_SIZE, TENANT(max_memory), "unlimited", .most = NO_LIMIT},
    {"max-lifetime", FORM_TIME, TENANT(max_lifetime_ms), "24h"},
    {"max-records", FORM_SIZE, TENANT(max_records), "1G", .most = NO_LIMIT},
    {"max-requests", FORM_COUNT, TENANT(max_requests), "256", .most = 1000000},
    {"share-pages", FORM_SWITCH, TENANT(shares_pages), "false"},
    {NULL},
};

const struct key_row *setting_find(const struct key_row *rows, const char *name, size_t size)
{
    for (; rows->name; rows++)
        if (strlen(rows->name) == size && memcmp(rows->name, name, size) == 0)
            return rows;
    return NULL;
}

void setting_apply_defaults(const struct key_row *rows, void *target)
{
    struct error error;
    for (; rows->name; rows++)
        if (rows->fallback)
            setting_apply(rows, target, rows->fallback, "", &error);
}

static json_t *locate(const char *path, const char *file)
{
    const char *slash = *path == '/' ? NULL : strrchr(file, '/');
    return json_sprintf("%.*s%s", slash ? (int)(slash + 1 - file) : 0, file, path);
}

/* A client chooses among the names, and so can name no path. */
static bool add_image(json_t **images, const char *value, const char *file, struct error *error)
{
    size_t size = strcspn(value, "=");
    const char *image = value[size] ? value + size + 1 : value;
    autofree char *name = text_copy(value, size);
    if (!*name || !*image || strchr(name, '/'))
        return misused(error,
                       "'%s' is no image: give its name, or TEMPLATE=IMAGE with a name or a path",
                       value);
    *images = *images ? *images : must(json_object());
    return json_object_set_new(*images, name, locate(image, strchr(image, '/') ? file : "")) == 0 ||
           misused(error, "an image's name must be UTF-8");
}

static bool add_key(json_t **keys, const char *value, struct error *error)
{
    /* What is there may be the key itself, so it is not quoted. */
    if (!keys_is_hash(value))
        return misused(error, "a key is listed by its hash, '" KEY_HASH_PREFIX
                              "' and 64 digits: 'mvbox serve key' makes both");
    *keys = *keys ? *keys : must(json_array());
    json_push(*keys, json_string(value));
    return true;
}

static bool add_variable(json_t **names, const char *value, struct error *error)
{
    /* What is there may hold a value, so it is not quoted. */
    *names = *names ? *names : must(json_object());
    return (*value && !strchr(value, '=') &&
            json_object_set_new(*names, value, json_true()) == 0) ||
           misused(
               error,
               "a variable is listed by its name: its value comes from the server's environment");
}

static bool set_number(const struct key_row *row, uint64_t *number, const char *value,
                       struct error *error)
{
    if (row->form == FORM_TIME)
        return (units_parse_time(value, number) && *number > 0 && *number <= MAX_TIME_MS) ||
               misused(error, "%s is '%s': give a time such as 90, 1.5s or 2m, from 1ms to 720h",
                       row->name, value);
    if (row->form == FORM_COUNT)
        return (units_parse_count(value, number) && *number > 0 && *number <= row->most) ||
               misused(error, "%s is '%s': give a number from 1 to %" PRIu64, row->name, value,
                       row->most);
    *number = NO_LIMIT;
    return ((strcmp(value, "unlimited") == 0 || units_parse_size(value, number)) &&
            *number >= KIB && *number <= row->most) ||
           misused(error, "%s is '%s': give a size such as 512M, from 1K to %s", row->name, value,
                   row->most == NO_LIMIT ? "'unlimited'" : SIZE_TEXT(row->most));
}

bool setting_apply(const struct key_row *row, void *target, const char *value, const char *file,
                   struct error *error)
{
    void *field = (char *)target + row->field;
    json_t **json = field;
    switch (row->form) {
    case FORM_TEXT:
    case FORM_PATH:
        json_decref(*json);
        *json = *value ? locate(value, row->form == FORM_PATH ? file : "") : NULL;
        return *json || misused(error, "%s needs a value, in UTF-8", row->name);
    case FORM_SWITCH:
        *(bool *)field = strcasecmp(value, "true") == 0;
        return *(bool *)field || strcasecmp(value, "false") == 0 ||
               misused(error, "%s is '%s': give true or false", row->name, value);
    case FORM_KEYS:
        return add_key(json, value, error);
    case FORM_IMAGES:
        return add_image(json, value, file, error);
    case FORM_VARIABLES:
        return add_variable(json, value, error);
    default:
        return set_number(row, field, value, error);
    }
}
