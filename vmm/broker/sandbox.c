#include "broker/sandbox.h"

#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>

#include "base/text.h"
#include "broker/confine.h"
#include "broker/files/inputs.h"
#include "broker/files/protected.h"
#include "broker/start/setup.h"
#include "vm/disk.h"

/* Under root, monitor, worker and gateway each get a uid from a range that systemd and useradd
 * leave alone. It follows from the helper's pid, so no other sandbox has it. */
#define FIRST_UID 0x70000000
#define MEASURE_MS 1000

void sandbox_fail(struct sandbox *sandbox, const struct error *error)
{
    if (!sandbox->failed)
        sandbox->error = *error;
    sandbox->failed = true;
    sandbox->guest.messages.events = 0;
}

void sandbox_raise(struct sandbox *sandbox, enum source source, const char *type, json_t *fields)
{
    events_raise(&sandbox->events, source, type, fields);
}

bool sandbox_step(struct sandbox *sandbox, int64_t deadline, struct error *error)
{
    const struct vm *vm = &sandbox->guest.vm;
    if (!sandbox->failed && !vm->failed && !supervisor_step(sandbox->supervisor, deadline, error))
        return false;
    if (vm->failed && !sandbox->failed) {
        /* The worker may still have events to pass on, so its socket stays in the loop. */
        sandbox->error = vm->error;
        sandbox->failed = true;
    }
    if (sandbox->failed)
        *error = sandbox->error;
    return !sandbox->failed;
}

bool sandbox_await(struct sandbox *sandbox, const bool *flag, int64_t deadline, const char *what,
                   struct error *error)
{
    while (!*flag) {
        if (now_ms() >= deadline)
            return fail_as(error, ERROR_GUEST, "the guest did not %s in time", what);
        if (!sandbox_step(sandbox, deadline, error))
            return false;
    }
    return true;
}

int64_t sandbox_deadline(const struct sandbox *sandbox)
{
    return now_ms() + (int64_t)sandbox->resources.settings.start_timeout_ms;
}

uid_t sandbox_uid(const struct sandbox *sandbox, enum role role)
{
    return geteuid() == 0 ? FIRST_UID + ROLES * (uid_t)sandbox->helper.pid + role : 0;
}

void sandbox_end_in_error(struct sandbox *sandbox, const struct error *error)
{
    struct ending *ending = &sandbox->ending;
    if (ending->has_error && error->code != ERROR_CANCELLED)
        return;
    ending->has_error = true;
    ending->error = *error;
    /* A limit that the host has enforced stands, whatever the guest does about it. */
    bool at_limit = ending->status == STATUS_TIMEOUT || ending->status == STATUS_OUTPUT_LIMIT;
    if (error->code == ERROR_CANCELLED)
        ending->status = STATUS_CANCELLED;
    else if (error->code == ERROR_STOPPED)
        ending->status = STATUS_STOPPED;
    else if (error->code != ERROR_GUEST)
        ending->status = STATUS_ERROR;
    else if (!at_limit)
        ending->status = STATUS_GUEST_FAULT;
}

static bool make_id(struct sandbox *sandbox, struct error *error)
{
    uint8_t bytes[ID_LENGTH / 2];
    if (getrandom(bytes, sizeof bytes, 0) != sizeof bytes)
        return fail_errno(error, "cannot get random bytes");
    text_hex(sandbox->id, bytes, sizeof bytes);
    return true;
}

/* The helper removes the cgroup however the broker ends, so it starts before that is made. */
static bool start_helper_and_cgroup(struct sandbox *sandbox, struct error *error)
{
    return helper_start(sandbox, error) &&
           cgroup_create(&sandbox->cgroup, sandbox->resources.settings.cpus,
                         guest_memory_cap(sandbox), error);
}

bool sandbox_locate(struct sandbox *sandbox, struct error *error)
{
    return (*sandbox->id || make_id(sandbox, error)) &&
           cgroup_locate(&sandbox->cgroup, sandbox->id, error);
}

bool sandbox_isolate(struct sandbox *sandbox, struct error *error)
{
    return sandbox_locate(sandbox, error) && start_helper_and_cgroup(sandbox, error);
}

/* A VM from a pool brings its id and its cgroup, which the helper must know. Any other VM is
 * restored while the record is begun. */
static bool begin_starting(struct sandbox *sandbox, struct error *error)
{
    if (!sandbox_locate(sandbox, error))
        return false;
    start_find(sandbox);
    if (!start_helper_and_cgroup(sandbox, error))
        return false;
    start_launch(sandbox);
    return true;
}

