#include "config/secret_file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistr.h>

#include "config/lookalike.h"

#define BLANKS " \t\r\n"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

void secret_text_wipe(struct secret_text *text)
{
    explicit_bzero(text, sizeof *text);
}

/* What people leave around a value, and a server would take for a wrong key; or NULL. */
static const char *find_extra(const char *name, const char *value, size_t size)
{
    if (strncmp(value, name, strlen(name)) == 0 && value[strlen(name)] == '=' &&
        size > strlen(name) + strlen("=="))
        return "the name and the = before it";
    if (size > 1 && strchr("\"'", *value) && *value && value[size - 1] == *value)
        return "the quotes around it";
    return strstr(value, NO_BREAK_SPACE) ? "the no-break space" : NULL;
}

/* The errors do not quote the path, since a user may have typed the value in its place. */
bool secret_file_read(const char *name, const char *path, struct secret_text *text,
                      struct error *error)
{
    char *value = text->value;
    struct stat status;
    autoclose int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd >= 0 && fstat(fd, &status) == 0 && !S_ISREG(status.st_mode))
        return fail_as(error, ERROR_INPUT,
                       "the --secret-file of %s is not a plain file, which can be read again: save "
                       "the value in one",
                       name);
    ssize_t got = fd < 0 ? -1 : read(fd, value, sizeof text->value - 1);
    if (got < 0)
        return fail_errno_as(error, ERROR_INPUT, "cannot read the --secret-file of %s", name);

    size_t size = (size_t)got, start = 0;
    value[size] = '\0';
    if (strncmp(value, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        start = strlen(BYTE_ORDER_MARK);
    /* No value begins or ends with these. */
    start += strspn(value + start, BLANKS);
    while (size > start && value[size - 1] && strchr(BLANKS, value[size - 1]))
        size--;
    bool is_whole = got < (ssize_t)sizeof text->value - 1;
    memmove(value, value + start, size -= start);
    value[size] = '\0';
    const char *extra = find_extra(name, value, size);
    if (extra)
        return fail_as(error, ERROR_INPUT,
                       "the --secret-file of %s must hold only the value: remove %s", name, extra);
    return (is_whole && gateway_secret_fits(value, size) &&
            !u8_check((const uint8_t *)value, size)) ||
           fail_as(
               error, ERROR_INPUT,
               "the --secret-file of %s must hold only the value, in UTF-8: " GATEWAY_SECRET_FORM,
               name);
}
