#include "broker/start/builder.h"

#include <fcntl.h>
#include <string.h>

#include "broker/execution.h"
#include "config/program.h"
#include "vm/emulator.h"

/* Work that the kernel has put off is done once, before the snapshot, and not after each
 * restore. */
#define SETTLE_MS 100
#define KEPT_OUTPUT (64 * KIB)

static bool explain_preload(struct execution *execution, int64_t deadline, struct error *error)
{
    if (!execution_wait(execution, deadline, error))
        return false;
    /* The last line of a traceback names the exception. */
    const char *text = buffer_data(&execution->copies[1]);
    size_t end = execution->copies[1].size;
    while (end > 0 && text[end - 1] == '\n')
        end--;
    const char *newline = memrchr(text, '\n', end);
    size_t start = newline ? (size_t)(newline + 1 - text) : 0;
    return fail_as(error, ERROR_IMAGE, "cannot preload the image's modules: %.*s%s",
                   (int)(end - start), text + start,
                   execution->exit.limits & LIMIT_MEMORY ? "out of memory" : "");
}

static bool park_runner(struct execution *execution, int64_t deadline, struct error *error)
{
    struct sandbox *sandbox = execution->sandbox;
    struct operation *operation = &execution->operation;
    while (!execution->results.ready) {
        if (execution->exited || now_ms() >= deadline)
            return explain_preload(execution, deadline, error);
        if (!sandbox_step(sandbox, deadline, error))
            return false;
    }
    operation->awaits_done = true;
    return operation_tell(sandbox, operation, MESSAGE_PARK, error) &&
           sandbox_await(sandbox, &operation->done, deadline, "keep the interpreter", error) &&
           (!*operation->failure || fail_as(error, ERROR_IMAGE, "%s", operation->failure));
}

static bool preload(struct sandbox *sandbox, int64_t deadline, struct error *error)
{
    autobuffer struct buffer request = {0};
    const struct execution_plan plan = {
        .request = &request,
        .flags = program_preload_request(&sandbox->resources->image, &request),
        .input = -1,
        .outputs = {-1, -1},
        .copy_limit = KEPT_OUTPUT,
        .max_output = UINT64_MAX,
        .more_requests = true,
    };
    struct execution execution;
    bool parked = execution_start(&execution, sandbox, &plan, error) &&
                  park_runner(&execution, deadline, error);
    execution_close(&execution);
    return parked;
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
    vm_command(&sandbox->vm, MONITOR_SAVE);
    return sandbox_await(sandbox, &sandbox->vm.saved, deadline, "stop for its snapshot", error);
}

/* Does what most tasks do, and no more: a page that is mapped for nothing costs time too. */
static bool run_typical_task(struct sandbox *sandbox, bool warm, int64_t deadline,
                             struct error *error)
{
    const char *typical = sandbox->resources->image.rehearsal;
    const struct buffer cell = {(char *)typical, .size = typical ? strlen(typical) : 0};
    const struct program program = {warm ? NULL : (char *[]){"true", NULL}, "cell.py", &cell,
                                    .no_entrypoint = true};
    autobuffer struct buffer request = {0};
    const struct execution_plan plan = {
        .request = &request,
        .flags = program_request(&program, &sandbox->resources->image, warm, &request),
        .input = -1,
        .outputs = {-1, -1},
        .max_output = UINT64_MAX};
    struct execution execution;
    bool ran = execution_start(&execution, sandbox, &plan, error) &&
               execution_wait(&execution, deadline, error);
    execution_close(&execution);
    return ran;
}

/* Restores the snapshot once, and has the monitor add to it which pages that took. */
static bool rehearse(const struct resources *resources, int fd, bool warm, struct error *error)
{
    int64_t deadline = resources_build_deadline(resources);
    struct sandbox sandbox;
    bool rehearsed = sandbox_start(&sandbox, resources, MONITOR_PROFILE, fd, "rehearsal", error) &&
                     run_typical_task(&sandbox, warm, deadline, error) &&
                     save(&sandbox, deadline, error);
    sandbox_destroy(&sandbox);
    return rehearsed;
}

static bool write_snapshot(const struct resources *resources, int fd, bool warm,
                           struct error *error)
{
    /* The emulated host sees the file as a disk, which cannot grow. It stays sparse. */
    uint64_t bound =
        monitor_snapshot_bound(monitor_ram_size(resources->settings.memory, resources->image.size));
    if (ftruncate(fd, (off_t)bound) < 0)
        return fail_errno(error, "cannot write the snapshot");

    int64_t deadline = resources_build_deadline(resources);
    struct sandbox sandbox;
    bool saved = sandbox_start(&sandbox, resources, MONITOR_BUILD, fd, "", error) &&
                 (!warm || preload(&sandbox, deadline, error)) && settle(&sandbox, error) &&
                 save(&sandbox, deadline, error);
    uint64_t size = MIN(sandbox.vm.snapshot_size, bound);
    sandbox_destroy(&sandbox);
    return saved &&
           (ftruncate(fd, (off_t)size) == 0 || fail_errno(error, "cannot write the snapshot"));
}

bool builder_build(const struct resources *resources, const struct cache *cache, bool warm,
                   struct error *error)
{
    struct resources neutral = *resources;
    neutral.settings.disk = default_disk(neutral.settings.memory);
    neutral.settings.pids = DEFAULT_PIDS;
    neutral.out = -1;
    neutral.events = NULL;
    neutral.grants = &no_grants;
    neutral.decoys = NULL;

    struct staged file;
    if (!staged_open(&file, cache->folder, O_RDWR, 0600))
        return fail_errno(error, "cannot create a file in the cache");
    bool built = write_snapshot(&neutral, file.fd, warm, error) &&
                 rehearse(&neutral, file.fd, warm, error) && cache_publish(cache, &file, error);
    if (!built && resources->settings.accel == ACCEL_EMULATED)
        emulator_explain_write(file.fd, error);
    staged_discard(&file);
    return built;
}
