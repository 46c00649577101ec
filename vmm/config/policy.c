/* Reads a policy file. Beyond what document.c reads, an entry of "allow" or of "secret" may be a
 * mapping. */
#include "config/policy.h"

#include <string.h>

#define MAX_SIZE MIB
#define METHOD_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz-"

static bool is_method(const char *text)
{
    return !text[strspn(text, METHOD_CHARACTERS)];
}

bool policy_is_path_prefix(const char *text)
{
    return *text == '/' && !strpbrk(text, "*? ");
}

static bool is_header(const char *text)
{
    return !text[strspn(text, METHOD_CHARACTERS "0123456789_.")];
}

/* Reads the value of `key`, a list of texts for which `is_valid` holds. With no node, *list stays
 * NULL. */
static bool read_filter(struct document *file, const char *key, const yaml_node_t *node,
                        bool (*is_valid)(const char *text), const char *example, json_t **list,
                        struct error *error)
{
    if (!node)
        return true;
    if (node->type != YAML_SEQUENCE_NODE ||
        node->data.sequence.items.start == node->data.sequence.items.top)
        return document_fail(file, node_line(node), error, "'%s' must be a list such as %s", key,
                             example);
    *list = must(json_array());
    EACH (item, node->data.sequence.items) {
        const yaml_node_t *entry = document_node(file, *item);
        const char *text = node_text(entry);
        if (!text || !*text || !is_valid(text))
            return document_fail(file, node_line(entry), error, "'%s' must be a list such as %s",
                                 key, example);
        json_push(*list, json_text(text));
    }
    return true;
}

/* Sets `values` to the nodes of a mapping that may have the three `keys`. Messages call it
 * `what`. */
static bool read_keys(struct document *file, const yaml_node_t *node, const char *what,
                      const char *const keys[3], const yaml_node_t *values[3], struct error *error)
{
    if (!document_check_mapping(file, node, what, error))
        return false;
    EACH (pair, node->data.mapping.pairs) {
        const yaml_node_t *key = document_node(file, pair->key);
        size_t i = 0;
        while (i < 3 && strcmp(keys[i], node_text(key)) != 0)
            i++;
        if (i == 3)
            return document_fail(file, node_line(key), error,
                                 "%s has no key '%s': use %s, %s and %s", what, node_text(key),
                                 keys[0], keys[1], keys[2]);
        values[i] = document_node(file, pair->value);
    }
    return true;
}

static bool read_host(struct policy *policy, const struct option *option, const yaml_node_t *node,
                      struct grants *grants, struct error *error)
{
    struct document *file = &policy->file;
    const yaml_node_t *values[3] = {0};
    json_auto_t *methods = NULL, *paths = NULL;
    if (!read_keys(file, node, "a host", (const char *[]){"host", "methods", "paths"}, values,
                   error) ||
        !read_filter(file, "methods", values[1], is_method, "[GET, HEAD]", &methods, error) ||
        !read_filter(file, "paths", values[2], policy_is_path_prefix,
                     "[/v1/, /status], of prefixes with no wildcard or query", &paths, error))
        return false;
    if (!values[0])
        return document_fail(file, node_line(node), error, "this entry of 'allow' has no 'host'");
    if (node_text(values[0]) && (methods || paths))
        grants_narrow(grants, node_text(values[0]), json_incref(methods), json_incref(paths));
    return document_read_value(file, option, values[0], &policy->settings, error);
}

static bool read_secret(struct policy *policy, const struct option *option, const yaml_node_t *node,
                        struct grants *grants, struct error *error)
{
    struct document *file = &policy->file;
    const yaml_node_t *values[3] = {0};
    json_auto_t *headers = NULL;
    if (!read_keys(file, node, "a secret", (const char *[]){"name", "host", "headers"}, values,
                   error) ||
        !read_filter(file, "headers", values[2], is_header, "[Authorization, X-Api-Key]", &headers,
                     error))
        return false;
    if (!values[0] || !values[1] || !node_text(values[0]) || !node_text(values[1]))
        return document_fail(file, node_line(node), error,
                             "this entry of 'secret' needs one 'name' and one 'host'");
    json_auto_t *text = must(json_sprintf("%s@%s", node_text(values[0]), node_text(values[1])));
    if (headers)
        grants_limit_headers(grants, json_string_value(text), headers);
    document_add_value(file, option, json_string_value(text), node_line(node), &policy->settings);
    return true;
}

static bool read_entries(struct policy *policy, const char *key, const yaml_node_t *list,
                         struct grants *grants, struct error *error)
{
    const struct option *option = option_find(FOR_POLICY, key);
    settings_add(&policy->settings, (struct setting){option, .line = node_line(list), .off = true});
    EACH (item, list->data.sequence.items) {
        const yaml_node_t *entry = document_node(&policy->file, *item);
        if (entry->type == YAML_MAPPING_NODE
                ? !(strcmp(key, "allow") == 0 ? read_host : read_secret)(policy, option, entry,
                                                                         grants, error)
                : !document_read_value(&policy->file, option, entry, &policy->settings, error))
            return false;
    }
    return true;
}

bool policy_load(struct policy *policy, const char *path, struct grants *grants,
                 struct error *error)
{
    *policy = (struct policy){{"policy", path}};
    struct document *file = &policy->file;
    const yaml_node_t *root = document_load(file, MAX_SIZE, error);
    if (!root)
        return false;
    EACH (pair, root->data.mapping.pairs) {
        const char *key = node_text(document_node(file, pair->key));
        const yaml_node_t *value = document_node(file, pair->value);
        if (choice_index("allow|secret", key) >= 0 && value->type == YAML_SEQUENCE_NODE
                ? !read_entries(policy, key, value, grants, error)
                : !document_read_pair(file, pair, FOR_POLICY, &policy->settings, error))
            return false;
    }
    settings_warn_overridden(&policy->settings);
    return true;
}
