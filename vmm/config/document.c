#include "config/document.h"

#include <fcntl.h>
#include <stdarg.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "config/lookalike.h"

#define bad_node(document, node, error, ...)                                                       \
    document_fail(document, node_line(node), error, __VA_ARGS__)

bool document_fail(const struct document *document, size_t line, struct error *error,
                   const char *format, ...)
{
    char text[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    /* YAML often notices a mistake only a line or two after it. */
    for (size_t at = line; at > 0 && at + 2 >= line; at--) {
        const char *cause = lookalike_find(buffer_data(&document->text), at);
        if (cause)
            return misused(error, "the %s '%s', line %zu: %.150s; line %zu has %s", document->kind,
                           document->path, line, text, at, cause);
    }
    return misused(error, "the %s '%s', line %zu: %s", document->kind, document->path, line, text);
}

const yaml_node_t *document_node(struct document *document, int index)
{
    return yaml_document_get_node(&document->tree, index);
}

const char *node_text(const yaml_node_t *node)
{
    const char *text = node->type == YAML_SCALAR_NODE ? (char *)node->data.scalar.value : NULL;
    return text && strlen(text) == node->data.scalar.length ? text : NULL;
}

bool node_is_null(const yaml_node_t *node)
{
    const char *text = node_text(node);
    return text && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           (!*text || strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0);
}

static bool parse(const struct document *document, yaml_parser_t *parser, yaml_document_t *tree,
                  struct error *error)
{
    if (yaml_parser_load(parser, tree))
        return true;
    if (parser->error == YAML_READER_ERROR)
        return misused(error, "the %s '%s' is not plain text in UTF-8 or UTF-16: %s at byte %zu",
                       document->kind, document->path, parser->problem, parser->problem_offset);
    bool alias = parser->context && strstr(parser->context, "alias");
    bool tab = parser->buffer.pointer && *parser->buffer.pointer == '\t';
    return document_fail(document, parser->problem_mark.line + 1, error, "this is not YAML: %s%s",
                         parser->problem ? parser->problem : "?",
                         alias ? "; put quotes around a value that begins with *"
                         : tab ? "; indent with spaces, not tabs"
                               : "");
}

/* Empty documents may follow, as after a last "---". */
static bool check_rest(const struct document *document, yaml_parser_t *parser, struct error *error)
{
    for (bool ended = false; !ended;) {
        __attribute__((cleanup(yaml_document_delete))) yaml_document_t next = {0};
        if (!parse(document, parser, &next, error))
            return false;
        const yaml_node_t *root = yaml_document_get_root_node(&next);
        if (root && !node_is_null(root))
            return bad_node(document, root, error, "a second document begins here: a %s is one",
                            document->kind);
        ended = !root;
    }
    return true;
}

static uint32_t read_escape(const char *at)
{
    return (uint32_t)strtoul((char[]){at[2], at[3], at[4], at[5], '\0'}, NULL, 16);
}

/* JSON writes a character beyond U+FFFF as two escapes, \uD83D\uDE00, which libyaml refuses. This
 * rewrites each such pair in a JSON file as YAML's \U0001F600, and keeps the lines as they are. */
static void join_surrogates(struct buffer *text)
{
    char *data = buffer_data(text);
    json_auto_t *json = strcasestr(data, "\\ud") ? json_loadb(data, text->size - 1, 0, NULL) : NULL;
    if (!json)
        return;
    const size_t escape = strlen("\\uD83D");
    char *to = data;
    for (const char *from = data; *from;) {
        uint32_t high = strncmp(from, "\\u", 2) == 0 ? read_escape(from) : 0;
        if (high >= 0xd800 && high < 0xdc00) {
            uint32_t low = read_escape(from + escape);
            to += sprintf(to, "\\U%08X", 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00));
            from += 2 * escape;
            continue;
        }
        if (*from == '\\')
            *to++ = *from++;
        *to++ = *from++;
    }
    *to = '\0';
    text->size = (size_t)(to - data) + 1;
}

static bool read_tree(struct document *document, size_t max_size, struct error *error)
{
    struct buffer *text = &document->text;
    autoclose int fd = open(document->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || !buffer_read_file(text, fd, max_size))
        return fail_errno_as(error, ERROR_INPUT, "cannot read the %s '%s'", document->kind,
                             document->path);
    text_skip_mark(text);
    buffer_append(text, "", 1);
    join_surrogates(text);
    __attribute__((cleanup(yaml_parser_delete))) yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        abort();
    yaml_parser_set_input_string(&parser, (const uint8_t *)buffer_data(text), text->size - 1);
    return parse(document, &parser, &document->tree, error) && check_rest(document, &parser, error);
}

/* YAML takes a no-break space for a letter, so one that was meant to indent a key or to follow its
 * colon becomes a part of the key. */
static bool is_word(const char *key)
{
    return key && strstr(key, NO_BREAK_SPACE) != key && !strstr(key, ":" NO_BREAK_SPACE);
}

bool document_check_mapping(struct document *document, const yaml_node_t *node, const char *what,
                            struct error *error)
{
    if (node->type != YAML_MAPPING_NODE)
        return bad_node(document, node, error, "%s must be lines of 'key: value'", what);
    json_auto_t *seen = must(json_object());
    EACH (pair, node->data.mapping.pairs) {
        const yaml_node_t *key = document_node(document, pair->key);
        if (!is_word(node_text(key)))
            return bad_node(document, key, error, "a key must be a word");
        if (json_object_get(seen, node_text(key)))
            return bad_node(document, key, error,
                            "each key of %s may be there once, but '%s' is repeated: keep one",
                            what, node_text(key));
        json_object_set_new_nocheck(seen, node_text(key), json_null());
    }
    return true;
}

