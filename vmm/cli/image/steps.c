#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/arch.h"
#include "base/confine/spawn.h"
#include "base/file/io.h"
#include "base/text.h"
#include "cli/image/image.h"
#include "image/convert/protocol.h"
#include "image/settings.h"

#define DOWNLOAD "download"
#define LOOK_MS 200
#define MAX_OUTPUT MIB

bool work_begin(struct image_work *work, const char *name, struct error *error)
{
    struct supervisor *supervisor = &work->supervisor;
    char path[PATH_MAX + STORE_MAX_NAME + 1];
    if (!store_check_name(name, error) || !supervisor_open(supervisor, error))
        return false;
    snprintf(path, sizeof path, "%s/%s", SUPERVISOR_PATH(supervisor, PATH_IMAGES), name);
    if (access(path, F_OK) == 0)
        return misused(error, "'%s' is a built-in image: choose another name, such as %s:mine",
                       name, name);
    return store_open(&work->store, true, error) && draft_begin(&work->draft, &work->store, error);
}

/* The archive of "make dist" brings its own mkfs.erofs. Some systems keep theirs in a folder that
 * is only on root's PATH. */
static const char *find_mkfs(const struct image_work *work, char path[PATH_MAX])
{
    const char *places[] = {SUPERVISOR_PATH(&work->supervisor, "libexec/mvbox/mkfs.erofs"),
                            "mkfs.erofs", "/usr/sbin/mkfs.erofs"};
    for (size_t i = 0; i < COUNT(places); i++)
        if (spawn_find(places[i], path))
            return path;
    return NULL;
}

bool work_check_mkfs(const struct image_work *work, struct error *error)
{
    return find_mkfs(work, (char[PATH_MAX]){0}) || fail(error, CONVERT_NO_MKFS);
}

static void on_child_exit(void *ended, short events)
{
    (void)events;
    *(bool *)ended = true;
}

static bool check_download(struct image_work *work, struct error *error)
{
    uint64_t size = draft_size(&work->draft);
    progress_count(&work->progress, size, 0);
    return size <= work->options->image.max_size ||
           bad_image(error, "it is larger than %s: raise --max-size",
                     SIZE_TEXT(work->options->image.max_size));
}

/* Sets the error from what a failed program wrote to `output`. skopeo writes it as a log line. */
static bool explain(const char *program, int output, int status, struct error *error)
{
    autobuffer struct buffer text = {0};
    lseek(output, 0, SEEK_SET);
    buffer_read_file(&text, output, MAX_OUTPUT);
    while (text.size > 0 && buffer_data(&text)[text.size - 1] == '\n')
        text.size--;
    buffer_append(&text, "", 1);
    const char *logged = strstr(buffer_data(&text), "level=fatal msg=");
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGXCPU)
        return bad_image(error, "it takes too long to unpack: if you trust it, raise --max-size");
    if (WIFSIGNALED(status))
        return fail(error, "%s was ended by signal %d%s", program, WTERMSIG(status),
                    WTERMSIG(status) == SIGABRT ? ", perhaps for want of memory" : "");
    if (text.size == 1)
        return fail(error, "%s failed with status %d", program, WEXITSTATUS(status));
    return logged ? bad_image(error, "%s says %s", program, logged + strlen("level=fatal msg="))
                  : bad_image(error, "%s", buffer_data(&text));
}

/* Runs a program to its end. Whatever it has started is gone too when this returns. */
static bool run(struct image_work *work, struct spawn *spawn, bool downloads, struct error *error)
{
    autoclose int output = io_memory_file("", 0);
    spawn->fds[STDIN_FILENO] = spawn->cgroup = -1;
    spawn->fds[STDOUT_FILENO] = output;
    spawn->fds[STDERR_FILENO] = downloads ? output : STDERR_FILENO;
    struct child child;
    if (!spawn_start(spawn, &child, error))
        return false;

    struct watch watch;
    bool ended = false;
    int fd = pidfd_open(child.pid, 0), status = 0;
    bool healthy = fd >= 0 || fail_errno(error, "cannot watch %s", *spawn->argv);
    watch_open(&watch, &work->supervisor.loop, fd, POLLIN, on_child_exit, &ended);
    while (healthy && !ended)
        healthy = supervisor_step(&work->supervisor, now_ms() + LOOK_MS, error) &&
                  (!downloads || check_download(work, error));
    watch_close(&watch);
    progress_end(&work->progress);
    kill(-child.pid, SIGKILL);
    waitpid(child.pid, &status, 0);
    return healthy && (status == 0 || explain(*spawn->argv, output, status, error));
}

