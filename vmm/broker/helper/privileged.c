#include "broker/helper/privileged.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/confine/spawn.h"
#include "base/file/io.h"
#include "base/text.h"
#include "broker/helper/origin_feed.h"
#include "broker/helper/programs.h"
#include "broker/helper/secret_files.h"
#include "broker/save/draft.h"
#include "broker/save/saved.h"
#include "proto/gateway.h"
#include "proto/tree/walk.h"
#include "vm/cache.h"

/* One for each way to start: from a pool, the cached snapshot or a rebuilt one, and by booting. */
#define MAX_GATEWAYS 4

struct privileged {
    struct sandbox *sandbox;
    pid_t broker;
    struct loop loop;
    struct watch socket;
    struct programs programs;
    struct secret_files secret_files;
    uint64_t counts[HELPER_REQUESTS];
    struct home home;
    int gateway_config, unchecked_snapshot;
    bool has_record, has_lent_out;
    struct save_draft draft;
    bool knows_snapshot;

    /* The current request, and its answer. */
    struct packet request;
    struct helper_reply reply;
    int reply_fds[2];
};

static bool create_record(struct privileged *self, struct error *error)
{
    struct record_files files;
    self->has_record = home_open(&self->home, true, error) &&
                       (self->sandbox->is_saved ? signer_reopen_record : signer_create_record)(
                           &self->home, self->sandbox->id, &files, error);
    if (self->has_record) {
        self->reply.number = files.number;
        self->reply_fds[0] = files.folder;
        self->reply_fds[1] = files.events;
    }
    return self->has_record;
}

static bool seal_record(struct privileged *self, struct error *error)
{
    const struct sandbox *sandbox = self->sandbox;
    struct seal_request request;
    memcpy(&request, self->request.data, sizeof request);
    request.pauses = sandbox->is_saved;
    if (!self->has_record)
        return fail(error, "there is no record to seal");
    if (!signer_seal_record(&self->home, sandbox->id, &request, sandbox->config->settings.strict,
                            error))
        return false;
    if (program_is_open_ended(&sandbox->config->program)) {
        autoclose int folder = folder_open(self->home.records, sandbox->id, false);
        self->reply.number = folder_size(folder, RECORD_UNIT);
    }
    return true;
}

/* From here on the secrets' values are in that file alone, unless an alert is to inherit them. */
static bool write_gateway_config(struct privileged *self, struct error *error)
{
    const struct sandbox_config *config = self->sandbox->config;
    json_auto_t *more =
        must(json_pack("{s:i, s:o*}", "uid", sandbox_uid(self->sandbox, ROLE_GATEWAY), "decoys",
                       config->decoys ? decoys_list(config->decoys) : NULL));
    autoclose int file = io_memory_file("", 0);
    if (file < 0)
        return fail_errno(error, "cannot prepare to start the gateway");
    if (!grants_write_configuration(&config->grants, more, file, error))
        return false;
    if (!config->record.alert)
        grants_wipe_secrets(&config->grants);
    self->gateway_config = take_fd(&file);
    return true;
}

static bool start_gateway(struct privileged *self, struct error *error)
{
    const struct sandbox *sandbox = self->sandbox;
    const int *fds = self->request.fds;
    autoclose int secrets = -1;
    self->secret_files.grants = &sandbox->config->grants;
    if (self->gateway_config < 0 && !write_gateway_config(self, error))
        return false;
    if (lseek(self->gateway_config, 0, SEEK_SET) < 0 ||
        !secret_files_open(&self->secret_files, &self->loop, &secrets))
        return fail_errno(error, "cannot prepare to start the gateway");
    autoclose int cgroup = cgroup_open(&sandbox->cgroup);
    if (cgroup < 0 && sandbox->cgroup.parent >= 0)
        return fail_errno(error, "cannot open the sandbox's cgroup");
    const struct spawn spawn = {SUPERVISOR_PATH(sandbox->supervisor, PATH_GATEWAY),
                                (char *[]){"mvbox-gateway", NULL},
                                {-1, -1, -1, fds[0], fds[1], self->gateway_config, secrets},
                                GATEWAY_FD_COUNT,
                                .cgroup = cgroup,
                                .is_sibling = true};
    struct child child;
    if (!spawn_start(&spawn, &child, error))
        return false;
    self->reply_fds[0] = pidfd_open(child.pid, 0);
    return self->reply_fds[0] >= 0 || fail_errno(error, "cannot watch the gateway");
}

