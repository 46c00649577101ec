#include "broker/files/outputs.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/digest.h"
#include "base/file/io.h"
#include "base/file/staged.h"
#include "base/text.h"
#include "broker/files/collection.h"
#include "broker/sandbox.h"
#include "proto/tree/beneath.h"

static bool check_empty(const char *path, const char *remedy, struct error *error)
{
    DIR *folder = opendir(path);
    if (!folder)
        return fail_errno_as(error, ERROR_OUTPUT, "cannot read the --out folder '%s'", path);
    const struct dirent *entry;
    while ((entry = readdir(folder)) &&
           (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0))
        continue;
    bool empty = entry == NULL;
    closedir(folder);
    return empty ||
           fail_as(error, ERROR_OUTPUT, "the --out folder '%s' is not empty: %s", path, remedy);
}

static bool open_folder(struct outputs *outputs, const char *path, bool overwrite,
                        const char *remedy, struct error *error)
{
    *outputs = (struct outputs){path, overwrite, .folder = -1};
    if (!path)
        return true;
    outputs->created = access(path, F_OK) < 0;
    if (io_make_folders(path, 0777))
        outputs->folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (outputs->folder < 0 || faccessat(outputs->folder, ".", W_OK | X_OK, AT_EACCESS) < 0)
        return fail_errno_as(error, ERROR_OUTPUT, "cannot use '%s' as the --out folder", path);
    return overwrite || outputs->created || check_empty(path, remedy, error);
}

bool outputs_open(struct outputs *outputs, const char *path, bool overwrite, struct error *error)
{
    return open_folder(outputs, path, overwrite, "name another, or pass --overwrite", error);
}

bool outputs_reopen(struct outputs *outputs, const char *path, bool overwrite, bool created,
                    struct error *error)
{
    bool opened =
        open_folder(outputs, path, overwrite, "move its files away, and try again", error);
    outputs->created |= created;
    return opened;
}

static bool is_writable(const char *file, const char *folder)
{
    struct stat status;
    if (stat(file, &status) < 0)
        return errno == ENOENT && *file && access(folder, W_OK) == 0;
    errno = EISDIR;
    return !S_ISDIR(status.st_mode) && access(file, W_OK) == 0;
}

void outputs_reserve_path(struct outputs *outputs, const char *path)
{
    autofree char *out = realpath(outputs->path, NULL);
    if (!out || !text_is_within(path, out))
        return;
    const char *inner = path + strlen(out) + (path[strlen(out)] == '/');
    buffer_append(&outputs->reserved, inner, strlen(inner) + 1);
}

bool outputs_reserve(struct outputs *outputs, const char *file, struct error *error)
{
    const char *name = basename(file);
    autofree char *folder = must(name > file ? strndup(file, (size_t)(name - file)) : strdup("."));
    if (!is_writable(file, folder))
        return fail_errno_as(error, ERROR_OUTPUT, "cannot write the --result file '%s'", file);

    autofree char *real = outputs->path ? realpath(folder, NULL) : NULL;
    char path[PATH_MAX];
    if (real && snprintf(path, sizeof path, "%s/%s", real[1] ? real : "", name) < PATH_MAX)
        outputs_reserve_path(outputs, path);
    return true;
}

static struct returned_file *add(struct outputs *outputs, const char *path)
{
    if (outputs->count == outputs->capacity) {
        outputs->capacity = 2 * outputs->capacity + 16;
        outputs->files =
            must(reallocarray(outputs->files, outputs->capacity, sizeof *outputs->files));
    }
    struct returned_file *file = &outputs->files[outputs->count++];
    *file = (struct returned_file){must(strdup(path))};
    return file;
}

static bool on_autorun(struct collect *collect, const struct packet *packet)
{
    if (!autorun_reason(packet->message.autorun.row) || collect->autorun_files++ > TREE_MAX_ENTRIES)
        return false;
    /* The collection that follows a dry run reports the same files. */
    if (!collect->dry_run)
        collection_report_autorun(&collect->collection, packet->data, packet->message.autorun);
    return true;
}