int work_pull(struct image_work *work, const char *reference, struct error *error)
{
    char skopeo[PATH_MAX], destination[PATH_MAX + 16];
    snprintf(destination, sizeof destination, "dir:%s/" DOWNLOAD, work->draft.path);
    /* Without --insecure, the user's registries.conf decides. */
    char *const words[] = {"skopeo",
                           "--override-os=linux",
                           "--override-arch",
                           (char *)arch_name,
                           "--tmpdir",
                           work->draft.path,
                           "copy",
                           "--quiet",
                           "--remove-signatures",
                           (char *)reference,
                           destination,
                           work->options->image.insecure ? "--src-tls-verify=false" : NULL,
                           NULL};
    /* skopeo gets the whole environment, which says where the user's logins and proxies are. */
    struct spawn spawn = {skopeo, words, .fd_count = 3, .variables = environ};
    if (!spawn_find("skopeo", skopeo)) {
        error_set(error, ERROR_HOST, 0, "install skopeo, or import a 'docker save' archive");
        return -1;
    }
    if (!work_check_mkfs(work, error))
        return -1;
    progress_step(&work->progress, "pulling %s", reference);
    if (!run(work, &spawn, true, error))
        return -1;
    int folder = folder_open(work->draft.folder, DOWNLOAD, false);
    if (folder < 0)
        error_set(error, ERROR_HOST, errno, "cannot open what skopeo has pulled");
    return folder;
}

bool work_convert(struct image_work *work, const char *action, const char *name, int data,
                  const struct image *image, struct error *error)
{
    json_auto_t *job = json_pack(
        "{s:s, s:o, s:b, s:I, s:I, s:s*, s:o*, s:s*}", "action", action, "name", json_text(name),
        "progress", work->progress.shown, "max_size", (json_int_t)work->options->image.max_size,
        "max_files", (json_int_t)work->options->image.max_files, "mkfs",
        find_mkfs(work, (char[PATH_MAX]){0}), "ref",
        work->options->image.ref ? json_text(work->options->image.ref) : NULL, "id",
        work->options->image.id);
    autofree char *order = json_dumps(job, 0);
    autofree char *text = image ? settings_text(image->settings) : NULL;
    autoclose int settings = text ? io_memory_file(text, strlen(text)) : -1;
    struct spawn spawn = {.path = SUPERVISOR_PATH(&work->supervisor, PATH_CONVERTER),
                          .argv = (char *[]){"mvbox-image", order, NULL},
                          .fds = {[CONVERT_FD_FOLDER] = work->draft.folder,
                                  [CONVERT_FD_DATA] = data,
                                  [CONVERT_FD_ROOT] = image ? image->fd : -1,
                                  [CONVERT_FD_SETTINGS] = settings},
                          .fd_count = CONVERT_FD_COUNT};
    return run(work, &spawn, false, error);
}

/* The converter has parsed hostile input, so the image that it leaves is checked again here. */
static bool identify(const struct draft *draft, const char *name, char id[IMAGE_ID_TEXT],
                     struct error *error)
{
    autoclose int folder =
        openat(draft->folder, DRAFT_IMAGE, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct image image;
    bool known = image_open_folder(&image, folder, name, error) && identity_of(&image, id, error);
    image_close(&image);
    return known;
}

bool work_publish(struct image_work *work, const char *name, struct error *error)
{
    char id[IMAGE_ID_TEXT];
    if (!identify(&work->draft, name, id, error))
        return false;
    if (work->options->image.id && strcmp(work->options->image.id, id) != 0)
        return bad_image(error, "its id is %s, which is not the one that --id asks for", id);
    if (!supervisor_step(&work->supervisor, now_ms(), error) ||
        !draft_publish(&work->draft, &work->store, id, name, error))
        return false;
    progress_step(&work->progress, "done; run it with: mvbox run --image %s", name);
    puts(id);
    return true;
}
