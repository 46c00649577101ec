/* mvbox cp: this process opens the host's paths, and the broker does the rest. See
 * broker/service/copy.h. */
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/base64.h"
#include "base/confine/spawn.h"
#include "base/file/io.h"
#include "base/text.h"
#include "broker/files/inputs.h"
#include "broker/files/protected.h"
#include "cli/call.h"
#include "cli/commands.h"
#include "vm/layers.h"

#define CHUNK (64 * KIB)
#define EXIT_INCOMPLETE 1

/* Where a copy goes: into `folder`, as `name`. With no name, a folder's contents are copied. */
struct target {
    char *folder, *name;
};

static void free_target(struct target *target)
{
    free(target->folder);
    free(target->name);
}

/* The path of "SANDBOX:PATH", or NULL. A slash before the colon makes the word a host's path. */
static char *find_guest_path(char *word)
{
    size_t size = strcspn(word, ":/");
    return size > 0 && word[size] == ':' ? word + size + 1 : NULL;
}

/* The last part of a path; empty if that is "." or "..", or if there is none. To be freed. */
static char *name_of(const char *path)
{
    size_t end = strlen(path);
    while (end > 0 && path[end - 1] == '/')
        end--;
    const char *slash = memrchr(path, '/', end), *name = slash ? slash + 1 : path;
    size_t size = (size_t)(path + end - name);
    return text_copy(name, tree_path_is_valid(name, size) ? size : 0);
}

/* As with cp(1), the source goes into a destination that is a folder, and otherwise takes its name.
 */
static struct target choose_target(const char *source, const char *destination, bool is_folder)
{
    autofree char *name = name_of(source);
    const char *last = basename(destination);
    if (is_folder || !*name || !tree_path_is_valid(last, strlen(last)))
        return (struct target){text_copy(destination, SIZE_MAX), text_copy(name, SIZE_MAX)};
    return (struct target){text_copy(destination, (size_t)(last - destination)),
                           text_copy(last, SIZE_MAX)};
}

static bool is_guest_folder(struct remote *remote, const char *path)
{
    struct error error;
    json_t *request = json_pack("{s:s, s:s, s:s}", "do", "file", "action", "stat", "path", path);
    return remote_request(remote, request, NULL, NULL, 0, &error) && remote_await(remote, &error) &&
           field_is(json_array_get(json_object_get(remote->answer.head, "answer"), 0), "type",
                    "dir");
}

/* If the pipe breaks, the call's answer says why. */
static bool send_tree(const struct pack_source *source, int pipe, struct error *error)
{
    static char data[CHUNK];
    __attribute__((cleanup(pack_end))) struct pack pack;
    pack_begin(&pack, &(struct pack_options){source, 1, UINT64_MAX, .keep_symlinks = true});
    for (size_t size = CHUNK; size == CHUNK;) {
        if (!pack_read(&pack, data, CHUNK, &size, error))
            return false;
        if (!io_write_all(pipe, data, size))
            break;
    }
    return true;
}

static bool upload(struct remote *remote, const char *path, const char *destination,
                   const struct options *options, struct error *error)
{
    __attribute__((cleanup(free_target))) struct target target =
        choose_target(path, destination, is_guest_folder(remote, destination));
    const struct pack_source source = {path, target.name};
    int ends[2];
    if (!inputs_check(&(struct inputs){&source, 1}, remote->listing.disk, error))
        return false;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot create a pipe");
    autoclose int ours = ends[1];
    json_t *request = json_pack("{s:s, s:s, s:b}", "do", "upload", "path", target.folder, "result",
                                options->json);
    bool asked = remote_request(remote, request, NULL, ends, 1, error);
    close(ends[0]);
    /* A signal now ends this process, which cancels the copy. */
    supervisor_close(&remote->supervisor);
    if (!asked || !send_tree(&source, ours, error))
        return false;
    close_fd(&ours);
    return remote_await(remote, error);
}

static bool send_path(int socket, enum message_type type, const char *path)
{
    return message_send(socket, &(struct message){type}, path, strlen(path), NULL, 0);
}

/* Starts a worker that can write only beneath the folder of `outputs`, and reads a tree from
 * `tree`. It gets the second of `sockets`, which is closed here. */
