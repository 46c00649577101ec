/* mvbox doctor: checks the host by using it, and gives a remedy for each failure. */
#include <fcntl.h>
#include <string.h>

#include "audit/lines.h"
#include "base/text.h"
#include "broker/result/result_json.h"
#include "broker/run.h"
#include "cli/commands.h"
#include "cli/doctor/host.h"
#include "cli/doctor/kernel_config.h"
#include "cli/doctor/tasks.h"
#include "vm/accel.h"
#include "vm/arch.h"
#include "vm/cache.h"
#include "vm/emulator.h"
#include "vm/layers.h"

#define GREETING "hello from the guest"

struct doctor {
    struct supervisor supervisor;
    struct options options;
    json_t *checks;
    const char *kernel, *config;
    bool json, healthy;
};

enum finding {
    OK,
    WARNING,
    FAILED
};

static void note(struct doctor *doctor, const char *name, enum finding finding, const char *detail,
                 const char *remedy)
{
    static const char *const words[] = {[OK] = "ok", [WARNING] = "warning", [FAILED] = "failed"};
    doctor->healthy &= finding != FAILED;
    remedy = finding == OK ? NULL : remedy;
    json_push(doctor->checks,
              json_pack("{s:s, s:s, s:o, s:o?}", "name", name, "status", words[finding], "detail",
                        json_text(detail), "remedy", remedy ? json_text(remedy) : NULL));
    if (doctor->json)
        return;
    autobuffer struct buffer text = {0};
    text_escape(&text, detail, strlen(detail));
    printf("%-8s %-11s %.*s\n", words[finding], name, (int)text.size, buffer_data(&text));
    if (remedy)
        printf("%20s remedy: %s\n", "", remedy);
    fflush(stdout);
}

static void describe_host(struct doctor *doctor)
{
    char text[HOST_TEXT_SIZE];
    host_describe_system(text);
    note(doctor, "system", OK, text, NULL);
    host_describe_processor(text);
    note(doctor, "processor", OK, text, NULL);
}

static void check_vm_creation(struct doctor *doctor, int kvm)
{
    struct vm_creation creation;
    struct error error;
    if (!host_time_vm_creation(kvm, &creation, &error)) {
        note(doctor, "create_vm", FAILED, error.message,
             "stop any other hypervisor, such as VirtualBox, and read the kernel's log");
        return;
    }
    char detail[64];
    snprintf(detail, sizeof detail, "KVM creates an empty VM in %.1f ms",
             (double)creation.total_us / 1000);
    note(doctor, "create_vm", creation.remedy ? WARNING : OK, detail, creation.remedy);
}

/* The host passes only if a plain run would work. Without KVM, the other checks use the emulator.
 */
static bool check_accel(struct doctor *doctor)
{
    enum accel *accel = &doctor->options.config.settings.accel;
    struct error error;
    autoclose int kvm = accel_open_kvm(&error);
    note(doctor, "kvm",
         kvm >= 0              ? OK
         : *accel == ACCEL_KVM ? FAILED
                               : WARNING,
         kvm >= 0 ? "/dev/kvm has hardware virtualization behind it" : error.message,
         "make hardware KVM available as said, or set MVBOX_ACCEL=emulated");

    *accel = kvm >= 0 && *accel != ACCEL_EMULATED ? ACCEL_KVM : ACCEL_EMULATED;
    if (*accel == ACCEL_KVM) {
        check_vm_creation(doctor, kvm);
        return true;
    }
    char qemu[PATH_MAX], remedy[64];
    snprintf(remedy, sizeof remedy, "install %s", arch_emulated.package);
    bool found = emulator_find(qemu, &error);
    note(doctor, "emulator", found ? OK : FAILED, found ? qemu : error.message, remedy);
    return found;
}

static void check_python_image(struct doctor *doctor)
{
    struct image image;
    struct error error;
    bool usable =
        image_open(&image, "python", SUPERVISOR_PATH(&doctor->supervisor, PATH_IMAGES), &error);
    note(doctor, "image", usable ? OK : FAILED, usable ? "python is installed" : error.message,
         "install mvbox again, or import an image under the name python");
    image_close(&image);
}

/* Reports a list of missing things as one check, and frees `lines`. */
static void note_all(struct doctor *doctor, const char *name, enum finding finding, json_t *lines,
                     const char *if_none, const char *remedy)
{
    autobuffer struct buffer text = {0};
    size_t index;
    json_t *line;
    json_array_foreach (lines, index, line) {
        const char *before = index ? ", " : "it lacks ";
        buffer_append(&text, before, strlen(before));
        buffer_append(&text, json_string_value(line), json_string_length(line));
    }
    buffer_append(&text, "", 1);
    note(doctor, name, index ? finding : OK, index ? buffer_data(&text) : if_none, remedy);
    json_decref(lines);
}

