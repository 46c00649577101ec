/* Reads settings from a file that holds one document of YAML or JSON: a policy, or the server's
 * configuration. A typo must never loosen a setting, so whatever is not understood is an error. */
#pragma once

#include <yaml.h>

#include "config/option.h"

#define DOCUMENT_VERSION "1"

/* Loops over the `pairs` of a mapping, or the `items` of a sequence. */
#define EACH(item, stack) for (__auto_type(item) = (stack).start; (item) < (stack).top; (item)++)

struct document {
    const char *kind; /* what messages call it, such as "policy" */
    const char *path;
    struct buffer text;
    yaml_document_t tree;
    struct buffer values; /* of char *: the values of the settings that were read */
};

/* Set `kind` and `path`, and zero the rest. Returns the top mapping, with its keys and version
 * checked; or NULL. Call document_free() in both cases, once the settings are no longer used. */
const yaml_node_t *document_load(struct document *document, size_t max_size, struct error *error);
void document_free(struct document *document);

const yaml_node_t *document_node(struct document *document, int index);

/* Fails unless the node is a mapping with distinct words for keys. Messages call it `what`. */
bool document_check_mapping(struct document *document, const yaml_node_t *node, const char *what,
                            struct error *error);

/* Appends to `settings` what one pair of a checked mapping says. Its key must be an option of
 * `group`. A relative path is made to start from the file's folder. */
bool document_read_pair(struct document *document, const yaml_node_pair_t *pair, uint32_t group,
                        struct buffer *settings, struct error *error);

/* Appends one value of an option. */
bool document_read_value(struct document *document, const struct option *option,
                         const yaml_node_t *node, struct buffer *settings, struct error *error);

/* Appends a copy of the value, with the file's folder put before a relative path. */
void document_add_value(struct document *document, const struct option *option, const char *value,
                        size_t line, struct buffer *settings);

/* Like setting_apply(), but an error names the file and the line. */
bool document_apply(const struct document *document, const struct setting *setting, void *target,
                    struct error *error);

/* Fails with the file and the line. Also names a character there that only looks right. */
bool document_fail(const struct document *document, size_t line, struct error *error,
                   const char *format, ...) PRINTF(4, 5);

/* Returns NULL unless the node is a scalar that a C string can hold. */
const char *node_text(const yaml_node_t *node);

/* Whether the node is empty, ~ or null. */
bool node_is_null(const yaml_node_t *node);

static inline size_t node_line(const yaml_node_t *node)
{
    return node->start_mark.line + 1;
}
