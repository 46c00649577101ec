#include "broker/save/resume.h"

#include <string.h>

#include "base/file/sparse.h"
#include "broker/confine.h"
#include "broker/files/protected.h"
#include "broker/save/inherit.h"
#include "broker/save/state.h"
#include "vm/disk.h"

static bool copy_disk(struct sandbox *sandbox, struct error *error)
{
    struct resources *resources = &sandbox->resources;
    int saved = sandbox->saved->parts[SAVE_DISK];
    return saved < 0 || ((resources->disk = disk_reserve(&resources->settings, error)) >= 0 &&
                         (sparse_copy(saved, resources->disk) ||
                          fail_errno(error, "cannot copy the saved disk")));
}

static bool open_sandbox(struct sandbox *sandbox, struct error *error)
{
    const struct sandbox_config *config = sandbox->config;
    struct outputs *outputs = &sandbox->outputs;
    bool created_out = json_is_true(json_object_get(sandbox->saved->state, "created_out"));
    if (!workspace_reopen(sandbox, error) ||
        !outputs_reopen(outputs, config->out, config->overwrite, created_out, error) ||
        !inherit_resources(&sandbox->resources, sandbox->supervisor, &config->settings,
                           sandbox->saved, error) ||
        !recording_check(&config->record, error) || !copy_disk(sandbox, error) ||
        !sandbox_isolate(sandbox, error))
        return false;
    sandbox->jobs.folder = program_folder(config->program.workdir);
    protected_find(sandbox);
    protected_reserve(
        outputs, strings_of(buffer_data(&sandbox->protected_paths), sandbox->protected_paths.size));
    return ports_open(sandbox, error) && sandbox_list(sandbox, error);
}

static bool start_guest_from_save(struct sandbox *sandbox, struct error *error)
{
    struct saved *saved = sandbox->saved;
    sandbox->start.from_save = true;
    sandbox->started = guest_start(sandbox, MONITOR_RESUME, saved->snapshot,
                                   saved->forks ? sandbox->id : "", error);
    sandbox->ending.start_us = now_us() - sandbox->began_us;
    return sandbox->started ||
           fail_as(error, error->code == ERROR_GUEST ? ERROR_SNAPSHOT : error->code,
                   "the save %s cannot be loaded, and was kept: %.300s", saved->id, error->message);
}

bool resume_sandbox(struct sandbox *sandbox, struct supervisor *supervisor,
                    const struct sandbox_config *config, struct saved *saved,
                    const struct job_options *options, struct error *error)
{
    sandbox->supervisor = supervisor;
    sandbox->config = config;
    sandbox->began_us = now_us();
    sandbox->saved = saved;
    if (config->grants.secret_files)
        supervisor_ignore_hang_up();
    sandbox->is_saved = !saved->forks;
    if (!saved->forks)
        memcpy(sandbox->id, saved->id, sizeof sandbox->id);
    if (!narrowing_unpack(&sandbox->narrowing, json_object_get(saved->state, "narrowing"), error) ||
        !open_sandbox(sandbox, error) || !start_guest_from_save(sandbox, error) ||
        !state_restore(sandbox, options, error) || !broker_confine(sandbox, error) ||
        !record_check(&sandbox->recording.record, error) ||
        !helper_ask(sandbox, HELPER_RELEASE_SAVE, &(struct helper_call){0}, error))
        return false;
    saved_close(saved);
    sandbox->saved = NULL;
    sandbox->is_saved = false;
    return guest_send(sandbox, &(struct message){MESSAGE_CONTINUE}, NULL, 0, error);
}
