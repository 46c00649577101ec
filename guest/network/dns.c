#include "guest/network/dns.h"

#include <arpa/nameser.h>
#include <ctype.h>
#include <netinet/in.h>
#include <string.h>

#define TTL_SECONDS 60

struct address_record {
    uint16_t name, type, class;
    uint32_t ttl;
    uint16_t size;
    uint32_t address;
} __attribute__((packed));

/* Returns where the name ends in the packet; 0 unless it is whole, and followed by its type and
 * class. The first name of a packet has nothing to point back to. */
static size_t read_name(const uint8_t *packet, size_t size, char name[DNS_MAX_NAME + 1])
{
    size_t at = NS_HFIXEDSZ, length = 0;
    while (at < size && packet[at] != 0) {
        size_t label = packet[at++];
        if (label > NS_MAXLABEL || label > size - at || length + !!length + label > DNS_MAX_NAME)
            return 0;
        if (length > 0)
            name[length++] = '.';
        for (; label > 0; label--)
            name[length++] = (char)(packet[at++] ? tolower(packet[at - 1]) : '?');
    }
    name[length] = '\0';
    return range_within(at, 1 + NS_QFIXEDSZ, size) ? at + 1 : 0;
}

static uint32_t find_or_add(struct dns *dns, const char *name)
{
    for (uint32_t i = 0; i < MIN(dns->count, DNS_MAX_NAMES); i++)
        if (strcmp(dns->names[i], name) == 0)
            return i;
    if (!dns->names)
        dns->names = must(calloc(DNS_MAX_NAMES, sizeof *dns->names));
    uint32_t slot = dns->count++ % DNS_MAX_NAMES;
    free(dns->names[slot]);
    dns->names[slot] = must(strdup(name));
    dns->reported[slot] = false;
    return slot;
}

static uint32_t assign(struct dns *dns, const char *name, const char **fresh)
{
    uint32_t slot = find_or_add(dns, name);
    *fresh = dns->reported[slot] ? NULL : dns->names[slot];
    dns->reported[slot] = true;
    return DNS_FIRST_ADDRESS + slot;
}

/* apt asks for an SRV record of each mirror before it asks for the mirror's address. */
static const char *host_of_service(const char *name)
{
    static const char *const services[] = {"_http._tcp.", "_https._tcp."};
    for (size_t i = 0; i < COUNT(services); i++)
        if (strncmp(name, services[i], strlen(services[i])) == 0)
            return name + strlen(services[i]);
    return name;
}

void dns_start_job(struct dns *dns)
{
    memset(dns->reported, 0, MIN(dns->count, DNS_MAX_NAMES) * sizeof *dns->reported);
}

size_t dns_answer(struct dns *dns, uint8_t packet[DNS_MAX_PACKET], size_t size, const char **fresh)
{
    HEADER query;
    *fresh = NULL;
    if (size < sizeof query)
        return 0;
    memcpy(&query, packet, sizeof query);
    if (query.qr)
        return 0;

    char name[DNS_MAX_NAME + 1];
    size_t end = read_name(packet, size, name);
    HEADER answer = {.id = query.id, .qr = 1, .opcode = query.opcode, .rd = query.rd, .ra = 1};
    if (query.opcode != ns_o_query || ntohs(query.qdcount) != 1 || end == 0) {
        answer.rcode = ns_r_formerr;
        memcpy(packet, &answer, sizeof answer);
        return sizeof answer;
    }

    bool wants_service = (packet[end] << 8 | packet[end + 1]) == ns_t_srv;
    uint32_t address = assign(dns, wants_service ? host_of_service(name) : name, fresh);
    /* A name has no record of any other type. */
    const struct address_record record = {
        htons(NS_CMPRSFLGS << 8 | NS_HFIXEDSZ), htons(ns_t_a), htons(ns_c_in), htonl(TTL_SECONDS),
        htons(sizeof record.address),           htonl(address)};
    bool wants_address = memcmp(packet + end, (const char *)&record + 2, NS_QFIXEDSZ) == 0;
    answer.qdcount = htons(1);
    answer.ancount = htons(wants_address);
    memcpy(packet, &answer, sizeof answer);
    memcpy(packet + end + NS_QFIXEDSZ, &record, sizeof record);
    return end + NS_QFIXEDSZ + (wants_address ? sizeof record : 0);
}

const char *dns_name(const struct dns *dns, uint32_t address)
{
    uint32_t slot = address - DNS_FIRST_ADDRESS;
    return slot < MIN(dns->count, DNS_MAX_NAMES) ? dns->names[slot] : NULL;
}

void dns_free(struct dns *dns)
{
    for (size_t i = 0; i < MIN(dns->count, DNS_MAX_NAMES); i++)
        free(dns->names[i]);
    free(dns->names);
    *dns = (struct dns){0};
}