static bool start_worker(struct remote *remote, const struct outputs *outputs, const char *name,
                         const int sockets[2], int tree, uint32_t *missing, struct error *error)
{
    const struct spawn spawn = {SUPERVISOR_PATH(&remote->supervisor, PATH_WORKER),
                                (char *[]){"mvbox-worker", NULL},
                                {-1, -1, -1, sockets[1], tree, outputs->folder, -1},
                                WORKER_FD_COUNT,
                                .cgroup = -1};
    struct child child;
    bool is_started = spawn_start(&spawn, &child, error);
    close(sockets[1]);
    if (!is_started)
        return false;

    /* Root's worker gives up root's power over files, so it must be the folder's owner. */
    struct stat owner = {0};
    autofree char *real = realpath(outputs->path, NULL);
    bool is_known = real && (geteuid() != 0 || fstat(outputs->folder, &owner) == 0);
    const struct message start = {MESSAGE_START,
                                  .start = {owner.st_uid, owner.st_gid, .has_out = true,
                                            outputs->overwrite, .downloads = true}};
    struct packet reply;
    if (!is_known || !message_send(sockets[0], &start, name, strlen(name), NULL, 0) ||
        !message_receive(sockets[0], &reply, false))
        return fail_errno(error, "cannot start the copy's worker");
    if (reply.message.type != MESSAGE_CONFINED)
        return fail(error, "%.300s", reply.data);
    *missing = reply.message.missing_layers | (geteuid() == 0 && !owner.st_uid ? LAYER_UID : 0);
    bool sent = send_path(sockets[0], MESSAGE_OUT_PATH, real);
    for (struct strings paths = strings_of(buffer_data(&outputs->reserved), outputs->reserved.size);
         sent && paths.next < paths.end;)
        sent = send_path(sockets[0], MESSAGE_RESERVE, strings_next(&paths));
    return sent || fail_errno(error, "cannot write to the copy's worker");
}

/* Only the broker knows which tools and which policy its sandbox has. */
static bool reserve_protected(struct remote *remote, struct outputs *outputs, struct error *error)
{
    autobuffer struct buffer paths = {0};
    if (!remote_request(remote, json_pack("{s:s}", "do", "protected"), NULL, NULL, 0, error) ||
        !remote_await(remote, error))
        return false;
    const char *text = field_text(remote->answer.head, "answer");
    if (!base64_decode(&paths, text, strlen(text)))
        return fail(error, "the sandbox's broker has sent a malformed answer");
    buffer_append(&paths, "", 1);
    protected_reserve(outputs, strings_of(buffer_data(&paths), paths.size - 1));
    return true;
}

static bool receive_tree(struct remote *remote, json_t *request, struct outputs *outputs,
                         struct error *error)
{
    int sockets[2], ends[2];
    uint32_t missing = 0;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) < 0 ||
        pipe2(ends, O_CLOEXEC) < 0 || !io_set_nonblocking(ends[1]))
        return fail_errno(error, "cannot prepare the copy");
    bool asked = start_worker(remote, outputs, field_text(request, "name"), sockets, ends[0],
                              &missing, error);
    if (request)
        json_put(request, "missing_layers", json_integer(missing));
    asked = asked && remote_request(remote, json_incref(request), NULL,
                                    (int[]){ends[1], sockets[0]}, 2, error);
    close(ends[0]);
    close(ends[1]);
    close(sockets[0]);
    if (!asked || !remote_await(remote, error))
        return false;
    /* The broker cannot reach the files that a violation withholds, so it names them. */
    outputs_unpack(outputs, remote->answer.data, remote->answer.size);
    outputs_withdraw(outputs);
    return true;
}

static bool download(struct remote *remote, const char *path, const char *destination,
                     const struct options *options, struct error *error)
{
    struct stat status;
    __attribute__((cleanup(free_target))) struct target target = choose_target(
        path, destination, stat(destination, &status) == 0 && S_ISDIR(status.st_mode));
    json_auto_t *request = json_pack("{s:s, s:s, s:s, s:b}", "do", "download", "path", path, "name",
                                     target.name, "result", options->json);
    struct outputs outputs;
    bool copied = outputs_open(&outputs, *target.folder ? target.folder : ".", true, error);
    outputs.overwrite = options->config.overwrite;
    copied = copied && (!outputs.overwrite || reserve_protected(remote, &outputs, error)) &&
             receive_tree(remote, request, &outputs, error);
    outputs_close(&outputs, !copied || field_count(remote->answer.head, "exit_status") != 0);
    return copied;
}

int command_cp(struct options *options)
{
    static struct remote remote;
    struct error error;
    char *source = options->line.operands[0], *destination = options->line.operands[1];
    char *from = find_guest_path(source), *to = find_guest_path(destination);
    if (!from == !to || !*source || !*destination) {
        error_set(&error, ERROR_USAGE, 0,
                  "give one path as SANDBOX:PATH, and one of this host; begin that with ./ if it "
                  "has a colon");
        return remote_fail(&remote, &error, options->json);
    }
    (from ?: to)[-1] = '\0';
    if (!remote_open(&remote, from ? source : destination, &error) ||
        !(from ? download(&remote, from, destination, options, &error)
               : upload(&remote, source, to, options, &error)))
        return remote_fail(&remote, &error, options->json);
    int status = remote_report(&remote, options->json);
    return status == 0 && field_count(remote.answer.head, "refused") ? EXIT_INCOMPLETE : status;
}
