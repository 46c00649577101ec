#include "config/publish.h"

#include <arpa/inet.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"

static bool parse_port(const char *text, uint16_t *port)
{
    uint64_t number;
    if (!units_parse_count(text, &number) || number == 0 || number > UINT16_MAX)
        return false;
    *port = (uint16_t)number;
    return true;
}

static bool parse_address(char *text, uint16_t port, union socket_address *address)
{
    size_t size = strlen(text);
    if (*text != '[' || text[size - 1] != ']') {
        address->ipv4 = (struct sockaddr_in){AF_INET, htons(port)};
        return inet_pton(AF_INET, text, &address->ipv4.sin_addr) == 1;
    }
    text[size - 1] = '\0';
    address->ipv6 = (struct sockaddr_in6){AF_INET6, htons(port)};
    return inet_pton(AF_INET6, text + 1, &address->ipv6.sin6_addr) == 1;
}

/* Cuts `text` at its last `separator`, and returns what followed that; NULL if it has none. */
static const char *cut_last(char *text, char separator)
{
    char *at = strrchr(text, separator);
    if (at)
        *at++ = '\0';
    return at;
}

bool publication_parse(const char *text, struct publication *publication, struct error *error)
{
    autofree char *rest = text_copy(text, SIZE_MAX);
    char loopback[] = "127.0.0.1";
    const char *guest = cut_last(rest, ':'), *host = cut_last(rest, ':');
    const char *last = guest ?: cut_last(rest, '-');
    uint16_t port;
    return (parse_port(guest ?: rest, &publication->first) &&
            parse_port(last ?: rest, &publication->last) &&
            publication->first <= publication->last && parse_port(host ?: rest, &port) &&
            parse_address(host ? rest : loopback, port, &publication->host)) ||
           misused(error,
                   "--publish is '%s': give [ADDRESS:]HOST:GUEST or one PORT, such as 8080:3000, "
                   "with TCP ports from 1 to 65535 and an address in numbers",
                   text);
}
