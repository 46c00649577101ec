/* Reading the file of --config. */
#include <fcntl.h>
#include <string.h>
#include <yaml.h>

#include "base/buffer.h"
#include "serve/http/setting.h"

#define MAX_SIZE (4 * MIB)
#define EACH(item, stack) for (__auto_type(item) = (stack).start; (item) < (stack).top; (item)++)

struct reader {
    struct config *config;
    const char *path;
    yaml_document_t document;
    struct error *error;
};

/* Puts the file and the line before the error's message. */
static bool locate(struct reader *reader, yaml_mark_t mark)
{
    return misused(reader->error, "the configuration '%s', line %zu: %s", reader->path,
                   mark.line + 1, reader->error->message);
}

#define bad(reader, node, ...)                                                                     \
    (error_set((reader)->error, ERROR_USAGE, 0, __VA_ARGS__), locate(reader, (node)->start_mark))

static const yaml_node_t *node_at(struct reader *reader, int index)
{
    return yaml_document_get_node(&reader->document, index);
}

/* NULL unless it is a scalar that a C string can hold. */
static const char *text_of(const yaml_node_t *node)
{
    const char *text = node->type == YAML_SCALAR_NODE ? (char *)node->data.scalar.value : NULL;
    return text && !memchr(text, '\0', node->data.scalar.length) ? text : NULL;
}

static bool is_empty(const yaml_node_t *node)
{
    return text_of(node) && node->data.scalar.length == 0;
}

static bool check_mapping(struct reader *reader, const yaml_node_t *node, const char *what)
{
    if (node->type != YAML_MAPPING_NODE)
        return bad(reader, node, "%s must be lines of 'key: value'", what);
    json_auto_t *seen = must(json_object());
    EACH (pair, node->data.mapping.pairs) {
        const yaml_node_t *key = node_at(reader, pair->key);
        if (!text_of(key) || json_object_get(seen, text_of(key)))
            return bad(reader, key, "each key of %s must be a word, and be there once", what);
        json_object_set_new_nocheck(seen, text_of(key), json_null());
    }
    return true;
}

static bool read_scalar(struct reader *reader, const struct key_row *row, void *target,
                        const yaml_node_t *node)
{
    if (!text_of(node))
        return bad(reader, node, "'%s' needs %s", row->name,
                   row->form >= FORM_KEYS ? "a list of words" : "one value");
    return setting_apply(row, target, text_of(node), reader->path, reader->error) ||
           locate(reader, node->start_mark);
}

static bool read_setting(struct reader *reader, const struct key_row *rows, void *target,
                         const yaml_node_t *key, const yaml_node_t *value)
{
    const struct key_row *row = setting_find(rows, text_of(key), key->data.scalar.length);
    if (!row || row->is_flag_only)
        return bad(reader, key, "%s has no key '%s': docs/serve.md lists them",
                   rows == tenant_rows ? "a tenant" : "it", text_of(key));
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
        struct quota *quota = config_add_tenant(reader->config, text_of(name), reader->error);
        if (!quota)
            return locate(reader, name->start_mark);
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
    const yaml_node_t *root = yaml_document_get_root_node(&reader->document);
    bool has_version = false;
    if (!root)
        return misused(reader->error, "the configuration '%s' is empty: begin it with 'version: 1'",
                       reader->path);
    if (!check_mapping(reader, root, "the file"))
        return false;
    EACH (pair, root->data.mapping.pairs) {
        const yaml_node_t *key = node_at(reader, pair->key), *value = node_at(reader, pair->value);
        bool is_version = strcmp(text_of(key), "version") == 0;
        has_version |= is_version;
        if (is_version && (!text_of(value) || strcmp(text_of(value), "1") != 0))
            return bad(reader, value, "this mvbox reads version 1 only");
        if (!is_version && !(strcmp(text_of(key), "tenants") == 0
                                 ? read_tenants(reader, value)
                                 : read_setting(reader, server_rows, reader->config, key, value)))
            return false;
    }
    return has_version || bad(reader, root, "it has no version: begin it with 'version: 1'");
}

static bool load(struct reader *reader, yaml_parser_t *parser, yaml_document_t *document)
{
    if (yaml_parser_load(parser, document))
        return true;
    bool tab = parser->buffer.pointer && *parser->buffer.pointer == '\t';
    error_set(reader->error, ERROR_USAGE, 0, "this is not YAML in UTF-8 or UTF-16: %s%s",
              parser->problem ? parser->problem : "?", tab ? "; indent with spaces, not tabs" : "");
    return locate(reader, parser->problem_mark);
}

bool setting_read_file(struct config *config, const char *path, struct error *error)
{
    autoclose int fd = open(path, O_RDONLY | O_CLOEXEC);
    autobuffer struct buffer text = {0};
    if (fd < 0 || !buffer_read_file(&text, fd, MAX_SIZE))
        return fail_errno_as(error, ERROR_INPUT, "cannot read the configuration '%s'", path);
    struct reader reader = {config, path, .error = error};
    yaml_document_t next = {0};
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        abort();
    yaml_parser_set_input_string(&parser, (const uint8_t *)buffer_data(&text), text.size);
    bool valid = load(&reader, &parser, &reader.document) && read_root(&reader) &&
                 load(&reader, &parser, &next);
    const yaml_node_t *more = valid ? yaml_document_get_root_node(&next) : NULL;
    if (more && !is_empty(more))
        valid = bad(&reader, more, "a second document begins here: a configuration is one");
    yaml_document_delete(&next);
    yaml_document_delete(&reader.document);
    yaml_parser_delete(&parser);
    return valid;
}
