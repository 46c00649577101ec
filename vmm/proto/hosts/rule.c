#include "proto/hosts/rule.h"

#include <arpa/inet.h>
#include <idn2.h>
#include <string.h>

#define MAX_TEXT 1024 /* a name can be longer in UTF-8 than in its canonical form */
#define MAX_NAME 253
#define MAX_LABEL 63
#define ADDRESS_BITS 128
#define DIGITS "0123456789"

static const uint8_t ipv4_prefix[12] = {[10] = 0xff, [11] = 0xff};

/* The parts of HOST[/BITS][:PORT], which point into `copy`. A part that is absent is NULL. */
struct parts {
    char copy[MAX_TEXT];
    char *host, *bits, *port;
};

bool host_is_ipv4(const struct host *host)
{
    return host->kind == HOST_NETWORK && !memcmp(host->address, ipv4_prefix, sizeof ipv4_prefix);
}

void host_from_address(struct host *host, int family, const void *address)
{
    size_t size = family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
    *host = (struct host){.kind = HOST_NETWORK, .prefix_bits = ADDRESS_BITS};
    memcpy(host->address, ipv4_prefix, sizeof ipv4_prefix);
    memcpy(host->address + sizeof host->address - size, address, size);
    if (host_is_ipv4(host))
        inet_ntop(AF_INET, host->address + sizeof ipv4_prefix, host->name, sizeof host->name);
    else
        inet_ntop(AF_INET6, host->address, host->name, sizeof host->name);
}

static bool copy_text(char copy[MAX_TEXT], const char *text, size_t size)
{
    if (size >= MAX_TEXT || memchr(text, 0, size))
        return false;
    memcpy(copy, text, size);
    copy[size] = 0;
    return true;
}

/* Rewrites a name in lower-case ASCII. IDNA is applied only to a name that is not ASCII, because
 * many ASCII names in real use break its rules. */
static bool fold_name(char name[MAX_TEXT])
{
    bool ascii = true;
    for (char *c = name; *c; c++) {
        ascii &= (uint8_t)*c < 0x80;
        if (*c >= 'A' && *c <= 'Z')
            *c += 'a' - 'A';
    }
    if (ascii)
        return true;
    autofree char *encoded = NULL;
    return idn2_lookup_u8((uint8_t *)name, (uint8_t **)&encoded, IDN2_NONTRANSITIONAL) == IDN2_OK &&
           copy_text(name, encoded, strlen(encoded));
}

/* Returns the last label, or NULL unless all are well-formed. */
static const char *check_labels(const char *name)
{
    for (;;) {
        size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyz-_" DIGITS);
        if (size == 0 || size > MAX_LABEL)
            return NULL;
        if (name[size] != '.')
            return name[size] ? NULL : name;
        name += size + 1;
    }
}

bool host_parse(const char *text, size_t size, struct host *host)
{
    char name[MAX_TEXT];
    struct in6_addr address;
    if (!copy_text(name, text, size))
        return false;
    if (inet_pton(AF_INET6, name, &address) == 1) {
        host_from_address(host, AF_INET6, &address);
        return true;
    }
    if (!fold_name(name))
        return false;
    size = strlen(name);
    if (size > 0 && name[size - 1] == '.')
        name[--size] = 0;
    const char *last = check_labels(name);
    if (!last || size > MAX_NAME)
        return false;

    /* Any text that a resolver would take for an address, such as 0x7f.1, must count as an address
     * here too. */
    struct in_addr ipv4;
    if (inet_aton(name, &ipv4)) {
        host_from_address(host, AF_INET, &ipv4);
        return true;
    }
    *host = (struct host){.kind = HOST_NAME};
    memcpy(host->name, name, size + 1);
    return last[strspn(last, DIGITS)] != 0;
}

/* Ends `text` at the first `separator`, and returns what follows it. Returns NULL if there is
 * none. */
static char *cut(char *text, char separator)
{
    char *at = strchr(text, separator);
    if (at)
        *at++ = 0;
    return at;
}

static bool split(const char *text, size_t size, struct parts *parts)
{
    char *host = parts->copy;
    if (!copy_text(host, text, size))
        return false;
    parts->port = NULL;
    if (*host == '[') {
        char *rest = cut(++host, ']');
        if (!rest || !strchr(host, ':'))
            return false;
        parts->host = host;
        parts->port = cut(rest, ':');
        parts->bits = cut(*rest ? rest : host, '/');
        return !*rest;
    }
    parts->host = host;
    parts->bits = cut(host, '/');
    if (parts->bits)
        parts->port = cut(parts->bits, ':');
    else if (strchr(host, ':') == strrchr(host, ':')) /* more colons make an IPv6 address */
        parts->port = cut(host, ':');
    return true;
}

static bool parse_number(const char *text, unsigned most, unsigned *number)
{
    size_t size = strspn(text, DIGITS);
    if (size == 0 || size > 5 || text[size])
        return false;
    *number = (unsigned)strtoul(text, NULL, 10);
    return *number <= most;
}

static bool parse_port(const char *text, uint16_t *port)
{
    unsigned number = 0;
    if (text && (!parse_number(text, UINT16_MAX, &number) || number == 0))
        return false;
    *port = (uint16_t)number;
    return true;
}

