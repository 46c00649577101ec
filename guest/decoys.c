#include "guest/decoys.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/mount.h>

#include "base/io.h"
#include "guest/system.h"

static bool write_decoy(const struct decoy *decoy, const char *token)
{
    autofree char *folder = must(strdup(decoy->place));
    *strrchr(folder, '/') = '\0';
    if (!io_make_folders(folder, 0755))
        return false;
    autoclose int fd = open(decoy->place, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return fd >= 0 && dprintf(fd, "%s%.*s%s", decoy->before, NEEDLE_SIZE, token, decoy->after) > 0;
}

bool decoys_write(const struct frame_plant *plant, struct error *error)
{
    if (mount("tmpfs", "/run", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") < 0)
        return fail_errno(error, "cannot mount /run for the decoys");
    for (size_t i = 0; i < DECOYS; i++) {
        const struct decoy *decoy = &decoy_table[i];
        if (!decoy_is_file(decoy))
            continue;
        /* The task must still be able to write in the folders of its home. */
        setfsuid(strncmp(decoy->place, "/home/", strlen("/home/")) == 0 ? TASK_UID : 0);
        bool written = write_decoy(decoy, plant->tokens[i]);
        setfsuid(0);
        if (!written)
            return fail_errno(error, "cannot write the decoy %s", decoy->place);
    }
    return mount(NULL, "/run", NULL, MS_REMOUNT | MS_RDONLY | MS_NOSUID | MS_NODEV, NULL) == 0 ||
           fail_errno(error, "cannot make /run read-only");
}