static bool run_tool(struct privileged *self, struct error *error)
{
    int *fds = self->request.fds;
    return programs_run_tool(&self->programs, self->request.data, fds[0], fds[2], &fds[1], error);
}

static bool run_alert(struct privileged *self, struct error *error)
{
    return programs_run_alert(&self->programs, self->request.fds[0], &self->request.fds[1], error);
}

static bool search_origins(struct privileged *self, struct error *error)
{
    int *fds = self->request.fds;
    if (!self->has_record)
        return fail(error, "there is no record to say what the task was given");
    pid_t pid = fork();
    if (pid == 0)
        origin_feed_main(self->sandbox, self->home.records, fds[0], fds[2]);
    if (pid < 0)
        return fail_errno(error, "cannot start the search for origins");
    setpgid(pid, pid);
    return programs_watch_search(&self->programs, pid, &fds[1], error);
}

/* A worker must own the folder that it writes in. Root's folder is lent to the worker's own uid
 * only if nothing else is in it and, as --overwrite would allow, no other task may be using it. */
static bool lend_out(struct privileged *self, struct error *error)
{
    const struct outputs *out = &self->sandbox->outputs;
    uid_t worker = sandbox_uid(self->sandbox, ROLE_WORKER);
    struct stat folder;
    if (!out->path || fstat(out->folder, &folder) < 0)
        return fail_errno(error, "cannot look at the --out folder");
    if (folder.st_uid == 0 && !out->overwrite && fchown(out->folder, worker, (gid_t)-1) == 0)
        fstat(out->folder, &folder);
    self->has_lent_out = worker && folder.st_uid == worker;
    self->reply.uid = folder.st_uid;
    self->reply.gid = self->has_lent_out ? worker : folder.st_gid;
    return true;
}

static bool reclaim_out(struct privileged *self, struct error *error)
{
    const struct outputs *out = &self->sandbox->outputs;
    uid_t worker = sandbox_uid(self->sandbox, ROLE_WORKER);
    struct stat folder;
    struct walk walk;
    if (!self->has_lent_out)
        return true;
    self->has_lent_out = false;
    bool healthy = fchown(out->folder, 0, (gid_t)-1) == 0 && fstat(out->folder, &folder) == 0;
    bool done = false;
    /* The folder's own path may lead elsewhere by now. */
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", out->folder);
    for (healthy &= walk_begin(&walk, path, "", error); healthy && !done;)
        healthy = (walk.status.st_uid != worker ||
                   fchownat(walk.parent, walk.name, 0, folder.st_gid, AT_SYMLINK_NOFOLLOW) == 0) &&
                  walk_next(&walk, &done, error);
    walk_end(&walk);
    return healthy ||
           fail_errno_as(error, ERROR_OUTPUT, "cannot give the files in '%s' to root", out->path);
}

