/* A sandbox's decoys, and the events for what is seen in all that leaves it: decoys, and URLs
 * that a browser would load. */
#pragma once

#include "base/json.h"
#include "worker/message.h"

struct sandbox;

/* The tokens of one sandbox. */
struct decoys {
    struct frame_plant plant;
    struct needles needles;
};

/* Makes new ones, and appends to `variables` a "NAME=VALUE" (a char *) for those that are. */
void decoys_make(struct decoys *decoys, struct buffer *variables);

/* An array of the tokens, for the gateway. */
json_t *decoys_list(const struct decoys *decoys);

/* Set `sandbox`, and zero the rest. */
struct sightings {
    struct sandbox *sandbox;
    uint32_t urls, decoys; /* how many events there have been */
};

/* Has the guest write the decoys' files, if the sandbox has any. */
bool sightings_plant(struct sightings *sightings, struct error *error);

/* Takes a MESSAGE_SIGHTING. */
void sightings_hear(struct sightings *sightings, const struct packet *packet);

/* Searches the next piece of a stream, which `where` names for a reader. */
void sightings_search(struct sightings *sightings, struct haystack *haystack, const char *where,
                      const char *data, size_t size);
