/* Checking a sandbox's settings against the host, before anything is started. */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/text.h"
#include "sandbox/accel.h"
#include "sandbox/emulator.h"
#include "sandbox/layers.h"
#include "sandbox/replica.h"

static bool choose_accel(struct blueprint *blueprint, struct error *error)
{
    enum accel *accel = &blueprint->settings.accel;
    if (*accel != ACCEL_EMULATED)
        blueprint->kvm = accel_open_kvm(error);
    if (blueprint->kvm >= 0) {
        *accel = ACCEL_KVM;
        return true;
    }
    if (*accel == ACCEL_KVM || (*accel == ACCEL_AUTO && error->code != ERROR_NO_KVM))
        return false;

    char qemu[PATH_MAX];
    if ((blueprint->settings.strict && !layers_require_all(LAYER_HARDWARE, error)) ||
        !emulator_find(qemu, error))
        return false;
    if (*accel == ACCEL_AUTO)
        say("hardware KVM is not available, so the host is emulated: that is slow, and no "
            "hardware boundary. 'mvbox doctor' says more");
    *accel = ACCEL_EMULATED;
    return true;
}

static bool open_kernel(struct blueprint *blueprint, struct error *error)
{
    const char *path = blueprint->settings.kernel;
    struct stat status;
    if (!path) {
        blueprint->kernel = supervisor_open_file(blueprint->supervisor, PATH_KERNEL, error);
        return blueprint->kernel >= 0;
    }
    blueprint->kernel = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (blueprint->kernel < 0 || fstat(blueprint->kernel, &status) < 0)
        return fail_errno_as(error, ERROR_IMAGE, "cannot open the kernel '%s'", path);
    return (S_ISREG(status.st_mode) && status.st_size > 0) ||
           fail_as(error, ERROR_IMAGE, "'%s' is not a kernel: give --kernel a vmlinux file", path);
}

bool blueprint_open(struct blueprint *blueprint, struct supervisor *supervisor,
                    const struct settings *settings, struct error *error)
{
    *blueprint =
        (struct blueprint){supervisor,   *settings,       .image.fd = -1, .kvm = -1,
                           .kernel = -1, .initramfs = -1, .out = -1,      .grants = &no_grants};
    if (!image_open(&blueprint->image, settings->image, SUPERVISOR_PATH(supervisor, PATH_IMAGES),
                    error) ||
        !open_kernel(blueprint, error) || !choose_accel(blueprint, error))
        return false;
    blueprint->initramfs = supervisor_open_file(supervisor, PATH_INITRAMFS, error);
    return blueprint->initramfs >= 0 && (!settings->owner || replica_take(blueprint, error));
}

void blueprint_close(struct blueprint *blueprint)
{
    if (!blueprint->supervisor)
        return;
    free(blueprint->tool_variables);
    blueprint->tool_variables = NULL;
    image_close(&blueprint->image);
    close_fd(&blueprint->kvm);
    close_fd(&blueprint->kernel);
    close_fd(&blueprint->initramfs);
}
