/* The folder that MVBOX_HOME names. docs/audit.md describes what is in it. */
#pragma once

#include <limits.h>

#include "base/error.h"
#include "base/json.h"

#define HOME_RECORDS "audit"
#define HOME_LEDGER "ledger.jsonl"
#define HOME_KEYS "keys"
#define HOME_SAVES "saves"
#define HOME_TOKEN_KEY "token-key"
#define HOME_USAGE "usage.json"
#define HOME_DIGESTS "digests"

struct home {
    int folder, records; /* -1 if that folder does not exist, and `create` was false */
    char path[PATH_MAX];
};

/* Without `create`, a home that does not exist is read as an empty one. Call home_close() in any
 * case. */
bool home_open(struct home *home, bool create, struct error *error);
void home_close(struct home *home);

/* Gives the path of the home, which need not exist. False if the environment names none. */
bool home_find(char path[PATH_MAX]);

/* What the user can do about this errno, when a file of the home has failed with it. */
const char *home_remedy(int number);

/* Whether an errno says that the host is short of descriptors or memory. Such a failure says
 * nothing about the file that could not be opened. */
static inline bool errno_is_shortage(int number)
{
    return number == EMFILE || number == ENFILE || number == ENOMEM;
}

/* Opens a folder within `parent`. With `create`, a missing one is made with mode 0700. -1 with
 * errno. */
int folder_open(int parent, const char *name, bool create);

/* The names in a folder, as the keys of a new object; NULL with errno. -1 is an empty folder. */
json_t *folder_names(int folder);

/* The total size of the files in a folder, each rounded up to `unit`, a power of two. */
uint64_t folder_size(int folder, uint64_t unit);

/* Returns only when a folder and the files in it are on the disk. False with errno. */
bool folder_sync(int folder);

/* Opens a regular file, and never a link or something that could block, such as a pipe. `access`
 * holds flags of open(). -1 with errno. */
int folder_open_file(int folder, const char *name, int access);
int folder_read(int folder, const char *name);

/* Creates a new file for its owner alone, and opens it for appending. -1 with errno. */
int folder_create_file(int folder, const char *name);
