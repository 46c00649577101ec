/* Reads a policy file. Beyond what document.c reads, an entry of "allow" may be a mapping. */
#include "config/policy.h"

#include <string.h>

#define MAX_SIZE MIB
#define METHOD_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz-"

/* Reads the "methods" or the "paths" of a host. */
static bool read_filter(struct document *file, const char *key, const yaml_node_t *node,
                        json_t **list, struct error *error)
{
    bool methods = strcmp(key, "methods") == 0;
    const char *example =
        methods ? "[GET, HEAD]" : "[/v1/, /status], of prefixes with no wildcard or query";
    if (node->type != YAML_SEQUENCE_NODE ||
        node->data.sequence.items.start == node->data.sequence.items.top)
        return document_fail(file, node_line(node), error, "'%s' must be a list such as %s", key,
                             example);
    *list = must(json_array());
    EACH (item, node->data.sequence.items) {
        const yaml_node_t *entry = document_node(file, *item);
        const char *text = node_text(entry);
        if (!text || !*text ||
            (methods ? text[strspn(text, METHOD_CHARACTERS)] != '\0'
                     : *text != '/' || strpbrk(text, "*? ")))
            return document_fail(file, node_line(entry), error, "'%s' must be a list such as %s",
                                 key, example);
        json_push(*list, json_text(text));
    }
    return true;
}

/* Reads an entry with "host", "methods" and "paths". Returns the host's node, or NULL. */
static const yaml_node_t *read_narrowed_host(struct document *file, const yaml_node_t *node,
                                             struct grants *grants, struct error *error)
{
    const yaml_node_t *host = NULL;
    json_auto_t *methods = NULL;
    json_auto_t *paths = NULL;
    if (!document_check_mapping(file, node, "a host", error))
        return NULL;
    EACH (pair, node->data.mapping.pairs) {
        const yaml_node_t *key = document_node(file, pair->key);
        const yaml_node_t *value = document_node(file, pair->value);
        const char *name = node_text(key);
        if (choice_index("host|methods|paths", name) < 0) {
            document_fail(file, node_line(key), error,
                          "a host has no key '%s': use host, methods and paths", name);
            return NULL;
        }
        if (strcmp(name, "host") == 0)
            host = value;
        else if (!read_filter(file, name, value, *name == 'm' ? &methods : &paths, error))
            return NULL;
    }
    if (!host)
        document_fail(file, node_line(node), error, "this entry of 'allow' has no 'host'");
    else if (node_text(host) && (methods || paths))
        grants_narrow(grants, node_text(host), json_incref(methods), json_incref(paths));
    return host;
}

static bool read_hosts(struct policy *policy, const yaml_node_t *list, struct grants *grants,
                       struct error *error)
{
    const struct option *allow = option_find(FOR_POLICY, "allow");
    settings_add(&policy->settings, (struct setting){allow, .line = node_line(list), .off = true});
    EACH (item, list->data.sequence.items) {
        const yaml_node_t *host = document_node(&policy->file, *item);
        if (host->type == YAML_MAPPING_NODE)
            host = read_narrowed_host(&policy->file, host, grants, error);
        if (!host || !document_read_value(&policy->file, allow, host, &policy->settings, error))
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
        const yaml_node_t *value = document_node(file, pair->value);
        bool lists_hosts = strcmp(node_text(document_node(file, pair->key)), "allow") == 0 &&
                           value->type == YAML_SEQUENCE_NODE;
        if (lists_hosts ? !read_hosts(policy, value, grants, error)
                        : !document_read_pair(file, pair, FOR_POLICY, &policy->settings, error))
            return false;
    }
    settings_warn_overridden(&policy->settings);
    return true;
}
