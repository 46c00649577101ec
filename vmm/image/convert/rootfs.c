#include "image/convert/rootfs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <search.h>
#include <string.h>

#include "base/file/home.h"
#include "base/text.h"
#include "image/erofs.h"

#define MAX_LINKS 40
#define MAX_STEPS 512
#define MAX_NAME (NAME_MAX - 1) /* mkfs.erofs 1.5 fails on a name of full length */

#define NUMBER_TEXT(number) number_text((char[24]){0}, number)

static const char *number_text(char *text, uint64_t number)
{
    sprintf(text, "%" PRIu64, number);
    return text;
}

static int compare_nodes(const void *a, const void *b)
{
    return strcmp(((const struct node *)a)->name, ((const struct node *)b)->name);
}

static void free_node(void *node);

static void clear(struct node *node)
{
    tdestroy(node->children, free_node);
    free(node->target);
    node->children = node->target = NULL;
    node->mode = 0;
}

static void free_node(void *node)
{
    clear(node);
    free(node);
}

bool rootfs_open(struct rootfs *rootfs, struct job *job, const char *scratch, struct error *error)
{
    *rootfs = (struct rootfs){job, {"", &rootfs->root, S_IFDIR | 0755}, .layer = 1};
    rootfs->contents = folder_open(AT_FDCWD, scratch, true);
    return rootfs->contents >= 0 || fail_errno(error, "cannot write to the store of images");
}

void rootfs_close(struct rootfs *rootfs)
{
    clear(&rootfs->root);
    close_fd(&rootfs->contents);
}

/* One resolution of a path. If it fails, `problem` says why. */
struct walk {
    struct rootfs *rootfs;
    bool making; /* make the folders that are missing */
    bool lower;  /* follow only the links of lower layers */
    unsigned links, steps;
    const char *problem;
};

static struct node *fail_walk(struct walk *walk, const char *problem)
{
    walk->problem = problem;
    return NULL;
}

/* Looks up a name. If the walk makes folders, a missing name gets a node with no mode yet. */
static struct node *child_of(struct walk *walk, struct node *folder, const char *name)
{
    struct node **found = tfind(&(struct node){name}, &folder->children, compare_nodes);
    if (found && ((*found)->mode || walk->making))
        return *found;
    if (!walk->making)
        return fail_walk(walk, "it is not there");
    size_t size = strlen(name) + 1;
    if (size > MAX_NAME + 1 || folder->path_size + size > ROOTFS_MAX_PATH ||
        folder->depth == ROOTFS_MAX_DEPTH)
        return fail_walk(walk, "its path is too long");
    struct node *node = must(malloc(sizeof *node + size));
    *node = (struct node){memcpy(node + 1, name, size), folder,
                          .path_size = (uint16_t)(folder->path_size + size),
                          .depth = (uint16_t)(folder->depth + 1)};
    must(tsearch(node, &folder->children, compare_nodes));
    return node;
}

/* Resolves a path as the kernel would after chroot(). `as_folder` says that more components
 * follow. */
static struct node *resolve(struct walk *walk, struct node *at, const char *path, bool follow,
                            bool as_folder)
{
    autobuffer struct buffer copy = {0};
    buffer_append(&copy, path, strlen(path) + 1);
    char *rest = NULL;
    at = *path == '/' ? &walk->rootfs->root : at;
    for (char *name = strtok_r(buffer_data(&copy), "/", &rest), *next; at && name; name = next) {
        next = strtok_r(NULL, "/", &rest);
        if (!S_ISDIR(at->mode))
            return fail_walk(walk, "a part of its path is not a folder");
        if (++walk->steps > MAX_STEPS)
            return fail_walk(walk, "its path is too long");
        if (strcmp(name, ".") == 0)
            continue;
        at = strcmp(name, "..") == 0 ? at->parent : child_of(walk, at, name);
        if (at && S_ISLNK(at->mode) && (next || follow)) {
            if (walk->lower && at->layer == walk->rootfs->layer)
                return fail_walk(walk, "it is not there");
            if (++walk->links > MAX_LINKS)
                return fail_walk(walk, "its path has a loop of symbolic links");
            at = resolve(walk, at->parent, at->target, true, next || as_folder);
        } else if (at && !at->mode && (next || as_folder)) {
            at->mode = S_IFDIR | 0755;
            at->time = (struct timespec){0};
            walk->rootfs->entries++;
        }
    }
    return at;
}

