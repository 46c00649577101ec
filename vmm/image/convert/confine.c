#include "image/convert/confine.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/confine/landlock.h"
#include "image/convert/protocol.h"

/* The limits on size and files do not count all that an archive can ask for: a decompressor's
 * dictionary, a sparse file's map, or packed data that unpacks to nothing. */
#define BASE_MEMORY (512 * MIB)
#define MEMORY_PER_FILE (6 * KIB) /* mkfs.erofs 1.5 takes 4.6 KiB */
#define BASE_SECONDS 60
#define BYTES_PER_SECOND (4 * MIB) /* far below what even bzip2 manages */
#define FILES_PER_SECOND 1000

/* The hard limit is one higher, so that SIGXCPU comes before SIGKILL. */
static bool lower(int resource, uint64_t most)
{
    struct rlimit old;
    return getrlimit(resource, &old) == 0 &&
           setrlimit(resource,
                     &(struct rlimit){MIN(old.rlim_cur, most), MIN(old.rlim_max, most + 1)}) == 0;
}

static bool limit(const struct job *job)
{
    uint64_t files = MIN(job->max_files, UINT32_MAX);
    return lower(RLIMIT_CORE, 0) && lower(RLIMIT_DATA, BASE_MEMORY + files * MEMORY_PER_FILE) &&
           lower(RLIMIT_CPU,
                 BASE_SECONDS + job->max_size / BYTES_PER_SECOND + files / FILES_PER_SECOND);
}

bool confine_converter(const struct job *job, struct error *error)
{
    bool has_folder = fcntl(CONVERT_FD_FOLDER, F_GETFD) >= 0, applied;
    /* All files stay readable, because the libraries of mkfs.erofs may be anywhere. */
    autoclose int everything = open("/", O_PATH | O_CLOEXEC);
    const struct grant grants[] = {{everything, GRANT_RUN_FOLDER},
                                   {has_folder ? CONVERT_FD_FOLDER : -1, GRANT_FILL_FOLDER}};
    if ((has_folder && fchdir(CONVERT_FD_FOLDER) < 0) || !limit(job) ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return fail_errno(error, "cannot confine the converter");
    return landlock_confine(grants, COUNT(grants), &applied, error);
}