bool host_parse_authority(const char *text, size_t size, struct host *host, uint16_t *port)
{
    struct parts parts;
    return split(text, size, &parts) && !parts.bits && parse_port(parts.port, port) &&
           host_parse(parts.host, strlen(parts.host), host);
}

static bool address_bit(const struct host *host, unsigned index)
{
    return host->address[index / 8] & (0x80 >> index % 8);
}

/* An address with a bit set beyond its prefix, such as 10.1.2.3/8, is refused. It is probably a
 * typing error, and would allow more than was meant. */
static bool parse_prefix(const struct parts *parts, struct host *host)
{
    unsigned width = strchr(parts->host, ':') ? ADDRESS_BITS : 32, bits;
    if (host->kind != HOST_NETWORK || !parse_number(parts->bits, width, &bits))
        return false;
    host->prefix_bits = ADDRESS_BITS - width + bits;
    for (unsigned i = host->prefix_bits; i < ADDRESS_BITS; i++) {
        if (address_bit(host, i))
            return false;
    }
    return true;
}

static bool parse_pattern(const struct parts *parts, struct host *host)
{
    bool wildcard = !strncmp(parts->host, "*.", 2);
    const char *name = parts->host + (wildcard ? 2 : 0);
    if (!host_parse(name, strlen(name), host) || (wildcard && host->kind != HOST_NAME))
        return false;
    if (wildcard)
        host->kind = HOST_WILDCARD;
    return !parts->bits || parse_prefix(parts, host);
}

bool rule_parse(const char *text, struct rule *rule, struct error *error)
{
    struct parts parts;
    uint16_t port;
    if (!split(text, strlen(text), &parts) || !parse_port(parts.port, &port) ||
        !parse_pattern(&parts, &rule->host))
        return fail_as(error, ERROR_USAGE,
                       "cannot allow '%.200s': write HOST[:PORT], such as api.example.com, "
                       "*.example.com:8443, [2001:db8::1]:443 or 10.0.0.0/8",
                       text);
    rule->ports[0] = port ? port : 80;
    rule->ports[1] = port ? port : 443;
    return true;
}

bool rule_parse_binding(const char *text, struct rule *rule, struct error *error)
{
    uint16_t port;
    if (!host_parse_authority(text, strlen(text), &rule->host, &port))
        return fail_as(error, ERROR_USAGE,
                       "cannot bind a secret to '%.200s': write one HOST[:PORT], such as "
                       "api.example.com",
                       text);
    rule->ports[0] = rule->ports[1] = port ? port : 443;
    return true;
}

bool rule_parse_pin(const char *text, struct host *name, struct host *address, struct error *error)
{
    const char *equals = strchr(text, '=');
    uint16_t port;
    if (!equals || !host_parse(text, (size_t)(equals - text), name) || name->kind != HOST_NAME ||
        !host_parse_authority(equals + 1, strlen(equals + 1), address, &port) || port ||
        address->kind != HOST_NETWORK)
        return fail_as(error, ERROR_USAGE,
                       "cannot pin '%.200s': write HOST=ADDRESS, such as api.example.com=10.0.0.7",
                       text);
    return true;
}

bool rule_parse_proxy(const char *text, struct rule *rule, struct error *error)
{
    /* This message does not quote the text, because the text may hold a password. */
    if (strchr(text, '@'))
        return fail_as(error, ERROR_USAGE, "cannot use a proxy that needs a user: write HOST:PORT");
    const char *start = text + (strncasecmp(text, "http://", 7) ? 0 : 7);
    size_t size = strlen(start);
    if (size > 0 && start[size - 1] == '/')
        size--;
    uint16_t port;
    if (!host_parse_authority(start, size, &rule->host, &port) || !port)
        return fail_as(error, ERROR_USAGE,
                       "cannot use the proxy '%.200s': write HOST:PORT or http://HOST:PORT", text);
    rule->ports[0] = rule->ports[1] = port;
    return true;
}

static bool is_beneath(const char *name, const char *parent)
{
    size_t size = strlen(name), tail = strlen(parent);
    return size > tail && name[size - tail - 1] == '.' && !strcmp(name + size - tail, parent);
}

bool host_covers(const struct host *outer, const struct host *inner)
{
    if ((outer->kind == HOST_NETWORK) != (inner->kind == HOST_NETWORK))
        return false;
    if (outer->kind != HOST_NETWORK)
        return (outer->kind == inner->kind && !strcmp(outer->name, inner->name)) ||
               (outer->kind == HOST_WILDCARD && is_beneath(inner->name, outer->name));
    for (unsigned i = 0; i < outer->prefix_bits; i++) {
        if (address_bit(outer, i) != address_bit(inner, i))
            return false;
    }
    return outer->prefix_bits <= inner->prefix_bits;
}

bool rule_covers(const struct rule *outer, const struct rule *inner)
{
    for (size_t i = 0; i < COUNT(inner->ports); i++) {
        if (inner->ports[i] != outer->ports[0] && inner->ports[i] != outer->ports[1])
            return false;
    }
    return host_covers(&outer->host, &inner->host);
}
