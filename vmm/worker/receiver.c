#include "worker/receiver.h"

#include <fcntl.h>

#include "base/file/io.h"
#include "base/text.h"
#include "worker/send.h"

static bool refuse(struct receiver *receiver, enum refusal refusal)
{
    receiver->refused = true;
    staged_discard(&receiver->file);
    send_to_broker(&(struct message){MESSAGE_REFUSED, receiver->operation, .refusal = refusal},
                   receiver->unpack.path, receiver->unpack.entry.path_size);
    return true;
}

/* Handles a failed system call. If the entry's path is the cause, only that entry is refused.
 * Otherwise, as on a full disk, nothing more is written; but the rest of the tree is still read, so
 * that the sandbox can go on. */
static bool on_write_error(struct receiver *receiver)
{
    if (errno == EEXIST || errno == ENOTDIR || errno == EISDIR || errno == ELOOP)
        return refuse(receiver, REFUSED_IN_THE_WAY);
    if (errno == EINVAL || errno == EILSEQ || errno == ENAMETOOLONG)
        return refuse(receiver, REFUSED_NAME);
    receiver->refused = receiver->dry_run = true;
    staged_discard(&receiver->file);
    send_to_broker(
        &(struct message){MESSAGE_UNWRITTEN, receiver->operation, .code = (uint32_t)errno},
        receiver->unpack.path, receiver->unpack.entry.path_size);
    return true;
}

static void folder_made(void *owner, const char *path, size_t size)
{
    struct receiver *receiver = owner;
    receiver->folders_made++;
    send_to_broker(&(struct message){MESSAGE_FOLDER, receiver->operation}, path, size);
}

static bool entry_begin(void *owner, const struct tree_entry *entry, const char *path,
                        struct error *error)
{
    struct receiver *receiver = owner;
    if (receiver->only && !text_is_within(path, receiver->only))
        return fail_as(error, ERROR_GUEST, "the guest sent '%.200s', which was not asked for",
                       path);
    inspection_begin(&receiver->inspection, receiver->decoys, false);
    inspection_feed(&receiver->inspection, path, entry->path_size);
    /* A project's pages are source code, which is read as a patch and not rendered. */
    receiver->inspection.is_markup = !receiver->relays && markup_is_rendered(path);
    autorun_begin(&receiver->autorun, receiver->out_path ?: "", path);
    if (receiver->relays)
        send_to_broker(&(struct message){MESSAGE_ENTRY, receiver->operation, .entry = *entry}, path,
                       entry->path_size);
    receiver->refused = receiver->dry_run || receiver->relays;
    if (receiver->refused)
        return true;
    if (entry->kind == TREE_DELETED)
        return refuse(receiver, REFUSED_SPECIAL);
    if (entry->kind == TREE_REFUSED)
        return refuse(receiver, entry->refusal);
    if (entry->kind == TREE_SYMLINK)
        return refuse(receiver, REFUSED_SYMLINK);
    /* Control characters in a name would act on the terminal or script that lists the folder. */
    if (text_has_controls(path, entry->path_size))
        return refuse(receiver, REFUSED_NAME);
    if (receiver->reserved && reserved_covers(receiver->reserved, path))
        return refuse(receiver, REFUSED_IN_THE_WAY);
    /* One path can imply many folders, so the limit on entries does not bound their number. */
    if (receiver->folders_made >= TREE_MAX_ENTRIES)
        return refuse(receiver, REFUSED_TOO_MANY);

    if (entry->kind == TREE_FOLDER)
        return beneath_folder(&receiver->beneath, path, entry->path_size) >= 0 ||
               on_write_error(receiver);
    digest_begin(&receiver->hash);
    int folder = beneath_parent(&receiver->beneath, path, &receiver->name);
    mode_t mode = entry->kind == TREE_PROGRAM ? 0777 : 0666;
    return (folder >= 0 && staged_open(&receiver->file, folder, O_WRONLY, mode)) ||
           on_write_error(receiver);
}

static bool entry_bytes(void *owner, const char *data, size_t size, struct error *error)
{
    struct receiver *receiver = owner;
    (void)error;
    for (receiver->unreported_bytes += size; receiver->unreported_bytes >= MIB;
         receiver->unreported_bytes -= MIB)
        send_to_broker(&(struct message){MESSAGE_PROGRESS, receiver->operation}, NULL, 0);
    inspection_feed(&receiver->inspection, data, size);
    autorun_feed(&receiver->autorun, data, size);
    for (size_t at = 0; receiver->relays && at < size; at += MESSAGE_MAX_DATA)
        send_to_broker(&(struct message){MESSAGE_ENTRY_BYTES, receiver->operation}, data + at,
                       MIN(size - at, MESSAGE_MAX_DATA));
    if (receiver->refused)
        return true;
    digest_add(&receiver->hash, data, size);
    return io_write_all(receiver->file.fd, data, size) || on_write_error(receiver);
}

/* Reports an autorun file even if it was refused for another reason, such as being a link. */
static void check_autorun(struct receiver *receiver)
{
    const struct autorun_cause cause = autorun_end(&receiver->autorun);
    if (!cause.row)
        return;
    send_to_broker(&(struct message){MESSAGE_AUTORUN, receiver->operation, .autorun = cause},
                   receiver->unpack.path, receiver->unpack.entry.path_size);
    bool permitted =
        receiver->autorun_policy == AUTORUN_WRITE_ALL ||
        (receiver->autorun_policy == AUTORUN_WRITE_WITHIN && !receiver->autorun.begins_above);
    if (!permitted && !receiver->refused)
        refuse(receiver, REFUSED_AUTORUN);
}

static bool entry_end(void *owner, const struct tree_entry *entry, const char *path,
                      struct error *error)
{
    struct receiver *receiver = owner;
    (void)error;
    inspection_end(&receiver->inspection, path);
    if (receiver->relays)
        send_to_broker(&(struct message){MESSAGE_ENTRY_END, receiver->operation,
                                         .autorun = autorun_end(&receiver->autorun)},
                       NULL, 0);
    if (receiver->relays || entry->kind == TREE_FOLDER)
        return true;
    check_autorun(receiver);
    if (receiver->refused)
        return true;
    if (!staged_commit(&receiver->file, receiver->name,
                       receiver->overwrite ? STAGED_SUPPLANT : STAGED_KEEP))
        return on_write_error(receiver);
    struct message message = {MESSAGE_FILE, receiver->operation, .file.size = entry->size};
    digest_bytes(&receiver->hash, message.file.sha256);
    send_to_broker(&message, path, entry->path_size);
    return true;
}

void receiver_begin(struct receiver *receiver, uint32_t operation, int folder, bool overwrite,
                    uint64_t max_bytes)
{
    static const struct unpack_sink sink = {entry_begin, entry_bytes, entry_end};
    *receiver = (struct receiver){operation, overwrite, .file.fd = -1};
    unpack_begin(&receiver->unpack, max_bytes, &sink, receiver);
    beneath_begin(&receiver->beneath, folder);
    receiver->beneath.made = folder_made;
    receiver->beneath.owner = receiver;
}

void receiver_end(struct receiver *receiver)
{
    staged_discard(&receiver->file);
    autorun_discard(&receiver->autorun);
    beneath_end(&receiver->beneath);
}
