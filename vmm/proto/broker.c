#include "proto/broker.h"

#include <stdio.h>

json_t *refusal_describe(enum problem problem, const char *format, va_list arguments)
{
    char message[1200];
    vsnprintf(message, sizeof message, format, arguments);
    return must(json_pack("{s:s, s:i, s:o}", "type", "refused", "problem", problem, "message",
                          json_text(message)));
}
