#include "guest/system/decoys.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>

#include "base/file/io.h"
#include "guest/system/user.h"

#define HOME "/home/task/"

/* A resumed guest may get its first decoys after its task has run, and has made links. */
static bool may_write_in(const char *folder, const struct system *system)
{
    return !system->is_resumed || io_is_real_folder(folder);
}

static bool write_decoy(const struct decoy *decoy, const char *token, const struct system *system)
{
    autofree char *folder = must(strdup(decoy->place));
    *strrchr(folder, '/') = '\0';
    if (!io_make_folders(folder, 0755) || !may_write_in(folder, system))
        return false;
    autoclose int fd = open(decoy->place, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return fd >= 0 && dprintf(fd, "%s%.*s%s", decoy->before, TOKEN_SIZE, token, decoy->after) > 0;
}

/* The witness identifies files by path. A mount point cannot be renamed, and the task cannot link
 * to root's files, so a decoy that is both can be read only by its own path. */
static bool pin(const char *path, bool as_user)
{
    if (strncmp(path, HOME, strlen(HOME)) != 0)
        return true;
    autofree char *top = must(strndup(path, strlen(HOME) + strcspn(path + strlen(HOME), "/")));
    /* The user's home is also the working folder, where ordinary programs read .env unasked. */
    bool is_linked = as_user && strcmp(top, path) != 0;
    return mount(top, top, NULL, MS_BIND, NULL) == 0 &&
           (!is_linked || user_link_to_task_home(top + strlen(HOME)));
}

bool decoys_write(const struct frame_plant *plant, const struct system *system, struct error *error)
{
    if (!may_write_in("/run", system) ||
        mount("tmpfs", "/run", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755,size=4m") < 0)
        return fail_errno(error, "cannot mount /run for the decoys");
    for (size_t i = 0; i < DECOYS; i++) {
        const struct decoy *decoy = &decoy_table[i];
        if (decoy_is_file(decoy) &&
            !(write_decoy(decoy, plant->tokens[i], system) && pin(decoy->place, system->as_user)))
            return fail_errno(error, "cannot write the decoy %s", decoy->place);
    }
    return true;
}
