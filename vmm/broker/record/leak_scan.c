#include "broker/record/leak_scan.h"

#include <string.h>

#include "broker/sandbox.h"

#define MAX_EVENTS 100 /* of each kind; the first has settled the verdict */

bool leak_scan_plant(struct leak_scan *leak_scan, struct error *error)
{
    struct sandbox *sandbox = leak_scan->sandbox;
    const struct decoys *decoys = sandbox->resources->decoys;
    return !decoys ||
           sandbox_prepare(sandbox, (struct message){MESSAGE_PLANT, .plant = decoys->plant}, -1,
                           error);
}

static void raise_decoys(struct leak_scan *leak_scan, uint32_t found, const char *where,
                         const char *path)
{
    for (size_t i = 0; i < DECOYS; i++)
        if ((found & BIT(i)) && leak_scan->decoys < MAX_EVENTS) {
            leak_scan->decoys++;
            sandbox_raise(leak_scan->sandbox, SOURCE_HOST, "decoy.found",
                          json_pack("{s:s, s:s, s:o?}", "decoy", decoy_table[i].place, "where",
                                    where, "path", *path ? json_text(path) : NULL));
        }
}

void leak_scan_hear(struct leak_scan *leak_scan, const struct packet *packet)
{
    const char *path = packet->data, *url = path + MIN(strlen(path) + 1, packet->size);
    raise_decoys(leak_scan, packet->message.decoys, *path ? "the returned file" : "a result", path);
    if (*url && leak_scan->urls < MAX_EVENTS) {
        leak_scan->urls++;
        sandbox_raise(leak_scan->sandbox, SOURCE_HOST, "result.remote_url",
                      json_pack("{s:o?, s:o}", "path", *path ? json_text(path) : NULL, "url",
                                json_text(url)));
    }
}

void leak_scan_search(struct leak_scan *leak_scan, struct match_state *match_state,
                      const char *where, const char *data, size_t size)
{
    const struct decoys *decoys = leak_scan->sandbox->resources->decoys;
    if (decoys)
        raise_decoys(leak_scan, matcher_find(&decoys->matcher, match_state, data, size), where, "");
}
