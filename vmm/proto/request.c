#include "proto/request.h"

#include <string.h>

#include "base/file/io.h"

static uint32_t append_strings(struct buffer *out, char *const *strings)
{
    uint32_t count = 0;
    for (; strings[count]; count++)
        buffer_append(out, strings[count], strlen(strings[count]) + 1);
    return count;
}

void request_write(struct buffer *out, char *const *arguments, char *const *variables,
                   const void *body, size_t body_size)
{
    autobuffer struct buffer strings = {0};
    struct request_header header = {.body_size = (uint32_t)body_size};
    header.argument_count = append_strings(&strings, arguments);
    header.variable_count = append_strings(&strings, variables);
    header.strings_size = (uint32_t)strings.size;
    buffer_append(out, &header, sizeof header);
    buffer_append(out, buffer_data(&strings), strings.size);
    buffer_append(out, body, body_size);
}

bool request_read(int fd, struct request *request)
{
    struct request_header header;
    if (!io_read_all(fd, &header, sizeof header))
        return false;
    size_t count = (size_t)header.argument_count + header.variable_count;
    errno = E2BIG;
    if (header.strings_size > REQUEST_MAX_SIZE || count > header.strings_size ||
        header.argument_count == 0)
        return false;

    /* The NULs after the strings end any that the header promises and that are missing. */
    char **list = must(calloc(1, (count + 2) * sizeof *list + header.strings_size + count));
    char *string = (char *)(list + count + 2);
    request->arguments = list;
    request->variables = list + header.argument_count + 1;
    if (!io_read_all(fd, string, header.strings_size))
        return false;
    for (size_t i = 0; i < count; i++, string += strlen(string) + 1)
        list[i + (i >= header.argument_count)] = string;
    return true;
}
