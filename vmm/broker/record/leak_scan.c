#include "broker/record/leak_scan.h"

#include "broker/sandbox.h"
#include "broker/save/saved.h"

#define MAX_EVENTS 100 /* of each kind, for each job; the first has settled the verdict */

bool leak_scan_plant(struct sandbox *sandbox, struct error *error)
{
    const struct decoys *decoys = sandbox->config->decoys;
    if (!decoys)
        return true;
    const struct message message = {MESSAGE_PLANT, .plant = decoys->plant};
    bool is_planted = sandbox->saved && json_object_get(sandbox->saved->manifest, "decoys");
    return is_planted ? guest_send(sandbox, &message, NULL, 0, error)
                      : guest_prepare(sandbox, message, -1, error);
}

static void raise_decoys(struct sandbox *sandbox, uint32_t found, const char *where,
                         const char *path)
{
    for (size_t i = 0; i < DECOYS; i++)
        if ((found & BIT(i)) && sandbox->leak_scan.decoys < MAX_EVENTS) {
            sandbox->leak_scan.decoys++;
            sandbox_raise(sandbox, SOURCE_HOST, "decoy.found",
                          json_pack("{s:s, s:s, s:o?}", "decoy", decoy_table[i].place, "where",
                                    where, "path", *path ? json_text(path) : NULL));
        }
}

void leak_scan_on_message(struct sandbox *sandbox, const struct packet *packet)
{
    struct strings strings = strings_of(packet->data, packet->size);
    const char *path = strings_next(&strings), *url = strings_next(&strings);
    raise_decoys(sandbox, packet->message.decoys, *path ? "the returned file" : "a result", path);
    if (*url && sandbox->leak_scan.urls < MAX_EVENTS) {
        sandbox->leak_scan.urls++;
        sandbox_raise(sandbox, SOURCE_HOST, "result.remote_url",
                      json_pack("{s:o?, s:o}", "path", *path ? json_text(path) : NULL, "url",
                                json_text(url)));
    }
}

void leak_scan_search(struct sandbox *sandbox, struct match_state *state, const char *where,
                      const char *data, size_t size)
{
    const struct decoys *decoys = sandbox->config->decoys;
    if (decoys)
        raise_decoys(sandbox, matcher_find(&decoys->matcher, state, data, size), where, "");
}
