#include "sandbox/sightings.h"

#include <stdio.h>
#include <string.h>
#include <sys/random.h>

#include "sandbox/sandbox.h"

#define MAX_EVENTS 100 /* of each kind; the first has settled the verdict */

void decoys_make(struct decoys *decoys, struct buffer *variables)
{
    static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
    *decoys = (struct decoys){0};
    if (getrandom(&decoys->plant, sizeof decoys->plant, 0) != sizeof decoys->plant)
        abort();
    for (size_t i = 0; i < DECOYS; i++) {
        const struct decoy *decoy = &decoy_table[i];
        char *token = decoys->plant.tokens[i], *variable;
        for (size_t at = 0; at < NEEDLE_SIZE; at++)
            token[at] = letters[(uint8_t)token[at] % strlen(letters)];
        needles_add(&decoys->needles, token);
        if (decoy_is_file(decoy))
            continue;
        if (asprintf(&variable, "%s=%s%.*s", decoy->place, decoy->before, NEEDLE_SIZE, token) < 0)
            abort();
        buffer_append(variables, &variable, sizeof variable);
    }
}

json_t *decoys_list(const struct decoys *decoys)
{
    json_t *list = must(json_array());
    for (size_t i = 0; i < DECOYS; i++)
        json_push(list, json_stringn(decoys->plant.tokens[i], NEEDLE_SIZE));
    return list;
}

bool sightings_plant(struct sightings *sightings, struct error *error)
{
    struct sandbox *sandbox = sightings->sandbox;
    const struct decoys *decoys = sandbox->blueprint->decoys;
    return !decoys ||
           sandbox_prepare(sandbox, (struct message){MESSAGE_PLANT, .plant = decoys->plant}, -1,
                           error);
}

static void raise_decoys(struct sightings *sightings, uint32_t found, const char *where,
                         const char *path)
{
    for (size_t i = 0; i < DECOYS; i++)
        if ((found & BIT(i)) && sightings->decoys < MAX_EVENTS) {
            sightings->decoys++;
            sandbox_raise(sightings->sandbox, SOURCE_HOST, "decoy.found",
                          json_pack("{s:s, s:s, s:o?}", "decoy", decoy_table[i].place, "where",
                                    where, "path", *path ? json_text(path) : NULL));
        }
}

void sightings_hear(struct sightings *sightings, const struct packet *packet)
{
    const char *path = packet->data, *url = path + MIN(strlen(path) + 1, packet->size);
    raise_decoys(sightings, packet->message.decoys, *path ? "the returned file" : "a result", path);
    if (*url && sightings->urls < MAX_EVENTS) {
        sightings->urls++;
        sandbox_raise(sightings->sandbox, SOURCE_HOST, "result.remote_url",
                      json_pack("{s:o?, s:o}", "path", *path ? json_text(path) : NULL, "url",
                                json_text(url)));
    }
}

void sightings_search(struct sightings *sightings, struct haystack *haystack, const char *where,
                      const char *data, size_t size)
{
    const struct decoys *decoys = sightings->sandbox->blueprint->decoys;
    if (decoys)
        raise_decoys(sightings, needles_find(&decoys->needles, haystack, data, size), where, "");
}