static bool check_root(struct document *document, const yaml_node_t *root, struct error *error)
{
    if (!root)
        return document_fail(document, 1, error,
                             "it is empty: begin it with 'version: " DOCUMENT_VERSION "'");
    if (!document_check_mapping(document, root, "the file", error))
        return false;
    EACH (pair, root->data.mapping.pairs) {
        const yaml_node_t *value = document_node(document, pair->value);
        if (strcmp(node_text(document_node(document, pair->key)), "version") == 0)
            return (node_text(value) && strcmp(node_text(value), DOCUMENT_VERSION) == 0) ||
                   bad_node(document, value, error,
                            "this mvbox reads version " DOCUMENT_VERSION " only");
    }
    return bad_node(document, root, error,
                    "it has no version: begin it with 'version: " DOCUMENT_VERSION "'");
}

const yaml_node_t *document_load(struct document *document, size_t max_size, struct error *error)
{
    if (!read_tree(document, max_size, error))
        return NULL;
    const yaml_node_t *root = yaml_document_get_root_node(&document->tree);
    return check_root(document, root, error) ? root : NULL;
}

void document_free(struct document *document)
{
    char **values = (char **)buffer_data(&document->values);
    for (size_t i = 0; i < document->values.size / sizeof *values; i++)
        free(values[i]);
    buffer_free(&document->values);
    buffer_free(&document->text);
    yaml_document_delete(&document->tree);
}

void document_add_value(struct document *document, const struct option *option, const char *value,
                        size_t line, struct buffer *settings)
{
    const char *path = option_find_path(option, value), *slash = strrchr(document->path, '/');
    int before = path ? (int)(path - value) : 0;
    int folder = path && *path != '/' && slash ? (int)(slash + 1 - document->path) : 0;
    char *copy;
    if (asprintf(&copy, "%.*s%.*s%s", before, value, folder, document->path, value + before) < 0)
        abort();
    buffer_append(&document->values, &copy, sizeof copy);
    settings_add(settings, (struct setting){option, copy, line});
}

bool document_read_value(struct document *document, const struct option *option,
                         const yaml_node_t *node, struct buffer *settings, struct error *error)
{
    if (!node_text(node) || node_is_null(node))
        return bad_node(document, node, error, "'%s' needs one value: %s", option->name,
                        option->value);
    document_add_value(document, option, node_text(node), node_line(node), settings);
    return true;
}

static bool read_switch(struct document *document, const struct option *option,
                        const yaml_node_t *node, struct buffer *settings, struct error *error)
{
    const char *text = node_text(node) ? node_text(node) : "";
    bool off = strcasecmp(text, "false") == 0;
    settings_add(settings, (struct setting){option, NULL, node_line(node), off});
    return off || strcasecmp(text, "true") == 0 ||
           bad_node(document, node, error, "'%s' must be true or false", option->name);
}

/* Reads {NAME: VALUE, ...} for an option that takes NAME=VALUE. */
static bool read_pairs(struct document *document, const struct option *option,
                       const yaml_node_t *node, struct buffer *settings, struct error *error)
{
    if (!strchr(option->value, '='))
        return bad_node(document, node, error, "'%s' must be a list: begin each entry with '- '",
                        option->name);
    if (!document_check_mapping(document, node, "a mapping", error))
        return false;
    EACH (pair, node->data.mapping.pairs) {
        const yaml_node_t *key = document_node(document, pair->key);
        const char *value = node_text(document_node(document, pair->value));
        autofree char *text = NULL;
        if (!value || strchr(node_text(key), '='))
            return bad_node(
                document, key, error,
                "each entry of '%s' must be a name without =, and one value without a NUL",
                option->name);
        if (asprintf(&text, "%s=%s", node_text(key), value) < 0)
            abort();
        document_add_value(document, option, text, node_line(key), settings);
    }
    return true;
}

static bool read_list(struct document *document, const struct option *option,
                      const yaml_node_t *node, struct buffer *settings, struct error *error)
{
    settings_add(settings, (struct setting){option, .line = node_line(node), .off = true});
    if (node->type == YAML_MAPPING_NODE)
        return read_pairs(document, option, node, settings, error);
    if (node->type == YAML_SCALAR_NODE)
        return node->data.scalar.length == 0 || node_is_null(node) ||
               document_read_value(document, option, node, settings, error);
    EACH (item, node->data.sequence.items)
        if (!document_read_value(document, option, document_node(document, *item), settings, error))
            return false;
    return true;
}

bool document_read_pair(struct document *document, const yaml_node_pair_t *pair, uint32_t group,
                        struct buffer *settings, struct error *error)
{
    const yaml_node_t *key = document_node(document, pair->key);
    const yaml_node_t *value = document_node(document, pair->value);
    const struct option *option = option_find(group, node_text(key));
    bool is_tenant = group == FOR_TENANT_FILE;
    if (!option)
        return (!is_tenant && strcmp(node_text(key), "version") == 0) ||
               bad_node(document, key, error, "%s has no key '%s': %s lists them",
                        is_tenant ? "a tenant" : "it", node_text(key),
                        group == FOR_POLICY ? "'mvbox run --help'" : "docs/serve.md");
    if (!option->value)
        return read_switch(document, option, value, settings, error);
    /* Released policies may give their one proxy as a list, like the other fixed grants. */
    if (option->repetition >= REPEAT_ADDS || option->ceiling == CEILING_ALL)
        return read_list(document, option, value, settings, error);
    return document_read_value(document, option, value, settings, error);
}

bool document_apply(const struct document *document, const struct setting *setting, void *target,
                    struct error *error)
{
    return setting_apply(setting, target, error) ||
           document_fail(document, setting->line, error, "%s", error->message);
}
