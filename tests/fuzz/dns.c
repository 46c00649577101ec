/* Feeds the guest's resolver with queries. Each name that it reports must be the one that its
 * address stands for.
 * Covers: guest/network/dns.c */
#include "guest/network/dns.h"
#include "tests/fuzz/support/fuzz.h"

void fuzz_one(struct input input)
{
    struct dns dns = {0};
    while (input.size > 0) {
        uint16_t wanted;
        input_copy(&input, &wanted, sizeof wanted);
        struct input query = input_take(&input, wanted % (DNS_MAX_PACKET + 1));
        autofree uint8_t *packet = must(calloc(1, DNS_MAX_PACKET));
        memcpy(packet, query.data, query.size);
        const char *fresh;
        size_t size = dns_answer(&dns, packet, query.size, &fresh);
        require(size <= DNS_MAX_PACKET && (size == 0 || memcmp(packet, query.data, 2) == 0));
        require(!fresh || (strlen(fresh) <= DNS_MAX_NAME &&
                           dns_name(&dns, DNS_FIRST_ADDRESS + (uint32_t)dns.count - 1) == fresh));
    }
    dns_free(&dns);
}

void fuzz_seeds(void)
{
    static const uint8_t types[] = {1, 12, 16, 28};
    char query[] = "id\1\0\0\1\0\0\0\0\0\0\3api\7example\3com\0\0?\0\1";
    struct buffer seed = {0};
    for (size_t i = 0; i < COUNT(types); i++) {
        query[sizeof query - 4] = (char)types[i];
        buffer_append(&seed, &(uint16_t){sizeof query - 1}, sizeof(uint16_t));
        buffer_append(&seed, query, sizeof query - 1);
    }
    fuzz_save(&seed);
}