static bool open_result(struct privileged *self, struct error *error)
{
    const char *path = self->sandbox->config->result_file;
    self->reply_fds[0] = open(path ? path : "", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    return self->reply_fds[0] >= 0 ||
           fail_errno_as(error, ERROR_OUTPUT, "cannot write the --result file '%s'",
                         path ? path : "");
}

static bool check_snapshot(struct privileged *self, struct error *error)
{
    (void)error;
    self->reply.number = !cache_check(self->request.fds[0]);
    return true;
}

static bool check_snapshot_later(struct privileged *self, struct error *error)
{
    (void)error;
    self->unchecked_snapshot = take_fd(&self->request.fds[0]);
    return true;
}

static bool hold_snapshot(struct privileged *self, struct error *error)
{
    if (self->knows_snapshot)
        return fail(error, "the helper has been told of a snapshot already");
    self->knows_snapshot = true;
    self->draft.snapshot = self->request.fd_count ? take_fd(&self->request.fds[0]) : -1;
    return true;
}

static uint32_t requested_number(const struct privileged *self)
{
    uint32_t number;
    memcpy(&number, self->request.data, sizeof number);
    return number;
}

static bool drop_save(struct privileged *self, struct error *error)
{
    if (self->sandbox->is_saved || !self->knows_snapshot ||
        !self->sandbox->config->settings.pausable)
        return fail(error, "the sandbox cannot be saved");
    save_draft_close(&self->draft);
    return true;
}

static bool begin_save(struct privileged *self, struct error *error)
{
    if (!drop_save(self, error))
        return false;
    if (save_draft_begin(&self->draft, requested_number(self) % SAVE_KINDS, &self->reply_fds[0],
                         &self->reply.number, error))
        return true;
    save_draft_close(&self->draft);
    return false;
}

static bool check_draft(const struct privileged *self, struct error *error)
{
    return (self->draft.is_open && !self->sandbox->is_saved) ||
           fail(error, "no save is being written");
}

static bool add_to_save(struct privileged *self, struct error *error)
{
    return check_draft(self, error) &&
           save_draft_add(&self->draft, requested_number(self) % SAVE_PARTS, self->request.fds[0],
                          error);
}

/* A pause stays locked, so that nobody resumes it while this sandbox still has a process. */
static bool commit_save(struct privileged *self, struct error *error)
{
    struct save_draft *draft = &self->draft;
    if (!check_draft(self, error) ||
        !save_draft_commit(draft, json_loadb(self->request.data, self->request.size, 0, NULL),
                           &self->reply.number, error))
        return false;
    memcpy(self->reply.id, draft->id, sizeof draft->id);
    self->sandbox->is_saved = draft->kind == SAVE_PAUSE;
    if (!self->sandbox->is_saved)
        save_draft_close(draft);
    return true;
}

static bool release_save(struct privileged *self, struct error *error)
{
    struct saved *saved = self->sandbox->saved;
    if (!saved || (!saved->forks && !saves_remove(&saved->saves, saved->id)))
        return fail_errno(error, "cannot remove the save");
    self->sandbox->is_saved = false;
    self->draft.snapshot = take_fd(&saved->snapshot);
    saved_close(saved);
    return true;
}

/* The kernel takes tens of milliseconds to move a process, which the broker should not wait for. */
static void move_broker(const struct privileged *self)
{
    autoclose int cgroup = cgroup_open(&self->sandbox->cgroup);
    if (getppid() != self->broker || io_write_text(cgroup, "cgroup.procs", "%d", self->broker))
        return;
    log_line("cannot move a sandbox's broker into its cgroup: %s", strerror(errno));
    kill(self->broker, SIGTERM);
}

static const struct {
    bool (*perform)(struct privileged *self, struct error *error); /* or NULL */
    size_t fd_count;
    uint64_t most; /* how often it may be asked for */
} requests[HELPER_REQUESTS] = {
    [HELPER_CREATE_RECORD] = {create_record, 0, 1},
    [HELPER_SEAL_RECORD] = {seal_record, 0, 1},
    [HELPER_START_GATEWAY] = {start_gateway, 2, MAX_GATEWAYS},
    [HELPER_RUN_TOOL] = {run_tool, 3, UINT64_MAX},
    [HELPER_RUN_ALERT] = {run_alert, 2, ALERTS_MAX},
    [HELPER_SEARCH_ORIGINS] = {search_origins, 3, ORIGIN_MAX_SEARCHES},
    [HELPER_LEND_OUT] = {lend_out, 0, UINT64_MAX},
    [HELPER_RECLAIM_OUT] = {reclaim_out, 0, 1},
    [HELPER_OPEN_RESULT] = {open_result, 0, 1},
    [HELPER_CHECK_SNAPSHOT] = {check_snapshot, 1, 2},
    [HELPER_CHECK_SNAPSHOT_LATER] = {check_snapshot_later, 1, 1},
    [HELPER_MOVE_BROKER] = {NULL, 0, 1},
    [HELPER_HOLD_SNAPSHOT] = {hold_snapshot, 1, 1},
    [HELPER_HOLD_NO_SNAPSHOT] = {hold_snapshot, 0, 1},
    [HELPER_BEGIN_SAVE] = {begin_save, 0, UINT64_MAX},
    [HELPER_ADD_TO_SAVE] = {add_to_save, 1, UINT64_MAX},
    [HELPER_COMMIT_SAVE] = {commit_save, 0, UINT64_MAX},
    [HELPER_DROP_SAVE] = {drop_save, 0, UINT64_MAX},
    [HELPER_RELEASE_SAVE] = {release_save, 0, 1},
};

static void request_ready(void *owner, short events)
{
    struct privileged *self = owner;
    struct packet *request = &self->request;
    struct helper_reply *reply = &self->reply;
    (void)events;
    if (!message_receive(self->socket.fd, request, true)) {
        watch_close(&self->socket);
        return;
    }
    uint32_t type = request->message.type;
    *reply = (struct helper_reply){0};
    if (type >= HELPER_REQUESTS || request->fd_count != requests[type].fd_count ||
        self->counts[type]++ >= requests[type].most)
        error_set(&reply->error, ERROR_HOST, 0, "the helper refused a request of type %u", type);
    else
        reply->done = !requests[type].perform || requests[type].perform(self, &reply->error);

    size_t fd_count = (self->reply_fds[0] >= 0) + (self->reply_fds[1] >= 0);
    message_send(self->socket.fd, &(struct message){type}, reply, sizeof *reply, self->reply_fds,
                 fd_count);
    for (size_t i = 0; i < fd_count; i++)
        close_fd(&self->reply_fds[i]);
    packet_close_fds(request);
    if (type == HELPER_MOVE_BROKER && reply->done)
        move_broker(self);
}

static void clean_up(struct privileged *self)
{
    struct cgroup *cgroup = &self->sandbox->cgroup;
    struct error ignored;
    reclaim_out(self, &ignored);
    /* A resumed sandbox will need a cgroup of this name, and waits for the save's lock. */
    if (self->sandbox->is_saved) {
        cgroup_remove(cgroup);
        return;
    }
    save_draft_close(&self->draft);
    /* The caller's streams must reach their end now, and not after what follows. */
    cgroup->parent = dup2(cgroup->parent, STDIN_FILENO);
    int snapshot = dup2(self->unchecked_snapshot, STDOUT_FILENO);
    if (cgroup->parent < 0)
        close(STDIN_FILENO);
    close_range(snapshot < 0 ? STDOUT_FILENO : STDERR_FILENO, ~0U, 0);
    cgroup_remove(cgroup);
    if (snapshot >= 0 && setpriority(PRIO_PROCESS, 0, PRIO_MAX) == 0)
        cache_check(snapshot);
}

void privileged_main(struct sandbox *sandbox, int socket)
{
    static struct privileged self;
    self = (struct privileged){sandbox,
                               getppid(),
                               .programs = {sandbox, &self.loop},
                               .gateway_config = -1,
                               .unchecked_snapshot = -1,
                               .draft = {sandbox, -1},
                               .knows_snapshot = sandbox->saved,
                               .reply_fds = {-1, -1}};
    prctl(PR_SET_NAME, "mvbox-helper");
    prctl(PR_SET_DUMPABLE, 0);
    /* A signal to the broker's process group must leave the helper to clean up. */
    setsid();
    /* A broker that reads no answers must not keep the helper from ending tools on time. */
    io_set_nonblocking(socket);
    watch_open(&self.socket, &self.loop, socket, POLLIN, request_ready, &self);
    for (int64_t deadline = NEVER; watch_is_open(&self.socket) || self.programs.running;) {
        loop_once(&self.loop, deadline);
        deadline = programs_enforce_deadlines(&self.programs);
    }
    clean_up(&self);
    _exit(EXIT_SUCCESS);
}
