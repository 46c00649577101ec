#include "broker/save/pause.h"

#include <string.h>

#include "base/file/io.h"
#include "base/text.h"
#include "broker/jobs/saved_jobs.h"
#include "broker/save/state.h"
#include "vm/disk.h"

#define RETRY_MS 20
/* The output that is read ahead of slow clients. Half of it holds all that can be on its way. */
#define MAX_DRAINED (256 * MIB)
/* A monitor gets a second more for each MiB of its save. */
#define BYTES_PER_MS KIB

/* The memory on its way from the monitor to its file. */
struct receiver {
    int file, failure; /* an errno */
    uint64_t size, room;
};

static bool let_continue(struct sandbox *sandbox, struct error *error)
{
    return guest_send(sandbox, &(struct message){MESSAGE_CONTINUE}, NULL, 0, error);
}

/* Pauses the agent, and takes all that it has sent. Sets *obstacle if the guest cannot be saved
 * now. */
static bool try_to_pause(struct sandbox *sandbox, uint64_t *drain_left, const char **obstacle,
                         struct error *error)
{
    struct operation operation = {0};
    ports_cut(sandbox);
    sandbox->jobs.drain_left = *drain_left;
    processes_pace(sandbox);
    bool answered =
        operation_begin(sandbox, &operation, (struct message){MESSAGE_PAUSE}, NULL, 0, error) &&
        sandbox_await(sandbox, &operation.done, sandbox_deadline(sandbox), "pause", error);
    operation_end(sandbox, &operation);
    processes_drain(sandbox);
    *drain_left = sandbox->jobs.drain_left;
    sandbox->jobs.drain_left = 0;
    *obstacle =
        *operation.failure ? "a cell is in the middle of a result" : jobs_find_obstacle(sandbox);
    /* A guest that has not answered may still do so, and would then stay paused for good. */
    if (!answered)
        sandbox_fail(sandbox, error);
    return answered;
}

static bool pause_agent(struct sandbox *sandbox, struct error *error)
{
    const char *obstacle;
    uint64_t drain_left = MAX_DRAINED;
    for (int64_t deadline = now_ms() + PAUSE_PATIENCE_MS;
         try_to_pause(sandbox, &drain_left, &obstacle, error);) {
        if (!obstacle)
            return true;
        if (now_ms() >= deadline || drain_left < MAX_DRAINED / 2)
            return fail_as(error, ERROR_BUSY, "%s: try again later", obstacle);
        if (!let_continue(sandbox, error))
            return false;
        for (int64_t until = now_ms() + RETRY_MS; now_ms() < until;)
            if (!jobs_wait(sandbox, MIN(until, jobs_advance(sandbox)), error))
                return false;
    }
    return false;
}

/* After a failure the rest is read and dropped, so that the monitor can go on. */
static void on_memory(void *owner, const char *data, size_t size)
{
    struct receiver *receiver = owner;
    receiver->size += size;
    if (!receiver->failure && receiver->size <= receiver->room &&
        !io_write_all(receiver->file, data, size))
        receiver->failure = errno;
}

static bool receive_memory(struct sandbox *sandbox, struct receiver *receiver, struct error *error)
{
    struct vm *vm = &sandbox->guest.vm;
    const struct resources *resources = &sandbox->resources;
    uint64_t most = monitor_snapshot_bound(monitor_ram_size(
        resources->settings.memory, resources->image.size + disk_file_size(&resources->settings)));
    vm_pause(vm, (struct tap){on_memory, receiver});
    for (int64_t first_deadline = sandbox_deadline(sandbox); !vm->paused;) {
        int64_t deadline = first_deadline + (int64_t)(receiver->size / BYTES_PER_MS);
        if (!sandbox_step(sandbox, deadline, error) ||
            (!vm->paused && (now_ms() >= deadline || vm->save_left > most) &&
             !fail_as(error, ERROR_GUEST, "the monitor did not send a save"))) {
            vm->save = (struct tap){0};
            sandbox_fail(sandbox, error);
            return false;
        }
    }
    errno = receiver->failure;
    if (errno)
        return fail_errno(error, "%s; cannot write the guest's memory to a save",
                          home_remedy(errno));
    return receiver->size <= receiver->room ||
           fail_as(error, ERROR_BUSY, SAVE_QUOTA_IS_FULL, SIZE_TEXT(sandbox->config->save_quota));
}