static struct node *find(struct rootfs *rootfs, const char *path, bool follow)
{
    return resolve(&(struct walk){rootfs}, &rootfs->root, path, follow, false);
}

const struct node *rootfs_find(struct rootfs *rootfs, const char *path, bool follow)
{
    return find(rootfs, path, follow);
}

struct census {
    const struct node *last;
    size_t count;
};

static void count_visited(const void *place, VISIT visit, void *owner)
{
    struct census *census = owner;
    const struct node *node = *(struct node *const *)place;
    if ((visit == postorder || visit == leaf) && node->mode)
        *census = (struct census){node, census->count + 1};
}

const struct node *rootfs_only_child(const struct node *folder)
{
    struct census census = {0};
    twalk_r(folder->children, count_visited, &census);
    return census.count == 1 ? census.last : NULL;
}

int rootfs_read(struct rootfs *rootfs, const char *path)
{
    const struct node *node = find(rootfs, path, true);
    errno = node ? EINVAL : ENOENT;
    return node && S_ISREG(node->mode) ? folder_read(rootfs->contents, NUMBER_TEXT(node->number))
                                       : -1;
}

/* No tool writes "..", so it is refused even where it would stay within the root. */
static bool check_path(const char *path, struct error *error)
{
    for (const char *dots = path; (dots = strstr(dots, "..")); dots++)
        if ((dots == path || dots[-1] == '/') && (!dots[2] || dots[2] == '/'))
            return bad_image(error, "'%.200s' leads out of its folder", path);
    return true;
}

/* Counts an entry against the job's limits. Each counts as at least one block, which also bounds
 * the memory of the nodes. */
static bool charge(struct rootfs *rootfs, uint64_t size, struct error *error)
{
    const struct job *job = rootfs->job;
    if (++rootfs->entries > job->max_files)
        return bad_image(error, "it has more than %" PRIu64 " files: raise --max-files",
                         job->max_files);
    if (size <= job->max_size)
        rootfs->size += MAX(align_up(size, EROFS_BLOCK), EROFS_BLOCK);
    if (size > job->max_size || rootfs->size > job->max_size)
        return bad_image(error, "it unpacks to more than %s: raise --max-size",
                         SIZE_TEXT(job->max_size));
    return true;
}

/* Every file will belong to root, and the task is not root. So everyone may read each file, and may
 * execute it if anyone could. */
static mode_t usable_mode(mode_t mode)
{
    mode_t rights = (mode & 0777) | 0444 | (mode & 0111 ? 0111 : 0);
    return (mode & S_IFMT) | (S_ISDIR(mode) ? rights | 0755 | (mode & S_ISVTX) : rights);
}

