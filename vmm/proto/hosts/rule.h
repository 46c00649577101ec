/* Hosts and the rules that allow them, in canonical form. The broker links rule.c too, and
 * statically, so it needs nothing but libc and libidn2. */
#pragma once

#include "base/error.h"
#include "proto/gateway.h"

enum host_kind {
    HOST_NAME,
    HOST_WILDCARD, /* names beneath `name`, at any depth, but not `name` itself */
    HOST_NETWORK,  /* an address is a network of 128 bits */
};

struct host {
    enum host_kind kind;
    char name[GATEWAY_HOST_SIZE]; /* lower-case ASCII (IDNA), no trailing dot; or the address */
    uint8_t address[16];          /* IPv4 as ::ffff:a.b.c.d */
    unsigned prefix_bits;
};

struct rule {
    struct host host;
    uint16_t ports[2]; /* the second may repeat the first */
};

/* One name or one address, in any spelling, from `size` bytes of unknown origin. */
bool host_parse(const char *text, size_t size, struct host *host);

/* The same with an optional port, as in a URL. *port is 0 if there is none. */
bool host_parse_authority(const char *text, size_t size, struct host *host, uint16_t *port);

/* From the 4 or 16 bytes of an address of the family AF_INET or AF_INET6. */
void host_from_address(struct host *host, int family, const void *address);
bool host_is_ipv4(const struct host *host);

/* These fail with ERROR_USAGE, and a message that quotes the text and shows the right form. */

/* HOST[:PORT] of --allow: a name, *.name, an address, [an IPv6 address], or CIDR. Without a
 * port, 80 and 443. */
bool rule_parse(const char *text, struct rule *rule, struct error *error);

/* HOST[:PORT] of --secret: one name or address. Without a port, 443. */
bool rule_parse_binding(const char *text, struct rule *rule, struct error *error);

/* HOST=ADDRESS of --resolve. */
bool rule_parse_pin(const char *text, struct host *name, struct host *address, struct error *error);

/* HOST:PORT, or http://HOST:PORT, of an upstream proxy. */
bool rule_parse_proxy(const char *text, struct rule *rule, struct error *error);

/* Whether `outer` includes every host of `inner`; and for rules, every port too. */
bool host_covers(const struct host *outer, const struct host *inner);
bool rule_covers(const struct rule *outer, const struct rule *inner);
