#include "workspace/paths.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file/staged.h"
#include "base/text.h"
#include "proto/tree/autorun.h"

bool path_is_gits(const char *path)
{
    autofree char *folded = autorun_fold(path);
    return strstr(folded, "/.git/");
}

bool path_is_reserved(const char *path)
{
    autofree char *folded = autorun_fold(path);
    return strstr(folded, "/" STAGED_PREFIX);
}

size_t path_find_link(int root, const char *path, size_t start)
{
    EACH_PREFIX (size, path) {
        autofree char *prefix = text_copy(path, size);
        struct stat status;
        if (fstatat(root, prefix, &status, AT_SYMLINK_NOFOLLOW) < 0)
            break;
        if (size > start && S_ISLNK(status.st_mode))
            return size;
    }
    return 0;
}
