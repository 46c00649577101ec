#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_set(struct error *error, enum error_code code, int number, const char *format, ...)
{
    /* The arguments may include the old message, to put it in context. */
    char text[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    /* If both do not fit, the message is cut, so that errno's reason is kept. */
    const char *reason = number ? strerror(number) : "";
    int room = (int)(sizeof text - strlen(reason) - sizeof ": ");
    snprintf(error->message, sizeof error->message, "%.*s%s%s", room, text, number ? ": " : "",
             reason);

    bool shortage = number == ENOMEM || number == EAGAIN || number == EMFILE || number == ENFILE;
    bool of_host =
        code == ERROR_HOST || code == ERROR_INPUT || code == ERROR_OUTPUT || code == ERROR_IMAGE;
    error->code = of_host && shortage ? ERROR_BUSY : code;
}

const char *error_name(enum error_code code)
{
    static const char *const names[ERROR_CODES] = {
        [ERROR_HOST] = "host",     [ERROR_USAGE] = "usage",         [ERROR_INPUT] = "input",
        [ERROR_OUTPUT] = "output", [ERROR_IMAGE] = "image",         [ERROR_NO_KVM] = "no_kvm",
        [ERROR_STRICT] = "strict", [ERROR_BUSY] = "busy",           [ERROR_GUEST] = "guest",
        [ERROR_SNAPSHOT] = "host", [ERROR_CANCELLED] = "cancelled", [ERROR_STOPPED] = "stopped",
        [ERROR_SETUP] = "setup",
    };
    return names[code];
}
