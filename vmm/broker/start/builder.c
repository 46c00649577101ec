#include "broker/start/builder.h"

#include <fcntl.h>
#include <string.h>

#include "broker/jobs/cell.h"
#include "broker/run.h"
#include "vm/emulator.h"

/* Work that the kernel has put off is done once, before the snapshot, and not after each
 * restore. */
#define SETTLE_MS 100
#define KEPT_OUTPUT (64 * KIB)

/* Each of the builder's two VMs runs one job. */
static void open_foreground(struct task *task, int64_t deadline)
{
    struct sandbox *sandbox = &task->sandbox;
    foreground_open(&task->foreground, sandbox, NO_STREAMS, &sandbox->capture, KEPT_OUTPUT);
    task->foreground.options.timeout_ms = (uint64_t)MAX(deadline - now_ms(), 0);
}

static void stop(struct task *task)
{
    foreground_close(&task->foreground);
    jobs_free(&task->sandbox.jobs);
    capture_free(&task->sandbox.capture);
    guest_stop(&task->sandbox);
}

/* The last line of a traceback names the exception. */
static bool explain_preload(const struct foreground *foreground, struct error *error)
{
    const struct capture *capture = foreground->capture;
    if (foreground->status == STATUS_TIMEOUT)
        return fail_as(error, ERROR_IMAGE,
                       "preloading the image's modules took too long: raise --start-timeout");
    const char *text = buffer_data(&capture->copies[1]);
    size_t end = capture->copies[1].size;
    while (end > 0 && text[end - 1] == '\n')
        end--;
    const char *newline = memrchr(text, '\n', end);
    size_t start = newline ? (size_t)(newline + 1 - text) : 0;
    return fail_as(error, ERROR_IMAGE, "cannot preload the image's modules: %.*s%s",
                   (int)(end - start), text + start,
                   capture->exit.limits & LIMIT_MEMORY ? "out of memory" : "");
}

static bool preload(struct task *task, int64_t deadline, struct error *error)
{
    struct sandbox *sandbox = &task->sandbox;
    open_foreground(task, deadline);
    cell_preload(sandbox, &task->foreground.options);
    if (!foreground_wait(&task->foreground, error))
        return false;
    return sandbox->jobs.list ? process_park(sandbox->jobs.list->process, deadline, error)
                              : explain_preload(&task->foreground, error);
}

static bool settle(struct sandbox *sandbox, struct error *error)
{
    for (int64_t settled = now_ms() + SETTLE_MS; now_ms() < settled;)
        if (!sandbox_step(sandbox, settled, error))
            return false;
    return true;
}

/* Every request has been answered, so the connection is idle, and outlasts the restore. */
static bool save(struct sandbox *sandbox, int64_t deadline, struct error *error)
{
    vm_command(&sandbox->guest.vm, MONITOR_SAVE);
    return sandbox_await(sandbox, &sandbox->guest.vm.saved, deadline, "stop for its snapshot",
                         error);
}

static bool write_snapshot(struct task *task, int fd, bool warm, struct error *error)
{
    struct sandbox *sandbox = &task->sandbox;
    const struct resources *resources = &sandbox->resources;
    /* The emulated host sees the file as a disk, which cannot grow. It stays sparse. */
    uint64_t bound =
        monitor_snapshot_bound(monitor_ram_size(resources->settings.memory, resources->image.size));
    if (ftruncate(fd, (off_t)bound) < 0)
        return fail_errno(error, "cannot write the snapshot");

    int64_t deadline = resources_build_deadline(resources);
    bool saved = guest_start(sandbox, MONITOR_BUILD, fd, "", error) &&
                 (!warm || preload(task, deadline, error)) && settle(sandbox, error) &&
                 save(sandbox, deadline, error);
    uint64_t size = MIN(sandbox->guest.vm.snapshot_size, bound);
    stop(task);
    return saved &&
           (ftruncate(fd, (off_t)size) == 0 || fail_errno(error, "cannot write the snapshot"));
}

/* Does what most tasks do, and no more: a page that is mapped for nothing costs time too. Any exit
 * code will do, since an image need not have the program. */
static bool run_trial(struct task *task, int64_t deadline, struct error *error)
{
    open_foreground(task, deadline);
    task_start_job(&task->foreground, &task->sandbox.config->program);
    return foreground_wait(&task->foreground, error) &&
           (task->foreground.status == STATUS_EXITED ||
            fail_as(error, ERROR_IMAGE, "the trial run of a new snapshot ended as '%s'",
                    status_name(task->foreground.status)));
}

/* Restores the snapshot once, and has the monitor add to it which pages that took. */
static bool profile_pages(struct task *task, int fd, bool warm, struct error *error)
{
    struct sandbox *sandbox = &task->sandbox;
    int64_t deadline = resources_build_deadline(&sandbox->resources);
    sandbox->jobs.runner_is_parked = warm;
    bool profiled = guest_start(sandbox, MONITOR_PROFILE, fd, "trial", error) &&
                    run_trial(task, deadline, error) && save(sandbox, deadline, error);
    stop(task);
    return profiled;
}

bool builder_build(const struct resources *resources, const struct cache *cache, bool warm,
                   struct error *error)
{
    const char *typical = resources->image.rehearsal ? resources->image.rehearsal : "";
    const struct buffer cell = {(char *)typical, .size = strlen(typical)};
    struct sandbox_config neutral = {
        resources->settings,
        {warm ? NULL : (char *[]){"true", NULL}, "cell.py", &cell, .no_entrypoint = true},
        .grants = no_grants};
    neutral.settings.disk = default_disk(neutral.settings.memory);
    neutral.settings.pids = DEFAULT_PIDS;
    struct task task = {{resources->supervisor, &neutral, .resources = *resources}};
    task.sandbox.resources.settings = neutral.settings;

    struct staged file;
    if (!staged_open(&file, cache->folder, O_RDWR, 0600))
        return fail_errno(error, "cannot create a file in the cache");
    bool built = sandbox_isolate(&task.sandbox, error) &&
                 write_snapshot(&task, file.fd, warm, error) &&
                 profile_pages(&task, file.fd, warm, error) &&
                 cache_publish(cache, resources->supervisor, &file, error);
    if (!built && resources->settings.accel == ACCEL_EMULATED)
        emulator_explain_write(file.fd, error);
    staged_discard(&file);
    task.sandbox.resources = (struct resources){0}; /* which were borrowed */
    task_free(&task);
    return built;
}
