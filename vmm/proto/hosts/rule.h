/* Parses hosts, and the rules that allow them, into a canonical form. mvbox links this code
 * statically, so it uses nothing but libc and libidn2. */
#pragma once

#include "base/error.h"
#include "proto/gateway.h"

enum host_kind {
    HOST_NAME,
    HOST_WILDCARD, /* names beneath `name`, at any depth, but not `name` itself */
    HOST_NETWORK,  /* a range of addresses; one address has a prefix of 128 bits */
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

/* Parses one name or one address, in any spelling. The `size` bytes of `text` may be hostile. */
bool host_parse(const char *text, size_t size, struct host *host);

/* Parses a host and an optional port, as in a URL. Sets *port to 0 if there is none. */
bool host_parse_authority(const char *text, size_t size, struct host *host, uint16_t *port);

/* Makes a host from the 4 bytes of an AF_INET address, or the 16 of an AF_INET6 address. */
void host_from_address(struct host *host, int family, const void *address);
bool host_is_ipv4(const struct host *host);

/* The next four parse the values of options. They fail with ERROR_USAGE, and a message that quotes
 * the text and shows the right form. */

/* Parses the HOST[:PORT] of --allow: a name, *.name, an address, [an IPv6 address], or a network in
 * CIDR notation. The ports are 80 and 443 if none is given. */
bool rule_parse(const char *text, struct rule *rule, struct error *error);

/* Parses the HOST[:PORT] of --secret: one name or address. The port is 443 if none is given. */
bool rule_parse_binding(const char *text, struct rule *rule, struct error *error);

/* Parses the HOST=ADDRESS of --resolve. */
bool rule_parse_pin(const char *text, struct host *name, struct host *address, struct error *error);

/* Parses the HOST:PORT, or http://HOST:PORT, of --proxy. */
bool rule_parse_proxy(const char *text, struct rule *rule, struct error *error);

/* Whether `outer` includes every host of `inner`. For rules, it must include every port too. */
bool host_covers(const struct host *outer, const struct host *inner);
bool rule_covers(const struct rule *outer, const struct rule *inner);
