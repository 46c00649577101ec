#include "config/secret_file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistr.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

void secret_text_wipe(struct secret_text *text)
{
    explicit_bzero(text, sizeof *text);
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

    size_t size = (size_t)got, mark = strlen(BYTE_ORDER_MARK);
    if (size >= mark && memcmp(value, BYTE_ORDER_MARK, mark) == 0)
        memmove(value, value + mark, size -= mark);
    size -= size > 0 && value[size - 1] == '\n';
    size -= size > 0 && value[size - 1] == '\r';
    value[size] = '\0';
    return (gateway_secret_fits(value, size) && !u8_check((const uint8_t *)value, size)) ||
           fail_as(
               error, ERROR_INPUT,
               "the --secret-file of %s must hold only the value, in UTF-8: " GATEWAY_SECRET_FORM,
               name);
}