static void check_config(struct doctor *doctor)
{
    struct config_review review;
    struct error error;
    if (!kernel_config_review(doctor->config, &review, &error)) {
        note(doctor, "config", FAILED, error.message,
             "name the file that the kernel was built from");
        return;
    }
    note_all(doctor, "config", FAILED, review.missing, "it has all that a guest needs",
             "set these, built in and not as modules");
    note_all(doctor, "hardening", WARNING, review.weakened, "it has all of mvbox's own",
             "set these, so that a task finds it harder to win its kernel");
}

static void check_witness(struct doctor *doctor, const struct task *task)
{
    json_auto_t *result = result_describe(&task->sandbox);
    bool sees = !field_is(result, "verdict", "incomplete");
    note(doctor, "witness", sees ? OK : WARNING,
         sees ? "the kernel reports what a task does"
              : "the kernel does not report what a task does",
         "add guest/kernel to it as scripts/build-kernel does, or no verdict will be 'clean'");
}

static void note_layers(struct doctor *doctor, uint32_t missing_layers)
{
    autofree char *apparmor = host_apparmor_remedy(&doctor->supervisor);
    for (const struct layer_description *layer = layers; layer < layers + LAYER_COUNT; layer++) {
        bool missing = missing_layers & layer->layer;
        bool needs_namespaces = layer->layer & (LAYER_NAMESPACES | LAYER_EMPTY_ROOT);
        char detail[128];
        snprintf(detail, sizeof detail, "%s%s", missing ? "missing: " : "", layer->purpose);
        note(doctor, layer->name, missing ? WARNING : OK, detail,
             needs_namespaces && apparmor ? apparmor : layer->remedy);
    }
}

static void check_sandbox(struct doctor *doctor)
{
    struct sandbox_config *config = &doctor->options.config;
    config->stays_unconfined = true;
    if (cache_check_all() > 0)
        note(doctor, "cache", WARNING, "a snapshot was damaged, and has been removed",
             "check the disk that holds MVBOX_CACHE");
    struct task task = {0};
    task_run(&task, &doctor->supervisor, config, NO_STREAMS, -1);

    const struct buffer *output = &task.sandbox.capture.copies[0];
    bool works = task_exit_status(&task) == 0 && output->size == strlen(GREETING) &&
                 memcmp(buffer_data(output), GREETING, output->size) == 0;
    char detail[128];
    snprintf(detail, sizeof detail, "a VM%s ran a program in %.0f ms",
             config->settings.accel == ACCEL_KVM ? "" : " in the emulated host",
             (double)task.sandbox.ending.total_us / 1000);
    note(doctor, "boot", works ? OK : FAILED,
         works                           ? detail
         : task.sandbox.ending.has_error ? task.sandbox.ending.error.message
                                         : "a VM gave the wrong answer",
         "'mvbox run --debug --image base -- true' shows the guest's log");

    if (works && doctor->kernel)
        check_witness(doctor, &task);
    if (works) {
        bool cached = task.sandbox.start.from_snapshot;
        note(doctor, "snapshot", cached ? OK : WARNING,
             cached ? "it started from a snapshot" : "it could not start from a snapshot",
             "set MVBOX_CACHE to a writable folder with free space");
        note_layers(doctor, task.sandbox.missing_layers);
    }
    task_free(&task);
}

static void note_task(void *doctor, const char *name, bool passed, const char *detail)
{
    note(doctor, name, passed ? OK : FAILED, detail,
         "mend what is said above; if nothing is, send this whole report with a bug report");
}

static void check_tasks(struct doctor *doctor)
{
    struct error error;
    if (!doctor_run_tasks(&doctor->supervisor, &doctor->options.config.settings, note_task, doctor,
                          &error))
        note(doctor, "tasks", FAILED, error.message, "run 'mvbox doctor --full' again");
}

int command_doctor(struct options *options)
{
    static char *const command[] = {"printf", GREETING, NULL};
    static struct doctor doctor = {.healthy = true};
    struct error error;
    json_auto_t *trial = must(json_pack("[[s, s], [s]]", "image", "base", "json"));
    if (!options_load(&doctor.options, trial, false, &error) ||
        !supervisor_open(&doctor.supervisor, &error))
        return command_fail(&error);

    doctor.kernel = options->config.settings.kernel;
    doctor.config = options->kernel_config;
    doctor.json = options->json;
    doctor.options.config.program.command = command;
    doctor.checks = json_array();
    doctor.options.config.settings.kernel = doctor.kernel;
    if (options->full)
        describe_host(&doctor);
    if (doctor.config)
        check_config(&doctor);
    if (doctor.kernel || !doctor.config || options->full) {
        check_python_image(&doctor);
        bool can_start = check_accel(&doctor);
        if (can_start)
            check_sandbox(&doctor);
        if (can_start && options->full)
            check_tasks(&doctor);
    }
    if (doctor.json)
        json_write_line(STDOUT_FILENO, json_pack("{s:i, s:b, s:o}", "schema", 1, "ok",
                                                 doctor.healthy, "checks", doctor.checks));
    return doctor.healthy ? EXIT_SUCCESS : EXIT_FAILURE;
}
