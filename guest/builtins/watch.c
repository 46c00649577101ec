#include "guest/builtins/watch.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "base/text.h"
#include "guest/builtins/builtin.h"
#include "guest/builtins/entries.h"

/* Beyond this, further changes wait in the kernel's queue, until that overflows. */
#define MAX_PENDING MIB

static const uint32_t masks[WATCHED_KINDS] = {
    [WATCHED_CREATE] = IN_CREATE | IN_MOVED_TO,
    [WATCHED_WRITE] = IN_MODIFY,
    [WATCHED_REMOVE] = IN_DELETE | IN_DELETE_SELF,
    [WATCHED_RENAME] = IN_MOVED_FROM | IN_MOVE_SELF,
    [WATCHED_CHMOD] = IN_ATTRIB,
};

struct folder {
    int watch;
    char *path;
};

struct watcher {
    int inotify;
    const char *top;
    bool is_deep, describes;
    struct folder *folders; /* in the rising order of their watches */
    size_t count;
    bool announces; /* what is found in a folder that is being added counts as created */

    struct buffer pending; /* entries */
    size_t last;           /* where the last of them begins */
    int failure;           /* is reported once they have been sent */
};

static bool repeats_last(const struct watcher *watcher, const char *path, enum watch_event change)
{
    struct builtin_entry entry;
    const char *last = buffer_data(&watcher->pending) + watcher->last;
    if (watcher->pending.size == 0)
        return false;
    memcpy(&entry, last, sizeof entry);
    return entry.change == change && entry.path_size == strlen(path) &&
           memcmp(last + sizeof entry, path, entry.path_size) == 0;
}

/* A change that repeats the last one replaces it, so that a long write is one change. */
static void report(struct watcher *watcher, const char *path, enum watch_event change)
{
    struct buffer *pending = &watcher->pending;
    bool is_folder, is_gone = change == WATCHED_REMOVE || change == WATCHED_RENAME;
    if (repeats_last(watcher, path, change))
        pending->size = watcher->last;
    if (pending->size > BUILTIN_MAX_LISTING - MAX_PENDING) {
        watcher->failure = EOVERFLOW;
        return;
    }
    watcher->last = pending->size;
    if (!watcher->describes || is_gone || !entries_add(pending, path, change, &is_folder))
        entries_add_bare(pending, path, change);
}

static int compare_watches(const void *watch, const void *folder)
{
    return *(const int *)watch - ((const struct folder *)folder)->watch;
}

static struct folder *find_folder(const struct watcher *watcher, int watch)
{
    return watcher->count ? bsearch(&watch, watcher->folders, watcher->count,
                                    sizeof *watcher->folders, compare_watches)
                          : NULL;
}

static bool add_folder(struct watcher *watcher, const char *path);

static bool add_child(const char *path, void *context)
{
    struct watcher *watcher = context;
    struct stat status;
    if (watcher->announces)
        report(watcher, path, WATCHED_CREATE);
    if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode))
        add_folder(watcher, path);
    return !watcher->failure;
}

/* A folder that has disappeared, or that the task may not read, is no failure of the watcher. */
static bool add_folder(struct watcher *watcher, const char *path)
{
    uint32_t mask = IN_ONLYDIR | IN_EXCL_UNLINK;
    for (size_t i = 0; i < COUNT(masks); i++)
        mask |= masks[i];
    int watch = inotify_add_watch(watcher->inotify, path, mask);
    if (watch < 0) {
        /* Linux says ENOSPC at its limit of watches, which grows with the guest's memory. */
        watcher->failure = errno == ENOSPC || errno == ENOMEM ? ENOMEM : watcher->failure;
        return false;
    }
    if (find_folder(watcher, watch))
        return true;
    watcher->folders =
        must(reallocarray(watcher->folders, watcher->count + 1, sizeof *watcher->folders));
    watcher->folders[watcher->count++] = (struct folder){watch, text_copy(path, SIZE_MAX)};
    if (watcher->is_deep)
        each_child(path, add_child, watcher);
    return true;
}

static void drop_folders(struct watcher *watcher, const char *top)
{
    size_t kept = 0;
    for (size_t i = 0; i < watcher->count; i++) {
        struct folder folder = watcher->folders[i];
        if (text_is_within(folder.path, top)) {
            inotify_rm_watch(watcher->inotify, folder.watch);
            free(folder.path);
        } else {
            watcher->folders[kept++] = folder;
        }
    }
    watcher->count = kept;
}

static void on_event(struct watcher *watcher, const struct inotify_event *event)
{
    const struct folder *folder = find_folder(watcher, event->wd);
    if (event->mask & IN_Q_OVERFLOW)
        watcher->failure = EOVERFLOW;
    /* What happens to a folder beneath the top is reported by its parent too. */
    if (!folder || (event->len == 0 && strcmp(folder->path, watcher->top) != 0))
        return;
    autofree char *path = NULL;
    if (asprintf(&path, "%s%s%s", folder->path, event->len && folder->path[1] ? "/" : "",
                 event->len ? event->name : "") < 0)
        abort();
    for (enum watch_event change = WATCHED_CREATE; change < WATCHED_KINDS; change++)
        if (event->mask & masks[change])
            report(watcher, path, change);

    bool is_folder = event->mask & IN_ISDIR || event->len == 0;
    if (is_folder && event->mask & (masks[WATCHED_REMOVE] | masks[WATCHED_RENAME]))
        drop_folders(watcher, path);
    /* A new folder may have been filled before it could be watched. */
    watcher->announces = event->mask & IN_CREATE;
    if (is_folder && watcher->is_deep && event->mask & masks[WATCHED_CREATE])
        add_folder(watcher, path);
}

static bool has_room(const struct watcher *watcher)
{
    return watcher->pending.size < MAX_PENDING && !watcher->failure;
}

static void read_events(struct watcher *watcher)
{
    static _Alignas(struct inotify_event) char events[4 * KIB];
    ssize_t size;
    while (has_room(watcher) && (size = read(watcher->inotify, events, sizeof events)) > 0) {
        for (const char *next = events; next < events + size;) {
            const struct inotify_event *event = (const void *)next;
            on_event(watcher, event);
            next += sizeof *event + event->len;
        }
    }
}

static void send_pending(struct watcher *watcher)
{
    builtin_send(PART_ENTRIES, buffer_data(&watcher->pending), watcher->pending.size);
    buffer_free(&watcher->pending);
    watcher->last = 0;
}

bool watch_folder(char **operands)
{
    static struct watcher watcher;
    watcher = (struct watcher){inotify_init1(IN_NONBLOCK), operands[0], *operands[1] == '1',
                               *operands[2] == '1'};
    if (watcher.inotify < 0 || !add_folder(&watcher, watcher.top))
        return false;
    /* The first answer is empty, and says that the folder is being watched. */
    for (char asked = WATCH_POLL;;) {
        if (asked && watcher.failure && watcher.pending.size == 0) {
            errno = watcher.failure;
            return false;
        }
        if (asked == WATCH_POLL || (asked && watcher.pending.size > 0)) {
            send_pending(&watcher);
            asked = 0;
        }
        struct pollfd fds[] = {{STDIN_FILENO, POLLIN},
                               {watcher.inotify, has_room(&watcher) ? POLLIN : 0}};
        poll(fds, COUNT(fds), -1);
        if (fds[0].revents && read(STDIN_FILENO, &asked, 1) != 1)
            return true;
        read_events(&watcher);
    }
}