bool collect_on_message(void *owner, const struct packet *packet)
{
    struct collect *collect = owner;
    const struct message *message = &packet->message;
    if (message->type == MESSAGE_PROGRESS)
        return collection_take_progress(&collect->collection);
    if (!collection_take_path(&collect->collection, packet))
        return false;
    if (message->type == MESSAGE_AUTORUN)
        return on_autorun(collect, packet);
    if (message->type == MESSAGE_FOLDER) {
        buffer_append(&collect->outputs->folders, "", 1);
        buffer_append(&collect->outputs->folders, packet->data, packet->size);
        return collect->folders++ < TREE_MAX_ENTRIES + TREE_MAX_DEPTH;
    }

    if (message->type == MESSAGE_UNWRITTEN) {
        error_set(&collect->error, ERROR_OUTPUT, (int)message->code,
                  "cannot write '%s' in the %s folder", packet->data,
                  collect->outputs->path ? "--out" : "destination's");
        return collect->unwritten = true;
    }

    bool refused = message->type == MESSAGE_REFUSED;
    if ((refused ? message->refusal >= REFUSALS : message->type != MESSAGE_FILE) ||
        collect->outputs->count > TREE_MAX_ENTRIES)
        return false;
    struct returned_file *file = add(collect->outputs, packet->data);
    file->refused = refused;
    if (refused) {
        file->refusal = message->refusal;
    } else {
        file->size = message->file.size;
        memcpy(file->sha256, message->file.sha256, SHA256_SIZE);
    }
    return true;
}

static int compare_files(const void *a, const void *b)
{
    return strcmp(((const struct returned_file *)a)->path, ((const struct returned_file *)b)->path);
}

static void sort(struct outputs *outputs)
{
    if (outputs->count > 0)
        qsort(outputs->files, outputs->count, sizeof *outputs->files, compare_files);
}

/* What matters is whether the --out folder itself is new. A new folder within an old one is no
 * safer than its parent: git runs a hook in a ".git/hooks" that was missing until now. */
static enum autorun_policy choose_autorun_policy(const struct outputs *outputs,
                                                 const struct sandbox *sandbox)
{
    if (intent_expects(sandbox->judge.intent, BEHAVIOUR_AUTORUN))
        return AUTORUN_WRITE_ALL;
    return outputs->created ? AUTORUN_WRITE_WITHIN : AUTORUN_WRITE_NONE;
}

struct message collect_begin(struct collect *collect, struct outputs *outputs,
                             struct sandbox *sandbox, bool dry_run, uint64_t max_bytes)
{
    *collect = (struct collect){{sandbox,
                                 {.on_message = collect_on_message, .owner = collect},
                                 .mibs_left = max_bytes / MIB},
                                outputs,
                                dry_run};
    return (struct message){
        MESSAGE_COLLECT,
        .collect = {{max_bytes}, dry_run, choose_autorun_policy(outputs, sandbox)}};
}

static bool send_paths(const struct outputs *outputs, struct sandbox *sandbox, struct error *error)
{
    /* The descriptor has the right path even if the folder has been moved since it was opened. */
    char link[32], real[MESSAGE_MAX_DATA + 1] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", outputs->folder);
    if (readlink(link, real, MESSAGE_MAX_DATA) < 0)
        return fail_errno_as(error, ERROR_OUTPUT, "cannot find the --out folder '%s'",
                             outputs->path);
    bool sent = guest_send_text(sandbox, MESSAGE_OUT_PATH, real, error);
    for (struct strings paths = strings_of(buffer_data(&outputs->reserved), outputs->reserved.size);
         sent && paths.next < paths.end;)
        sent = guest_send_text(sandbox, MESSAGE_RESERVE, strings_next(&paths), error);
    return sent;
}

static bool receive(struct outputs *outputs, struct sandbox *sandbox, bool dry_run,
                    struct error *error)
{
    if (!outputs->path)
        return true;
    struct collect collect;
    const struct message message =
        collect_begin(&collect, outputs, sandbox, dry_run, sandbox->resources.settings.disk);

    bool healthy =
        send_paths(outputs, sandbox, error) && collection_run(&collect.collection, message, error);
    sort(outputs);
    for (size_t i = 1; healthy && i < outputs->count; i++)
        if (compare_files(&outputs->files[i - 1], &outputs->files[i]) == 0) {
            healthy =
                fail_as(error, ERROR_GUEST, "the guest broke the protocol: it sent '%.200s' twice",
                        outputs->files[i].path);
            sandbox_fail(sandbox, error);
        }
    if (healthy && collect.unwritten) {
        *error = collect.error;
        return false;
    }
    return healthy;
}

bool outputs_inspect(struct outputs *outputs, struct sandbox *sandbox, struct error *error)
{
    return receive(outputs, sandbox, true, error);
}

bool outputs_collect(struct outputs *outputs, struct sandbox *sandbox, struct error *error)
{
    return receive(outputs, sandbox, false, error);
}

static void withdraw(struct beneath *beneath, const char *path, int flags)
{
    const char *name;
    int folder = beneath_parent(beneath, path, &name);
    if (folder < 0 || unlinkat(folder, name, flags) < 0)
        log_line("cannot remove the withheld '%.200s': %s", path, strerror(errno));
}