static bool make_contents(struct rootfs *rootfs, struct node *node, uint64_t size, int *fd,
                          struct error *error)
{
    node->number = rootfs->entries;
    rootfs->has_program |= (node->mode & S_IXUSR) != 0;
    *fd = openat(rootfs->contents, NUMBER_TEXT(node->number),
                 O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return (*fd >= 0 && ftruncate(*fd, (off_t)size) == 0) ||
           fail_errno(error, "cannot write to the store of images");
}

/* Fills `model` with the node that the entry becomes. Its link target is not copied. */
static bool describe(struct rootfs *rootfs, const struct addition *entry, struct node *model,
                     struct error *error)
{
    if (entry->linked_to) {
        const struct node *other = find(rootfs, entry->linked_to, false);
        if (!other || S_ISDIR(other->mode))
            return bad_image(error, "'%.150s' is a hard link to '%.150s', which is no file in it",
                             entry->path, entry->linked_to);
        *model = *other;
        return check_path(entry->linked_to, error);
    }
    *model = (struct node){.mode = usable_mode(entry->mode), .time = entry->time};
    if (model->time.tv_sec < 0 || model->time.tv_sec > UINT32_MAX || model->time.tv_nsec < 0 ||
        model->time.tv_nsec >= 1000000000)
        model->time = (struct timespec){0};
    model->target = S_ISLNK(entry->mode) ? (char *)entry->target : NULL;
    return !S_ISLNK(entry->mode) ||
           (entry->target && *entry->target && strlen(entry->target) < PATH_MAX) ||
           bad_image(error, "the symbolic link '%.200s' has no usable target", entry->path);
}

bool rootfs_add(struct rootfs *rootfs, const struct addition *entry, int *fd, struct error *error)
{
    struct walk walk = {rootfs, .making = true};
    struct node model;
    bool is_file = S_ISREG(entry->mode) && !entry->linked_to;
    *fd = -1;
    if (!check_path(entry->path, error) || !describe(rootfs, entry, &model, error))
        return false;
    struct node *node = resolve(&walk, &rootfs->root, entry->path, false, false);
    if (!node || (node == &rootfs->root && !S_ISDIR(model.mode)))
        return bad_image(error, "'%.200s' cannot be made: %s", entry->path,
                         node ? "it is the root" : walk.problem);
    if (!charge(rootfs, is_file ? entry->size : 0, error))
        return false;

    /* The target is copied first, because it may belong to the node that is being replaced. */
    char *target = model.target ? must(strdup(model.target)) : NULL;
    if (!S_ISDIR(node->mode) || !S_ISDIR(model.mode))
        clear(node);
    node->mode = model.mode;
    node->time = model.time;
    node->number = model.number;
    node->target = target;
    for (struct node *above = node; above->layer != rootfs->layer; above = above->parent)
        above->layer = rootfs->layer;
    return !is_file || make_contents(rootfs, node, entry->size, fd, error);
}

static void hide_children(struct node *folder, struct rootfs *rootfs);

static void hide(struct node *node, struct rootfs *rootfs)
{
    if (node->layer < rootfs->layer && node != &rootfs->root)
        clear(node);
    else
        hide_children(node, rootfs);
}

static void hide_visited(const void *place, VISIT visit, void *rootfs)
{
    if (visit == postorder || visit == leaf)
        hide(*(struct node *const *)place, rootfs);
}

static void hide_children(struct node *folder, struct rootfs *rootfs)
{
    if (folder->swept != rootfs->layer)
        twalk_r(folder->children, hide_visited, rootfs);
    folder->swept = rootfs->layer;
}

bool rootfs_hide(struct rootfs *rootfs, const char *path, bool only_beneath, struct error *error)
{
    if (!check_path(path, error) || !charge(rootfs, 0, error))
        return false;
    /* If a layer replaces a folder with a link, its whiteouts refer to the folder's old entries. */
    struct walk walk = {rootfs, .lower = true};
    struct node *node = resolve(&walk, &rootfs->root, path, only_beneath, false);
    if (node)
        (only_beneath ? hide_children : hide)(node, rootfs);
    return true;
}

struct writing {
    const struct rootfs *rootfs;
    int folder;
    int64_t *latest;
    const struct node *failed;
    int reason;
};

static void write_visited(const void *place, VISIT visit, void *owner);

static bool write_folder(const struct node *node, const char *name, struct writing *outer)
{
    autoclose int folder = folder_open(outer->folder, name, true);
    if (folder < 0)
        return false;
    struct writing inner = {outer->rootfs, folder, outer->latest};
    twalk_r(node->children, write_visited, &inner);
    errno = inner.reason;
    outer->failed = inner.failed;
    return !inner.failed;
}

/* Every name is created in a folder that this code has just made, so no call can follow a link. */
static void write_node(const struct node *node, const char *name, struct writing *writing)
{
    const struct timespec times[] = {node->time, node->time};
    int folder = writing->folder;
    bool made;
    if (S_ISDIR(node->mode))
        made = write_folder(node, name, writing);
    else if (S_ISREG(node->mode))
        made = linkat(writing->rootfs->contents, NUMBER_TEXT(node->number), folder, name, 0) == 0;
    else if (S_ISLNK(node->mode))
        made = symlinkat(node->target, folder, name) == 0;
    else
        return; /* it was removed, or it is a device, a pipe or a socket */
    *writing->latest = MAX(*writing->latest, node->time.tv_sec);
    if (made && (S_ISLNK(node->mode) || fchmodat(folder, name, node->mode & 07777, 0) == 0) &&
        utimensat(folder, name, times, AT_SYMLINK_NOFOLLOW) == 0)
        return;
    writing->reason = errno;
    writing->failed = writing->failed ? writing->failed : node;
}

static void write_visited(const void *place, VISIT visit, void *owner)
{
    struct writing *writing = owner;
    const struct node *node = *(struct node *const *)place;
    if ((visit == postorder || visit == leaf) && !writing->failed)
        write_node(node, node->name, writing);
}

bool rootfs_write(struct rootfs *rootfs, const char *path, int64_t *latest, struct error *error)
{
    struct writing writing = {rootfs, AT_FDCWD, latest};
    *latest = 0;
    write_node(&rootfs->root, path, &writing);
    errno = writing.reason;
    return !writing.failed ||
           fail_errno(error, "cannot write '%s' to the store of images", writing.failed->name);
}