bool sandbox_list(struct sandbox *sandbox, struct error *error)
{
    const struct sandbox_config *config = sandbox->config;
    const struct program *program = &config->program;
    struct listing listing = {.cpus = (uint32_t)config->settings.cpus,
                              .memory = config->settings.memory,
                              .started = time(NULL),
                              .disk = config->settings.disk};
    memcpy(listing.id, sandbox->id, sizeof listing.id);
    snprintf(listing.image, sizeof listing.image, "%s", config->settings.image);
    snprintf(listing.name, sizeof listing.name, "%s", config->name ?: "");
    const char *tenant = config->record.tags.tenant;
    snprintf(listing.tenant, sizeof listing.tenant, "%s", tenant ? tenant : "");
    char *const cell[] = {program->code ? "--code" : "(lasting)", (char *)program->cell_name, NULL};
    size_t size = 0;
    for (char *const *word = program->command ? program->command : cell;
         *word && size < sizeof listing.command; word++)
        size += (size_t)snprintf(listing.command + size, sizeof listing.command - size, "%s%s",
                                 size ? " " : "", *word);
    return registry_join(&sandbox->registration, sandbox->supervisor, &listing, error);
}

static bool fail_at_violation(struct error *error)
{
    return fail_as(error, ERROR_STOPPED, "the task was stopped at a violation");
}

static void stop_at_violation(void *owner, json_t *event)
{
    struct sandbox *sandbox = owner;
    struct error error;
    if (!field_is(event, "type", "finding") || !field_is(event, "severity", "high"))
        return;
    sandbox->withheld = true;
    fail_at_violation(&error);
    /* The worker must report every file that it is writing, so that all can be removed. */
    if (!sandbox->collecting)
        sandbox_fail(sandbox, &error);
}

void sandbox_open_judge(struct sandbox *sandbox)
{
    const struct sandbox_config *config = sandbox->config;
    const struct buffer *code = config->program.code;
    judge_open(&sandbox->judge, &sandbox->events, &config->intent, config->decoys);
    if (code)
        judge_read_code(&sandbox->judge, buffer_data(code), code->size);
    sandbox->stopper = (struct listener){stop_at_violation, sandbox};
    if (config->stops)
        events_listen(&sandbox->events, &sandbox->stopper);
}

static bool open_disk(struct resources *resources, struct error *error)
{
    return resources->settings.disk_backing != BACKING_HOST ||
           (resources->disk = disk_create(&resources->settings, error)) >= 0;
}

bool sandbox_open(struct sandbox *sandbox, struct supervisor *supervisor,
                  const struct sandbox_config *config, struct error *error)
{
    struct outputs *outputs = &sandbox->outputs;
    sandbox->supervisor = supervisor;
    sandbox->config = config;
    sandbox->began_us = now_us();
    if (config->grants.secret_files)
        supervisor_ignore_hang_up();
    if (!make_id(sandbox, error) || !inputs_check(&config->inputs, config->settings.disk, error) ||
        !workspace_open(sandbox, error) ||
        !outputs_open(outputs, config->out, config->overwrite, error) ||
        (config->result_file && !outputs_reserve(outputs, config->result_file, error)) ||
        !resources_open(&sandbox->resources, supervisor, &config->settings, error) ||
        !program_check(&config->program, &sandbox->resources.image, error) ||
        !recording_check(&config->record, error) || !open_disk(&sandbox->resources, error) ||
        !begin_starting(sandbox, error) || !recording_begin(sandbox, error))
        return false;
    sandbox->jobs.folder = program_folder(config->program.workdir);
    protected_find(sandbox);
    protected_reserve(
        outputs, strings_of(buffer_data(&sandbox->protected_paths), sandbox->protected_paths.size));
    sandbox_open_judge(sandbox);
    return ports_open(sandbox, error) && sandbox_list(sandbox, error);
}

bool sandbox_start(struct sandbox *sandbox, struct error *error)
{
    sandbox->started = start_guest(sandbox, error);
    sandbox->ending.start_us = now_us() - sandbox->began_us;
    sandbox->jobs.runner_is_parked = sandbox->start.warm;
    return sandbox->started && helper_hold_snapshot(sandbox, error) && setup_run(sandbox, error) &&
           recording_put_inputs(sandbox, error) &&
           (sandbox->config->stays_unconfined || broker_confine(sandbox, error));
}

