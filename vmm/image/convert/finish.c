#include "image/convert/finish.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/wait.h>

#include "base/confine/spawn.h"
#include "base/file/io.h"
#include "image/convert/adapt.h"
#include "image/convert/protocol.h"
#include "image/settings.h"
#include "image/store.h"

#define TREE "root"
#define ROOT_PATH DRAFT_IMAGE "/" IMAGE_ROOT
#define CHUNK (16 * MIB)
#define POLL_US 20000

static int create(const char *path)
{
    mkdir(DRAFT_IMAGE, 0700);
    return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

bool finish_settings(const struct job *job, json_t *settings, struct error *error)
{
    struct image image = {.fd = -1, .settings = json_incref(settings)};
    bool valid = settings_take(&image, job->name, error);
    image_close(&image);
    if (!valid)
        return false;
    autofree char *text = settings_text(settings);
    autoclose int fd = create(DRAFT_IMAGE "/" IMAGE_SETTINGS);
    return (fd >= 0 && io_write_all(fd, text, strlen(text))) ||
           fail_errno(error, "cannot write to the store of images");
}

bool finish_copy(struct job *job, int root, struct error *error)
{
    autoclose int fd = create(ROOT_PATH);
    uint64_t size = 0;
    bool copied = fd >= 0 && io_size(root, &size);
    for (off_t offset = 0; copied && (uint64_t)offset < size;) {
        copied = sendfile(fd, root, &offset, MIN(size - (uint64_t)offset, CHUNK)) > 0;
        progress_count(&job->progress, (uint64_t)offset, size);
    }
    return copied || fail_errno(error, "cannot write to the store of images");
}

static bool await_mkfs(struct job *job, pid_t pid, int log, struct error *error)
{
    int status = 0;
    for (struct stat written; waitpid(pid, &status, WNOHANG) == 0; usleep(POLL_US))
        if (stat(ROOT_PATH, &written) == 0)
            progress_count(&job->progress, (uint64_t)written.st_size, 0);
    char text[4 * KIB] = "";
    /* mkfs.erofs 1.5 logs some failed writes and still exits with 0, so its log is checked too. */
    const char *complaint = pread(log, text, sizeof text - 1, 0) > 0 ? strstr(text, "<E> ") : NULL;
    if (status == 0 && !complaint)
        return true;
    if (WIFSIGNALED(status))
        return fail(error, "mkfs.erofs was ended by signal %d", WTERMSIG(status));
    complaint = complaint ? complaint + strlen("<E> ") : text;
    return fail(error, "mkfs.erofs failed; is the disk of MVBOX_HOME full? It said: %.*s",
                (int)strcspn(complaint, "\n"), complaint);
}

static bool start_mkfs(const struct job *job, char *const *words, char **variables, int log,
                       struct child *child, struct error *error)
{
    const struct spawn spawn = {.path = job->mkfs,
                                .argv = words,
                                .fds = {log, log, log},
                                .fd_count = 3,
                                .cgroup = -1,
                                .variables = variables};
    return spawn_start(&spawn, child, error);
}

/* A guest can map only blocks of its own pages' size. A newer mkfs.erofs takes the host's unless it
 * is told, and an older one always takes 4 KiB, and refuses to be told. */
static char *block_option(const struct job *job)
{
    char *const words[] = {"mkfs.erofs", "-b4096", "--help", NULL};
    struct child child;
    struct error ignored;
    int status;
    autoclose int log = getpagesize() != PAGE ? io_memory_file("", 0) : -1;
    bool is_needed = log >= 0 && start_mkfs(job, words, NULL, log, &child, &ignored) &&
                     waitpid(child.pid, &status, 0) > 0 && status == 0;
    return is_needed ? words[1] : NULL;
}

static bool run_mkfs(struct job *job, int64_t latest, struct error *error)
{
    /* DAX cannot map a file whose tail is packed beside its inode. Times up to SOURCE_DATE_EPOCH
     * are kept: Python compares them with those in its compiled files. */
    char *const words[] = {"mkfs.erofs", "--quiet",    "-Enoinline_data",
                           "-x-1",       "--all-root", "-U00000000-0000-0000-0000-000000000000",
                           (ROOT_PATH),  TREE,         block_option(job),
                           NULL};
    char epoch[48];
    snprintf(epoch, sizeof epoch, "SOURCE_DATE_EPOCH=%" PRId64, latest + 1);
    autoclose int log = io_memory_file("", 0);
    autoclose int output = create(ROOT_PATH);
    struct child child;
    if (log < 0 || output < 0)
        return fail_errno(error, "cannot write to the store of images");
    return start_mkfs(job, words, (char *[]){epoch, "TMPDIR=.", NULL}, log, &child, error) &&
           await_mkfs(job, child.pid, log, error);
}

bool finish_root(struct rootfs *rootfs, struct error *error)
{
    struct job *job = rootfs->job;
    int64_t latest;
    if (!rootfs->has_program)
        return bad_image(error, "it is neither a container image, nor a bundle, nor a root with a "
                                "program in it. An EROFS file needs no import: give it to --image");
    if (!job->mkfs)
        return fail(error, CONVERT_NO_MKFS);
    progress_step(&job->progress, "writing the image");
    return adapt_root(rootfs, error) && rootfs_write(rootfs, TREE, &latest, error) &&
           run_mkfs(job, latest, error);
}
