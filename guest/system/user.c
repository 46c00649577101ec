#include "guest/system/user.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/file/io.h"
#include "guest/system/home.h"
#include "guest/system/root.h"

#define MAX_USER_FILE (16 * MIB)

/* The first entry for an id gives its name, so "task" can still be looked up by name. */
static bool prepend_entry(const char *path, const char *line)
{
    autobuffer struct buffer text = {0};
    buffer_append(&text, line, strlen(line));
    autoclose int old = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (old >= 0 && (!buffer_read_file(&text, old, MAX_USER_FILE) || unlink(path) < 0))
        return false;
    autoclose int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    return fd >= 0 && io_write_all(fd, buffer_data(&text), text.size);
}

/* With a link in place of a second mount, a file can be renamed from one name of the folder to the
 * other. Only a bare image can have files of its own in TASK_FOLDER, which must then be covered. */
static bool move_task_folder(void)
{
    if (mount(TASK_FOLDER, USER_FOLDER, NULL, MS_MOVE, NULL) < 0)
        return false;
    return rmdir(TASK_FOLDER) == 0 ? symlink(USER_FOLDER, TASK_FOLDER) == 0
                                   : mount(USER_FOLDER, TASK_FOLDER, NULL, MS_BIND, NULL) == 0;
}

static bool make_link(const char *from, const char *to, const char *name)
{
    char path[PATH_MAX], target[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", from, name);
    snprintf(target, sizeof target, "%s/%s", to, name);
    return symlink(target, path) == 0 && lchown(path, TASK_UID, TASK_UID) == 0;
}

bool user_link_to_task_home(const char *name)
{
    return make_link(USER_FOLDER, TASK_HOME, name) || errno == EEXIST;
}

/* The warm interpreter and PATH have the task's home in them, so the two homes share the folders of
 * caches and of installed packages. If the image has such a folder, the link leads to that. */
static bool share_folder(const char *name)
{
    if (!make_link(USER_FOLDER, TASK_HOME, name))
        return errno == EEXIST && (make_link(TASK_HOME, USER_FOLDER, name) || errno == EEXIST);
    char path[PATH_MAX];
    snprintf(path, sizeof path, TASK_HOME "/%s", name);
    return mkdir(path, 0755) == 0 ? chown(path, TASK_UID, TASK_UID) == 0 : errno == EEXIST;
}

bool user_adopt(struct error *error)
{
    struct stat status;
    bool image_has_home = lstat(USER_FOLDER, &status) == 0 && S_ISDIR(status.st_mode);
    if (image_has_home && !home_copy_all(TASK_FOLDER, USER_FOLDER, error))
        return false;
    return (root_set_writable("/", true) &&
            (image_has_home || (unlink(USER_FOLDER) == 0 && mkdir(USER_FOLDER, 0755) == 0)) &&
            move_task_folder() &&
            prepend_entry("/etc/passwd", "user:x:1000:1000:user:" USER_FOLDER ":/bin/sh\n") &&
            prepend_entry("/etc/group", "user:x:1000:\n") && root_set_writable("/", false) &&
            share_folder(".cache") && share_folder(".local")) ||
           fail_errno(error, "cannot make " USER_FOLDER " the task's folder");
}