/* A file that has replaced another cannot be taken back, so the files are first inspected for what
 * would stop the task. */
bool sandbox_collect(struct sandbox *sandbox, struct outputs *outputs, struct error *error)
{
    const struct sandbox_config *config = sandbox->config;
    if (!workspace_collect(sandbox, error) ||
        (config->stops && config->decoys && !outputs_inspect(outputs, sandbox, error)))
        return false;
    if (sandbox->failed) {
        *error = sandbox->error;
        return false;
    }
    sandbox->collecting = true;
    bool collected = outputs_collect(outputs, sandbox, error);
    sandbox->collecting = false;
    if (!sandbox->withheld)
        return collected;
    outputs_withdraw(outputs);
    return fail_at_violation(error);
}

/* A timeout, a failed boot or a damaged snapshot is not the task's doing, so it raises no event. */
static void attribute_failure(struct sandbox *sandbox, const struct error *failure)
{
    struct error damage;
    bool died = strcmp(failure->message, MONITOR_KERNEL_DIED) == 0;
    if (failure->code == ERROR_GUEST && !start_check_snapshot(sandbox, &damage))
        failure = &damage;
    if (failure->code == ERROR_GUEST && sandbox->failed && (sandbox->started || !died))
        sandbox_raise(sandbox, SOURCE_HOST, died ? "guest.died" : "guest.fault",
                      json_pack("{s:o}", "detail", json_text(failure->message)));
    sandbox_end_in_error(sandbox, failure);
    buffer_move(&sandbox->guest.vm.log, &sandbox->ending.kernel_log);
}

bool sandbox_measure(struct sandbox *sandbox, struct monitor_usage *usage)
{
    struct vm *vm = &sandbox->guest.vm;
    struct error ignored;
    vm->measured = false;
    vm_command(vm, MONITOR_MEASURE);
    if (sandbox_await(sandbox, &vm->measured, now_ms() + MEASURE_MS, "", &ignored))
        *usage = vm->usage;
    return vm->measured;
}

void sandbox_stop(struct sandbox *sandbox, const struct error *failure)
{
    ports_close(sandbox);
    if (sandbox->started && sandbox->guest.vm.failed)
        guest_take_last_messages(sandbox);
    if (failure)
        attribute_failure(sandbox, failure);
    if (sandbox->started && sandbox->judge.events)
        witness_sum_up(sandbox, !failure || sandbox->withheld);
    else if (sandbox->judge.events)
        sandbox_raise(sandbox, SOURCE_HOST, "witness.lost",
                      json_pack("{s:s}", "detail", "the task did not start"));
    if (sandbox->started && sandbox->config->wants_result)
        sandbox_measure(sandbox, &sandbox->ending.usage);
    guest_freeze(sandbox);
    registry_leave(&sandbox->registration);
    if (sandbox->judge.events)
        findings_conclude(sandbox);
    if (sandbox->withheld) {
        outputs_withdraw(&sandbox->outputs);
        buffer_free(&sandbox->ending.kernel_log);
        sandbox->ending.status = STATUS_STOPPED;
    }
}

void sandbox_seal(struct sandbox *sandbox)
{
    struct error error;
    sandbox->ending.cancelled_by = sandbox->supervisor->cancelled_by;
    sandbox->ending.total_us = now_us() - sandbox->began_us;
    if (!helper_reclaim_out(sandbox, &error))
        sandbox_end_in_error(sandbox, &error);
    if (!recording_end(sandbox, &error))
        sandbox_end_in_error(sandbox, &error);
    if (!sandbox->exits_next)
        vm_stop(&sandbox->guest.vm);
}

void sandbox_free(struct sandbox *sandbox)
{
    jobs_free(&sandbox->jobs);
    capture_free(&sandbox->capture);
    outputs_close(&sandbox->outputs, !sandbox->started);
    workspace_close(&sandbox->workspace);
    buffer_free(&sandbox->protected_paths);
    judge_close(&sandbox->judge);
    narrowing_free(&sandbox->narrowing);
    findings_free(&sandbox->findings);
    origins_free(&sandbox->origins);
    buffer_free(&sandbox->ending.kernel_log);
    if (sandbox->exits_next)
        return;
    start_close(&sandbox->start);
    resources_close(&sandbox->resources);
    cgroup_close(&sandbox->cgroup);
    /* Each of these removes the cgroup, with all that is in it. */
    start_leave_standby(&sandbox->start);
    helper_release(&sandbox->helper);
}
