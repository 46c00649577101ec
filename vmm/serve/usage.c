#include "serve/usage.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "serve/protocol.h"

uint64_t usage_of_record(const struct home *home, const char *id)
{
    autoclose int folder = folder_open(home->records, id, false);
    json_auto_t *names = folder_names(folder);
    uint64_t bytes = 0;
    const char *name;
    json_t *unused;
    json_object_foreach (names, name, unused) {
        struct stat status;
        if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            bytes += record_charge((uint64_t)status.st_size);
    }
    return bytes;
}