void outputs_withdraw(struct outputs *outputs)
{
    struct beneath beneath;
    beneath_begin(&beneath, outputs->folder);
    for (; outputs->count > 0; outputs->count--) {
        const struct returned_file *file = &outputs->files[outputs->count - 1];
        if (!file->refused)
            withdraw(&beneath, file->path, 0);
        free(file->path);
    }
    /* The task chose the folders' names, which can carry data too. Children go before parents. */
    const char *folders = buffer_data(&outputs->folders);
    for (size_t end = outputs->folders.size; end > 0;) {
        const char *start = memrchr(folders, '\0', end);
        autofree char *path = must(strndup(start + 1, (size_t)(folders + end - start - 1)));
        withdraw(&beneath, path, AT_REMOVEDIR);
        end = (size_t)(start - folders);
    }
    buffer_free(&outputs->folders);
    beneath_end(&beneath);
}

/* Each file's path ends with a NUL. A further NUL begins the folders. */
void outputs_pack(const struct outputs *outputs, struct buffer *data)
{
    for (size_t i = 0; i < outputs->count; i++)
        if (!outputs->files[i].refused)
            buffer_append(data, outputs->files[i].path, strlen(outputs->files[i].path) + 1);
    buffer_append(data, buffer_data(&outputs->folders), outputs->folders.size);
}

void outputs_unpack(struct outputs *outputs, const char *data, size_t size)
{
    const char *end = data + size;
    for (; data < end && *data; data += strlen(data) + 1)
        add(outputs, data);
    buffer_append(&outputs->folders, data, (size_t)(end - data));
}

static bool save_figure(struct outputs *outputs, const char *name, const struct buffer *png,
                        struct error *error)
{
    struct staged staged;
    bool saved = staged_open(&staged, outputs->folder, O_WRONLY, 0666) &&
                 io_write_all(staged.fd, buffer_data(png), png->size) &&
                 staged_commit(&staged, name, outputs->overwrite ? STAGED_SUPPLANT : STAGED_KEEP);
    staged_discard(&staged);
    if (!saved)
        return fail_errno_as(error, ERROR_OUTPUT, "cannot write '%s' in the --out folder", name);

    struct returned_file *file = add(outputs, name);
    digest_bytes_of(buffer_data(png), png->size, file->sha256);
    file->size = png->size;
    return true;
}

/* Whether the name is reserved, or belongs to a folder or to one of the first `count` files. */
static bool is_taken(const struct outputs *outputs, size_t count, char *name)
{
    struct stat status;
    return reserved_covers(&outputs->reserved, name) ||
           (count > 0 && bsearch(&(struct returned_file){name}, outputs->files, count,
                                 sizeof *outputs->files, compare_files)) ||
           (fstatat(outputs->folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISDIR(status.st_mode));
}

bool outputs_save_figures(struct outputs *outputs, const struct capture *capture,
                          struct error *error)
{
    size_t collected = outputs->count;
    unsigned number = 0;
    for (size_t i = 0; outputs->path && i < capture->result_count; i++) {
        const struct buffer *png = &capture->results[i].forms[FORM_PNG];
        if (png->size == 0)
            continue;
        char name[32];
        do
            snprintf(name, sizeof name, "figure-%u.png", ++number);
        while (is_taken(outputs, collected, name));
        if (!save_figure(outputs, name, png, error))
            return false;
    }
    sort(outputs);
    return true;
}

struct outputs outputs_borrow(const struct outputs *outputs)
{
    return (struct outputs){outputs->path, outputs->overwrite, outputs->folder,
                            .reserved = outputs->reserved};
}

void outputs_forget(struct outputs *outputs)
{
    for (size_t i = 0; i < outputs->count; i++)
        free(outputs->files[i].path);
    free(outputs->files);
    buffer_free(&outputs->folders);
}

json_t *returned_file_describe(const struct returned_file *file)
{
    char hash[DIGEST_TEXT];
    text_hex(hash, file->sha256, SHA256_SIZE);
    return must(file->refused ? json_pack("{s:o, s:s}", "path", json_text(file->path), "reason",
                                          refusal_name(file->refusal))
                              : json_pack("{s:o, s:I, s:s}", "path", json_text(file->path), "size",
                                          (json_int_t)file->size, "sha256", hash));
}

void outputs_close(struct outputs *outputs, bool unused)
{
    if (!outputs->path)
        return;
    if (unused && outputs->created)
        rmdir(outputs->path);
    close_fd(&outputs->folder);
    outputs_forget(outputs);
    buffer_free(&outputs->reserved);
    *outputs = (struct outputs){0};
}
