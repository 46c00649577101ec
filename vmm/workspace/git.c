#include "workspace/git.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/confine/landlock.h"
#include "base/confine/spawn.h"
#include "base/file/io.h"

#define MAX_WORDS 32

bool git_make_scratch(struct git *git, struct error *error)
{
    const char *temporary = getenv("TMPDIR");
    temporary = temporary && *temporary == '/' ? temporary : P_tmpdir;
    snprintf(git->repository, sizeof git->repository, "%s/mvbox-git-XXXXXX", temporary);
    git->is_scratch = mkdtemp(git->repository) != NULL;
    autoclose int folder = git->is_scratch ? open(git->repository, O_PATH | O_CLOEXEC) : -1;
    autoclose int head =
        folder < 0 ? -1 : openat(folder, "HEAD", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return (head >= 0 && dprintf(head, "ref: refs/heads/none\n") > 0 &&
            mkdirat(folder, "objects", 0700) == 0 && mkdirat(folder, "refs", 0700) == 0 &&
            mkdirat(folder, "info", 0700) == 0) ||
           fail_errno(error, "cannot make a folder for git in '%s' (TMPDIR)", temporary);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

void git_remove_scratch(struct git *git)
{
    if (git->is_scratch)
        nftw(git->repository, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    git->is_scratch = false;
}

/* Git is given names and contents that a guest chose. The descriptors close when git starts. */
static bool confine(void *argument, struct error *error)
{
    const struct git *git = argument;
    const struct grant grants[] = {
        {open("/", O_PATH | O_CLOEXEC), GRANT_RUN_FOLDER},
        {open("/dev/null", O_PATH | O_CLOEXEC), GRANT_WRITE_FILE},
        {git->is_scratch ? open(git->repository, O_PATH | O_CLOEXEC) : -1, GRANT_FILL_FOLDER},
    };
    bool applied;
    if (chdir(git->folder ?: git->repository) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return fail_errno(error, "cannot prepare to start git");
    return landlock_confine(grants, COUNT(grants), &applied, error);
}

bool git_start(const struct git *git, const char *const *words, const int streams[3], pid_t *pid,
               struct error *error)
{
    char program[PATH_MAX];
    if (!spawn_find("git", program))
        return fail(error, "a workspace needs git, which is not on the PATH: install it");

    /* The repository is always named, so git never searches for one among a task's files. */
    const char *line[MAX_WORDS] = {"git", "-c", "core.fsmonitor=false", "--git-dir"};
    size_t count = 4;
    line[count++] = git->repository;
    line[count++] = git->top ? "--work-tree" : "--bare";
    if (git->top)
        line[count++] = git->top;
    while (*words)
        line[count++] = *words++;

    char *variables[8] = {"GIT_ALLOW_PROTOCOL=", "GIT_FLUSH=1", "GIT_CONFIG_NOSYSTEM=1",
                          "GIT_ATTR_NOSYSTEM=1"};
    count = 4;
    /* These lead to the user's own list of files to ignore. */
    for (char **each = environ; git->top && *each && count + 1 < COUNT(variables); each++)
        if (strstr(*each, "HOME=") == *each || strstr(*each, "XDG_CONFIG_HOME=") == *each)
            variables[count++] = *each;

    struct child child;
    if (!spawn_start(&(struct spawn){program, (char *const *)line,
                                     .fds = {streams[0], streams[1], streams[2]}, 3, .cgroup = -1,
                                     confine, (void *)git, variables},
                     &child, error))
        return false;
    *pid = child.pid;
    return true;
}

bool git_run(const struct git *git, const char *const *words, int input, struct buffer *output,
             struct error *error)
{
    autoclose int printed = io_memory_file("", 0);
    autoclose int complaints = io_memory_file("", 0);
    pid_t pid;
    int status;
    if (printed < 0 || complaints < 0)
        return fail_errno(error, "cannot prepare to start git");
    if (!git_start(git, words, (int[]){input, printed, complaints}, &pid, error))
        return false;
    if (waitpid(pid, &status, 0) < 0 || lseek(printed, 0, SEEK_SET) < 0 ||
        !buffer_read_file(output, printed, SSIZE_MAX))
        return fail_errno(error, "cannot read git's answer");
    char complaint[256] = "";
    if (status != 0 && pread(complaints, complaint, sizeof complaint - 1, 0) <= 0)
        return fail(error, "git ended unexpectedly");
    return status == 0 || fail(error, "git failed: %.*s", (int)strcspn(complaint, "\n"), complaint);
}
