#include "workspace/ignore.h"

#include <stdio.h>
#include <sys/socket.h>

#include "base/file/io.h"
#include "proto/tree/tree.h"
#include "workspace/git.h"
#include "workspace/paths.h"

#define PATIENCE_SECONDS 60
/* An answer is the pattern's file, its line, the pattern and the path, each with a terminator. */
#define PATTERN_FIELD 2
#define ANSWER_FIELDS 4

/* Cuts `top` down to the nearest folder that has a ".git". */
static bool find_repository(struct git *git, char *top)
{
    for (char *slash = top + strlen(top); slash; slash = strrchr(top, '/')) {
        *slash = '\0';
        snprintf(git->repository, sizeof git->repository, "%s/.git", top);
        if (access(git->repository, F_OK) == 0) {
            git->top = *top ? top : "/";
            return true;
        }
    }
    return false;
}

static bool list_tracked(struct ignore *ignore, const struct git *git, struct error *error)
{
    static const char *const words[] = {"ls-files", "-z", "--cached", "--recurse-submodules", NULL};
    autobuffer struct buffer list = {0};
    if (!git_run(git, words, -1, &list, error))
        return false;
    const char *path = buffer_data(&list), *end = path + list.size;
    for (; path < end; path += strlen(path) + 1)
        EACH_PREFIX (size, path)
            path_set_add(ignore->tracked, path, size);
    return true;
}

static bool start_checker(struct ignore *ignore, const struct git *git, struct error *error)
{
    /* With the index, each answer would take time in proportion to the number of files. */
    static const char *const words[] = {"check-ignore", "--no-index",     "--stdin", "-z",
                                        "--verbose",    "--non-matching", NULL};
    const struct timeval patience = {PATIENCE_SECONDS};
    int ends[2];
    pid_t pid;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "cannot create a socket pair");
    ignore->socket = ends[0];
    autoclose int theirs = ends[1];
    setsockopt(ignore->socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    return git_start(git, words, (int[]){theirs, theirs, -1}, &pid, error);
}

bool ignore_open(struct ignore *ignore, const char *folder, int root, struct error *error)
{
    *ignore = (struct ignore){root, -1, must(json_object())};
    __attribute__((cleanup(git_remove_scratch))) struct git git = {.folder = folder, folder};
    autofree char *top = must(strdup(folder));
    if (find_repository(&git, top)) {
        if (!list_tracked(ignore, &git, error) || !start_checker(ignore, &git, error))
            return false;
        /* If the repository ignores the whole folder, only the folder's own rules count. */
        if (strcmp(top, folder) == 0 || !ignore_matches(ignore, ""))
            return true;
        close_fd(&ignore->socket);
        git.top = folder;
    }
    if (!git_make_scratch(&git, error) || !start_checker(ignore, &git, error))
        return false;
    /* Once git has answered, it has no more need of a scratch repository. */
    ignore_matches(ignore, ".gitignore");
    return true;
}

bool ignore_matches(struct ignore *ignore, const char *path)
{
    if (ignore->failed || json_object_get(ignore->tracked, path))
        return false;
    /* Git exits if it is asked about a path beyond a link. The "./" keeps a name that begins with a
     * colon from being read as a pathspec's magic. */
    char text[TREE_MAX_PATH + sizeof "./"];
    size_t length = path_find_link(ignore->root, path, 0) ?: strlen(path);
    int size = snprintf(text, sizeof text, "./%.*s", (int)length, path);
    ignore->failed = !io_write_all(ignore->socket, text, (size_t)size + 1);

    char first = '\0'; /* of the pattern that matched */
    for (unsigned field = 0; field < ANSWER_FIELDS && !ignore->failed;) {
        ssize_t got = read(ignore->socket, text, sizeof text);
        ignore->failed = got == 0 || (got < 0 && errno != EINTR);
        for (ssize_t i = 0; i < got; i++) {
            if (field == PATTERN_FIELD && !first)
                first = text[i];
            field += !text[i];
        }
    }
    return !ignore->failed && first && first != '!';
}

void ignore_close(struct ignore *ignore)
{
    if (ignore->tracked)
        close_fd(&ignore->socket);
    json_decref(ignore->tracked);
    ignore->tracked = NULL;
}
