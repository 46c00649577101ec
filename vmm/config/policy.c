/* Reading a policy file. A typo must never loosen a policy, so nothing is passed over. */
#include "config/policy.h"

#include <stdarg.h>
#include <string.h>

#include "config/document.h"

#define MAX_SIZE MIB
#define TOKEN "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz-"

struct reader {
    struct policy *policy;
    struct grants *grants;
    struct document document;
    struct error *error;
};

#define bad(reader, node, ...)                                                                     \
    document_fail(&(reader)->document, (node)->start_mark, (reader)->error, __VA_ARGS__)

bool policy_fail(const struct policy *policy, size_t line, struct error *error, const char *format,
                 ...)
{
    char text[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return fail_as(error, ERROR_USAGE, "the policy '%s', line %zu: %s", policy->path, line, text);
}

static const yaml_node_t *node_at(struct reader *reader, int index)
{
    return document_node(&reader->document, index);
}

static bool check_keys(struct reader *reader, const yaml_node_t *mapping)
{
    EACH (pair, mapping->data.mapping.pairs) {
        const yaml_node_t *key = node_at(reader, pair->key);
        if (!node_text(key))
            return bad(reader, key, "a key must be a word");
        for (const yaml_node_pair_t *earlier = mapping->data.mapping.pairs.start; earlier < pair;
             earlier++)
            if (strcmp(node_text(node_at(reader, earlier->key)), node_text(key)) == 0)
                return bad(reader, key, "the key '%s' is repeated: keep one", node_text(key));
    }
    return true;
}

/* The name that the help gives to a value says what it holds. */
const char *policy_find_path(const struct option *option, const char *value)
{
    const char *kind = option->value ? option->value : "";
    if (strncmp(kind, "NAME=", strlen("NAME=")) == 0 && strchr(value, '=')) {
        kind += strlen("NAME=");
        value = strchr(value, '=') + 1;
    }
    if (strcmp(kind, "PROGRAM") == 0 || strcmp(kind, "NAME|PATH") == 0)
        return strchr(value, '/') ? value : NULL;
    bool is_path = !strcmp(kind, "FILE") || !strcmp(kind, "DIR") || !strcmp(kind, "PATH");
    return is_path && *value && strcmp(value, "-") != 0 ? value : NULL;
}

static bool add(struct reader *reader, const yaml_node_t *node, struct setting setting)
{
    const char *file = reader->policy->path, *slash = strrchr(file, '/');
    const char *value = setting.value;
    const char *path = value ? policy_find_path(setting.option, value) : NULL;
    int before = path ? (int)(path - value) : 0;
    int folder = path && *path != '/' && slash ? (int)(slash + 1 - file) : 0;
    char *copy = NULL;
    if (value && asprintf(&copy, "%.*s%.*s%s", before, value, folder, file, value + before) < 0)
        abort();
    setting.value = copy;
    setting.line = node->start_mark.line + 1;
    buffer_append(&reader->policy->settings, &setting, sizeof setting);
    return true;
}

static bool read_value(struct reader *reader, const struct option *option, const yaml_node_t *node)
{
    const char *text = node_text(node);
    if (!text || node_is_null(node))
        return bad(reader, node, "'%s' needs one value: %s", option->name, option->value);
    return add(reader, node, (struct setting){option, text});
}

static bool read_switch(struct reader *reader, const struct option *option, const yaml_node_t *node)
{
    const char *text = node_text(node) ? node_text(node) : "";
    bool off = strcasecmp(text, "false") == 0;
    return off || strcasecmp(text, "true") == 0
               ? add(reader, node, (struct setting){option, .off = off})
               : bad(reader, node, "'%s' must be true or false", option->name);
}

static bool read_filter(struct reader *reader, const char *key, const yaml_node_t *node,
                        json_t **list)
{
    bool methods = strcmp(key, "methods") == 0;
    const char *example = methods ? "[GET, HEAD]" : "[/v1/, /status]";
    if (node->type != YAML_SEQUENCE_NODE ||
        node->data.sequence.items.start == node->data.sequence.items.top)
        return bad(reader, node, "'%s' must be a list such as %s", key, example);
    *list = must(json_array());
    EACH (item, node->data.sequence.items) {
        const yaml_node_t *entry = node_at(reader, *item);
        const char *text = node_text(entry);
        if (!text || !*text ||
            (methods ? text[strspn(text, TOKEN)] != '\0' : *text != '/' || strpbrk(text, "*? ")))
            return bad(reader, entry, "'%s' must be a list such as %s%s", key, example,
                       methods ? "" : ", of prefixes with no wildcard or query");
        json_push(*list, json_text(text));
    }
    return true;
}

static bool read_narrowed_host(struct reader *reader, const struct option *option,
                               const yaml_node_t *node)
{
    const yaml_node_t *host = NULL;
    json_auto_t *methods = NULL;
    json_auto_t *paths = NULL;
    if (!check_keys(reader, node))
        return false;
    EACH (pair, node->data.mapping.pairs) {
        const yaml_node_t *key = node_at(reader, pair->key), *value = node_at(reader, pair->value);
        const char *name = node_text(key);
        if (strcmp(name, "host") == 0)
            host = value;
        else if (strcmp(name, "methods") != 0 && strcmp(name, "paths") != 0)
            return bad(reader, key, "a host has no key '%s': use host, methods and paths", name);
        else if (!read_filter(reader, name, value, *name == 'm' ? &methods : &paths))
            return false;
    }
    if (!host)
        return bad(reader, node, "this entry of 'allow' has no 'host'");
    if (!read_value(reader, option, host))
        return false;
    if (methods || paths)
        grants_narrow(reader->grants, node_text(host), json_incref(methods), json_incref(paths));
    return true;
}

static bool read_pairs(struct reader *reader, const struct option *option, const yaml_node_t *node)
{
    if (!check_keys(reader, node))
        return false;
    EACH (pair, node->data.mapping.pairs) {
        const yaml_node_t *key = node_at(reader, pair->key), *value = node_at(reader, pair->value);
        autofree char *text = NULL;
        if (!node_text(value) || strchr(node_text(key), '='))
            return bad(reader, key,
                       "each name of '%s' needs one value, and has no =", option->name);
        if (asprintf(&text, "%s=%s", node_text(key), node_text(value)) < 0)
            abort();
        add(reader, key, (struct setting){option, text});
    }
    return true;
}

static bool read_list(struct reader *reader, const struct option *option, const yaml_node_t *node)
{
    add(reader, node, (struct setting){option, .off = true});
    if (node->type == YAML_MAPPING_NODE && strchr(option->value, '='))
        return read_pairs(reader, option, node);
    if (node->type == YAML_MAPPING_NODE)
        return bad(reader, node, "'%s' must be a list: begin each entry with '- '", option->name);
    if (node->type != YAML_SEQUENCE_NODE)
        return node_is_null(node) || read_value(reader, option, node);
    EACH (item, node->data.sequence.items) {
        const yaml_node_t *entry = node_at(reader, *item);
        bool narrowed = entry->type == YAML_MAPPING_NODE && strcmp(option->name, "allow") == 0;
        if (!(narrowed ? read_narrowed_host : read_value)(reader, option, entry))
            return false;
    }
    return true;
}

static bool check_version(struct reader *reader, const yaml_node_t *root)
{
    EACH (pair, root->data.mapping.pairs) {
        const yaml_node_t *value = node_at(reader, pair->value);
        if (strcmp(node_text(node_at(reader, pair->key)), "version") == 0)
            return (node_text(value) && strcmp(node_text(value), "1") == 0) ||
                   bad(reader, value, "this mvbox reads version %d only", POLICY_VERSION);
    }
    return bad(reader, root, "it has no version: begin it with 'version: %d'", POLICY_VERSION);
}

static bool read_root(struct reader *reader)
{
    const yaml_node_t *root = document_root(&reader->document);
    if (!root || root->type != YAML_MAPPING_NODE)
        return policy_fail(reader->policy, 1, reader->error,
                           "it must be lines of 'key: value', beginning with 'version: %d'",
                           POLICY_VERSION);
    if (!check_keys(reader, root) || !check_version(reader, root))
        return false;
    EACH (pair, root->data.mapping.pairs) {
        const yaml_node_t *key = node_at(reader, pair->key), *value = node_at(reader, pair->value);
        const char *name = node_text(key);
        const struct option *option = option_find(name, strlen(name));
        if (strcmp(name, "version") == 0)
            continue;
        if (!option || option->ceiling == CEILING_NO_KEY)
            return bad(reader, key,
                       "there is no key '%s': the keys are the options of 'mvbox run --help'",
                       name);
        if (!(!option->value           ? read_switch
              : option_repeats(option) ? read_list
                                       : read_value)(reader, option, value))
            return false;
    }
    return true;
}

bool policy_load(struct policy *policy, const char *path, struct grants *grants,
                 struct error *error)
{
    *policy = (struct policy){path};
    struct reader reader = {policy, grants, {"policy", path}, error};
    bool valid = document_load(&reader.document, MAX_SIZE, error) && read_root(&reader);
    document_free(&reader.document);
    return valid;
}
