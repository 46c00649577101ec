/* Reading the file of --config. */
#include <string.h>

#include "config/document.h"
#include "e2b/setting.h"

#define MAX_SIZE (4 * MIB)

struct reader {
    struct config *config;
    struct document document;
    struct error *error;
};

#define bad(reader, node, ...)                                                                     \
    document_fail(&(reader)->document, (node)->start_mark, (reader)->error, __VA_ARGS__)

static const yaml_node_t *node_at(struct reader *reader, int index)
{
    return document_node(&reader->document, index);
}

static bool is_empty(const yaml_node_t *node)
{
    return node_text(node) && node->data.scalar.length == 0;
}

static bool check_mapping(struct reader *reader, const yaml_node_t *node, const char *what)
{
    if (node->type != YAML_MAPPING_NODE)
        return bad(reader, node, "%s must be lines of 'key: value'", what);
    json_auto_t *seen = must(json_object());
    EACH (pair, node->data.mapping.pairs) {
        const yaml_node_t *key = node_at(reader, pair->key);
        if (!node_text(key) || json_object_get(seen, node_text(key)))
            return bad(reader, key, "each key of %s must be a word, and be there once", what);
        json_object_set_new_nocheck(seen, node_text(key), json_null());
    }
    return true;
}

static bool read_scalar(struct reader *reader, const struct key_row *row, void *target,
                        const yaml_node_t *node)
{
    if (!node_text(node))
        return bad(reader, node, "'%s' needs %s", row->name,
                   row->form >= FORM_KEYS ? "a list of words" : "one value");
    return setting_apply(row, target, node_text(node), reader->document.path, reader->error) ||
           bad(reader, node, "%s", reader->error->message);
}

static bool read_setting(struct reader *reader, const struct key_row *rows, void *target,
                         const yaml_node_t *key, const yaml_node_t *value)
{
    const struct key_row *row = setting_find(rows, node_text(key), key->data.scalar.length);
    if (!row || row->is_flag_only)
        return bad(reader, key, "%s has no key '%s': docs/serve.md lists them",
                   rows == tenant_rows ? "a tenant" : "it", node_text(key));
    /* An empty list of images is not the default one. */
    if (row->form == FORM_IMAGES)
        *(json_t **)((char *)target + row->field) = must(json_object());
    if (row->form < FORM_KEYS || value->type != YAML_SEQUENCE_NODE)
        return (row->form >= FORM_KEYS && is_empty(value)) ||
               read_scalar(reader, row, target, value);
    EACH (item, value->data.sequence.items)
        if (!read_scalar(reader, row, target, node_at(reader, *item)))
            return false;
    return true;
}

static bool read_tenants(struct reader *reader, const yaml_node_t *node)
{
    if (is_empty(node) || !check_mapping(reader, node, "'tenants'"))
        return is_empty(node);
    EACH (pair, node->data.mapping.pairs) {
        const yaml_node_t *name = node_at(reader, pair->key),
                          *tenant = node_at(reader, pair->value);
        struct quota *quota = config_add_tenant(reader->config, node_text(name), reader->error);
        if (!quota)
            return bad(reader, name, "%s", reader->error->message);
        if (!check_mapping(reader, tenant, "a tenant"))
            return false;
        EACH (inner, tenant->data.mapping.pairs)
            if (!read_setting(reader, tenant_rows, quota, node_at(reader, inner->key),
                              node_at(reader, inner->value)))
                return false;
    }
    return true;
}

static bool read_root(struct reader *reader)
{
    const yaml_node_t *root = document_root(&reader->document);
    bool has_version = false;
    if (!root)
        return misused(reader->error, "the configuration '%s' is empty: begin it with 'version: 1'",
                       reader->document.path);
    if (!check_mapping(reader, root, "the file"))
        return false;
    EACH (pair, root->data.mapping.pairs) {
        const yaml_node_t *key = node_at(reader, pair->key), *value = node_at(reader, pair->value);
        bool is_version = strcmp(node_text(key), "version") == 0;
        has_version |= is_version;
        if (is_version && (!node_text(value) || strcmp(node_text(value), "1") != 0))
            return bad(reader, value, "this mvbox reads version 1 only");
        if (!is_version && !(strcmp(node_text(key), "tenants") == 0
                                 ? read_tenants(reader, value)
                                 : read_setting(reader, server_rows, reader->config, key, value)))
            return false;
    }
    return has_version || bad(reader, root, "it has no version: begin it with 'version: 1'");
}

bool setting_read_file(struct config *config, const char *path, struct error *error)
{
    struct reader reader = {config, {"configuration", path}, error};
    bool valid = document_load(&reader.document, MAX_SIZE, error) && read_root(&reader);
    document_free(&reader.document);
    return valid;
}
