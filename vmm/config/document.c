#include "config/document.h"

#include <fcntl.h>
#include <stdarg.h>
#include <string.h>

#include "base/buffer.h"

bool document_fail(const struct document *document, yaml_mark_t mark, struct error *error,
                   const char *format, ...)
{
    char text[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return misused(error, "the %s '%s', line %zu: %s", document->kind, document->path,
                   mark.line + 1, text);
}

const yaml_node_t *document_root(struct document *document)
{
    return yaml_document_get_root_node(&document->tree);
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
    return document_fail(document, parser->problem_mark, error, "this is not YAML: %s%s",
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
            return document_fail(document, root->start_mark, error,
                                 "a second document begins here: a %s is one", document->kind);
        ended = !root;
    }
    return true;
}

bool document_load(struct document *document, size_t max_size, struct error *error)
{
    autoclose int fd = open(document->path, O_RDONLY | O_CLOEXEC);
    autobuffer struct buffer text = {0};
    if (fd < 0 || !buffer_read_file(&text, fd, max_size))
        return fail_errno_as(error, ERROR_INPUT, "cannot read the %s '%s'", document->kind,
                             document->path);
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        abort();
    yaml_parser_set_input_string(&parser, (const uint8_t *)buffer_data(&text), text.size);
    bool valid =
        parse(document, &parser, &document->tree, error) && check_rest(document, &parser, error);
    yaml_parser_delete(&parser);
    return valid;
}

void document_free(struct document *document)
{
    yaml_document_delete(&document->tree);
}
