/* Feeds the parsers of hosts, rules and paths with up to three lines, and checks that what
 * they accept is canonical, and that covering is an order.
 * Covers: vmm/proto/hosts/rule.c vmm/gateway/http/path.c */
#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>

#include "gateway/http/path.h"
#include "proto/hosts/rule.h"
#include "tests/fuzz/support/fuzz.h"

static bool same_host(const struct host *one, const struct host *other)
{
    return one->kind == other->kind && !strcmp(one->name, other->name) &&
           !memcmp(one->address, other->address, sizeof one->address) &&
           one->prefix_bits == other->prefix_bits;
}

/* The name goes into certificates, requests to a proxy and the resolver as it is. */
static void check_canonical(const struct host *host)
{
    struct host again;
    size_t size = strlen(host->name);
    require(size > 0 && strspn(host->name, "abcdefghijklmnopqrstuvwxyz0123456789-_.:") == size);
    require(host_parse(host->name, size, &again) && same_host(host, &again));
    require(host->kind == HOST_NETWORK ||
            (!inet_aton(host->name, &(struct in_addr){0}) && !strchr(host->name, ':')));
}

static void check_host(const char *text)
{
    struct host host, shouted;
    char *upper = must(strdup(text));
    for (char *c = upper; *c; c++)
        *c = (char)toupper((uint8_t)*c);
    if (host_parse(text, strlen(text), &host)) {
        check_canonical(&host);
        require(host_parse(upper, strlen(upper), &shouted) && same_host(&host, &shouted));
    }
    free(upper);
}

static void check_other_forms(const char *text)
{
    struct error error;
    struct rule rule, allowed;
    struct host name, address;
    if (rule_parse_binding(text, &rule, &error)) {
        check_canonical(&rule.host);
        require(rule_parse(text, &allowed, &error) && rule_covers(&allowed, &rule));
    }
    if (rule_parse_proxy(text, &rule, &error))
        check_canonical(&rule.host);
    if (rule_parse_pin(text, &name, &address, &error)) {
        check_canonical(&name);
        check_canonical(&address);
        require(name.kind == HOST_NAME && address.kind == HOST_NETWORK);
    }
}

static void check_rule(const struct rule *rule)
{
    require(rule->ports[0] && rule->ports[1] && rule_covers(rule, rule));
    if (rule->host.kind == HOST_WILDCARD) {
        struct host parent = rule->host;
        parent.kind = HOST_NAME;
        require(!host_covers(&rule->host, &parent) && !host_covers(&parent, &rule->host));
    }
}

static void check_order(const struct rule *a, const struct rule *b, const struct rule *c)
{
    if (host_covers(&a->host, &b->host) && host_covers(&b->host, &a->host))
        require(same_host(&a->host, &b->host));
    if (rule_covers(a, b) && rule_covers(b, c))
        require(rule_covers(a, c));
}

static void check_path(const char *path, const char *prefix)
{
    if (!path_is_within(path, prefix))
        return;
    char *bare = must(strndup(path, strcspn(path, "?")));
    require(!strncmp(bare, prefix, strlen(prefix)));
    require(!strstr(bare, "/../") && !strcasestr(bare, "/%2e%2e/") && !strcasestr(bare, "/..%2f"));
    free(bare);
}

void fuzz_one(struct input input)
{
    struct host host;
    if (host_parse((const char *)input.data, input.size, &host))
        check_canonical(&host);

    char *text = must(strndup((const char *)input.data, input.size));
    char *rest = text;
    const char *lines[3];
    struct rule rules[COUNT(lines)];
    size_t count = 0;
    for (size_t i = 0; i < COUNT(lines); i++) {
        struct error error;
        lines[i] = rest ? strsep(&rest, "\n") : "";
        check_host(lines[i]);
        check_other_forms(lines[i]);
        if (rule_parse(lines[i], &rules[count], &error))
            check_rule(&rules[count++]);
    }
    if (count >= 2)
        check_order(&rules[0], &rules[1], &rules[count - 1]);
    check_path(lines[0], lines[1]);
    free(text);
}

void fuzz_seeds(void)
{
    static const char *const seeds[] = {
        "*.example.com\napi.example.com:443\nAPI.example.com.",
        "10.0.0.0/8\n10.1.0.0/16:80\n0x0a.1.2.3",
        "[2001:db8::1]:443\n2001:db8::/32\n::ffff:10.0.0.1",
        "b\303\274cher.example=192.0.2.1\nhttp://proxy.example:3128",
        "/v1/items/%2e%2e/x?a=b\n/v1/",
    };
    for (size_t i = 0; i < COUNT(seeds); i++) {
        struct buffer seed = {0};
        buffer_append(&seed, seeds[i], strlen(seeds[i]));
        fuzz_save(&seed);
    }
}