static bool add_part(struct sandbox *sandbox, uint32_t part, int fd, struct error *error)
{
    return fd < 0 || helper_ask(sandbox, HELPER_ADD_TO_SAVE,
                                &(struct helper_call){&part, sizeof part, {fd}, 1}, error);
}

static bool add_state(struct sandbox *sandbox, struct error *error)
{
    autobuffer struct buffer text = {0};
    findings_settle(sandbox);
    json_auto_t *state = state_describe(sandbox);
    int spool;
    if (!workspace_save(sandbox, state, &spool, error))
        return false;
    json_append(&text, state, 0);
    autoclose int file = io_memory_file(buffer_data(&text), text.size);
    const struct buffer *held = &sandbox->recording.input_audit.held;
    autoclose int inputs = held->size ? io_memory_file(buffer_data(held), held->size) : -1;
    if (file < 0 || (held->size && inputs < 0))
        return fail_errno(error, "cannot pass on the sandbox's state");
    /* What the guest did last may have stopped it. */
    if (sandbox->failed)
        *error = sandbox->error;
    return !sandbox->failed && add_part(sandbox, SAVE_STATE, file, error) &&
           add_part(sandbox, SAVE_WORKSPACE, spool, error) &&
           add_part(sandbox, SAVE_INPUTS, inputs, error) &&
           add_part(sandbox, SAVE_DISK, sandbox->resources.disk, error);
}

static json_t *commit(struct sandbox *sandbox, json_t *summary, struct error *error)
{
    json_auto_t *findings = findings_list(sandbox);
    json_put(summary, "verdict", json_string(judge_verdict(findings)));
    autofree char *text = must(json_dumps(summary, JSON_COMPACT));
    struct helper_call call = {text, strlen(text)};
    return helper_ask(sandbox, HELPER_COMMIT_SAVE, &call, error)
               ? json_pack("{s:s, s:I}", "save", call.reply.id, "bytes",
                           json_count(call.reply.number))
               : NULL;
}

json_t *pause_save(struct sandbox *sandbox, enum save_kind kind, json_t *summary,
                   struct error *error)
{
    struct helper_call call = {&(uint32_t){kind}, sizeof(uint32_t)};
    struct error ignored;
    /* The emulated host keeps the disk's newest pages in its own memory. */
    if (sandbox->resources.disk >= 0 && sandbox->resources.settings.accel == ACCEL_EMULATED) {
        error_set(error, ERROR_USAGE, 0,
                  "under --accel emulated, that needs --disk-backing memory");
        return NULL;
    }
    if (!helper_ask(sandbox, HELPER_BEGIN_SAVE, &call, error))
        return NULL;
    autoclose int memory = call.fds[0];
    struct receiver receiver = {memory, .room = call.reply.number};
    sandbox_raise(sandbox, SOURCE_HOST, "sandbox.saving",
                  json_pack("{s:s}", "kind", save_kind_names[kind]));
    json_t *save = pause_agent(sandbox, error) && receive_memory(sandbox, &receiver, error) &&
                           add_state(sandbox, error)
                       ? commit(sandbox, summary, error)
                       : NULL;
    close_fd(&memory);
    sandbox->is_saved = save && kind == SAVE_PAUSE;
    if (!save)
        helper_ask(sandbox, HELPER_DROP_SAVE, &(struct helper_call){0}, &ignored);
    sandbox_raise(sandbox, SOURCE_HOST, save ? "sandbox.saved" : "sandbox.save_failed",
                  save ? json_copy(save) : json_pack("{s:o}", "detail", json_text(error->message)));
    if (!sandbox->is_saved && !sandbox->failed) {
        vm_command(&sandbox->guest.vm, MONITOR_CONTINUE);
        let_continue(sandbox, &ignored);
    }
    return save;
}
