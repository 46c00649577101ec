#include "broker/pool/offer.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/digest.h"
#include "broker/sandbox.h"

_Static_assert(POOL_FD_COUNT <= PACKET_MAX_FDS, "an offer is one packet");
_Static_assert(sizeof((struct pool_offer){0}.id) == ID_LENGTH + 1, "an offer holds an id");

/* The snapshot's name covers the machine. A served guest has been given its user already. */
void offer_make_key(const struct sandbox *sandbox, char key[POOL_KEY_TEXT])
{
    const struct sandbox_config *config = sandbox->config;
    char folder[PATH_MAX], text[DIGEST_TEXT];
    cache_find_folder(folder);
    const char *const parts[] = {sandbox->start.cache.name,
                                 folder,
                                 config->program.served ? "served" : "",
                                 config->program.grants_root ? "root" : "",
                                 config->record.tags.tenant ?: "",
                                 config->pool.name ?: ""};
    struct digest hash;
    uint32_t flags = guest_monitor_flags(&config->settings);
    digest_begin(&hash);
    digest_add(&hash, &flags, sizeof flags);
    for (size_t i = 0; i < COUNT(parts); i++)
        digest_add(&hash, parts[i], strlen(parts[i]) + 1);
    digest_text(&hash, text);
    strings_add(key, text, POOL_KEY_TEXT - 1);
}

void offer_make_address(const char *key, uint64_t cgroup_place, char address[POOL_ADDRESS_TEXT])
{
    snprintf(address, POOL_ADDRESS_TEXT, "mvbox/pool/%s/%" PRIu64, key, cgroup_place);
}

bool offer_send(int socket, const struct offer *offer)
{
    size_t count = 0;
    while (count < POOL_FD_COUNT && offer->fds[count] >= 0)
        count++;
    return packet_send(socket, &(struct iovec){(void *)&offer->about, sizeof offer->about}, 1,
                       offer->fds, count);
}

bool offer_receive(int socket, struct offer *offer)
{
    size_t count = POOL_FD_COUNT;
    memset(offer->fds, -1, sizeof offer->fds);
    bool is_whole = packet_receive(socket, &(struct iovec){&offer->about, sizeof offer->about}, 1,
                                   offer->fds, &count) == sizeof offer->about;
    if (is_whole && count >= POOL_FD_CONSOLE)
        return true;
    if (!is_whole || count > 0)
        error_set(&offer->about.error, ERROR_HOST, 0,
                  "the process that starts a VM was killed, or the limit of open files is too low");
    offer_close(offer);
    return false;
}

void offer_close(struct offer *offer)
{
    for (size_t i = 0; i < POOL_FD_COUNT; i++)
        close_fd(&offer->fds[i]);
}
