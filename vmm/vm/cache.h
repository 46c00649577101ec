/* The folder of snapshots. A snapshot's name is a hash of all that it depends on. It appears
 * atomically, and is never written again. */
#pragma once

#include "base/digest.h"
#include "base/file/staged.h"
#include "vm/resources.h"

struct cache {
    int folder;
    char name[48]; /* of the snapshot for these resources */
    uint64_t limit;
    bool check_is_due; /* the snapshot that was found had not yet been used in this hour */
};

/* Gives the folder's path, which is empty if the environment names none. */
void cache_find_folder(char path[PATH_MAX]);

/* Opens the folder, and creates it if need be; -1 with an error. */
int cache_open_folder(struct error *error);

/* Creates the folder if need be. `warm` chooses the snapshot with the image's preloads. */
bool cache_open(struct cache *cache, const struct resources *resources, bool warm,
                struct error *error);

/* Opens the snapshot for reading; -1 if there is none, or if it was changed. */
int cache_find(struct cache *cache);

/* Whether `fd` is still the snapshot that the cache holds. */
bool cache_holds(const struct cache *cache, int fd);

/* Waits until no other process builds this snapshot. Returns a descriptor that holds the
 * lock until it is closed; -1 with an error. */
int cache_lock(const struct cache *cache, struct supervisor *supervisor, int64_t deadline,
               struct error *error);

/* Appends its digest to the file, makes it the snapshot, and then removes the least recently used
 * of the others until the cache is within its limit. */
bool cache_publish(const struct cache *cache, struct supervisor *supervisor, struct staged *file,
                   struct error *error);

/* Reads a snapshot. If its digest is wrong, takes it out of the cache and returns false. */
bool cache_check(int fd);

/* Gives the digest that a snapshot states for itself. False with errno. */
bool cache_read_digest(int fd, char text[DIGEST_TEXT]);

/* Checks every snapshot in the cache. Returns how many were damaged. */
unsigned cache_check_all(void);

void cache_close(struct cache *cache);
