#include "proto/hosts/special.h"

struct range {
    const char *network, *reason;
};

static const struct range special_ipv4[] = {
    {"0.0.0.0/8", "this host"},
    {"10.0.0.0/8", "private"},
    {"100.64.0.0/10", "carrier-grade NAT, and Alibaba's metadata"},
    {"127.0.0.0/8", "loopback"},
    {"168.63.129.16/32", "Azure's host agent"},
    {"169.254.0.0/16", "link-local, and most clouds' metadata"},
    {"172.16.0.0/12", "private"},
    {"192.0.0.0/24", "protocol assignments, and Oracle's metadata"},
    {"192.88.99.0/24", "6to4 relays"},
    {"192.168.0.0/16", "private"},
    {"198.18.0.0/15", "benchmarks, and used as private"},
    {"224.0.0.0/3", "multicast, reserved and broadcast"},
};

static const struct range special_ipv6[] = {
    {"::/3", "loopback, NAT64 and the other forms that embed IPv4"},
    {"2001::/23", "protocol assignments, among them Teredo"},
    {"2002::/16", "6to4"},
    {"4000::/2", "reserved"},
    {"8000::/1", "unique local, link-local and multicast"},
};

bool special_range(const struct host *address, struct rule *range)
{
    bool ipv4 = host_is_ipv4(address);
    const struct range *ranges = ipv4 ? special_ipv4 : special_ipv6;
    size_t count = ipv4 ? COUNT(special_ipv4) : COUNT(special_ipv6);
    for (size_t i = 0; i < count; i++) {
        struct error error;
        if (!rule_parse(ranges[i].network, range, &error))
            abort();
        if (host_covers(&range->host, address))
            return true;
    }
    return false;
}
