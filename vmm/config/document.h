/* A file of settings: one document of YAML or JSON. Policies and the server's configuration are
 * such files. */
#pragma once

#include <yaml.h>

#include "base/error.h"

/* Over the `pairs` of a mapping, or the `items` of a sequence. */
#define EACH(item, stack) for (__auto_type(item) = (stack).start; (item) < (stack).top; (item)++)

struct document {
    const char *kind; /* what messages call it, such as "policy" */
    const char *path;
    yaml_document_t tree;
};

/* Set `kind` and `path`, and zero the rest. A second document is refused, since it would be passed
 * over. Call document_free() also after a failure. */
bool document_load(struct document *document, size_t max_size, struct error *error);
void document_free(struct document *document);

/* NULL if the file is empty. */
const yaml_node_t *document_root(struct document *document);
const yaml_node_t *document_node(struct document *document, int index);

/* Fails, with the file and the line of `mark`. */
bool document_fail(const struct document *document, yaml_mark_t mark, struct error *error,
                   const char *format, ...) PRINTF(4, 5);

/* NULL unless it is a scalar that a C string can hold. */
const char *node_text(const yaml_node_t *node);

/* Whether it is nothing, ~ or null. */
bool node_is_null(const yaml_node_t *node);
