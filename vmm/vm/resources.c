#include "vm/resources.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/text.h"
#include "vm/accel.h"
#include "vm/emulator.h"
#include "vm/layers.h"
#include "vm/private_image.h"

#define STARTS_PER_BUILD 5 /* how many times --start-timeout a build may take */

static bool choose_accel(struct resources *resources, struct error *error)
{
    enum accel *accel = &resources->settings.accel;
    if (*accel != ACCEL_EMULATED)
        resources->kvm = accel_open_kvm(error);
    if (resources->kvm >= 0) {
        *accel = ACCEL_KVM;
        return true;
    }
    if (*accel == ACCEL_KVM || (*accel == ACCEL_AUTO && error->code != ERROR_NO_KVM))
        return false;

    char qemu[PATH_MAX];
    if ((resources->settings.strict && !layers_require_all(LAYER_HARDWARE, error)) ||
        !emulator_find(qemu, error))
        return false;
    if (*accel == ACCEL_AUTO)
        log_line("hardware KVM is not available, so the host is emulated: that is slow, and no "
                 "hardware boundary. 'mvbox doctor' says more");
    *accel = ACCEL_EMULATED;
    return true;
}

static bool open_kernel(struct resources *resources, struct error *error)
{
    const char *path = resources->settings.kernel;
    struct stat status;
    if (!path) {
        resources->kernel = supervisor_open_file(resources->supervisor, PATH_KERNEL, error);
        return resources->kernel >= 0;
    }
    resources->kernel = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (resources->kernel < 0 || fstat(resources->kernel, &status) < 0)
        return fail_errno_as(error, ERROR_IMAGE, "cannot open the kernel '%s'", path);
    return (S_ISREG(status.st_mode) && status.st_size > 0) ||
           fail_as(error, ERROR_IMAGE, "'%s' is not a kernel: give --kernel a vmlinux file", path);
}

bool resources_open(struct resources *resources, struct supervisor *supervisor,
                    const struct settings *settings, struct error *error)
{
    *resources = (struct resources){supervisor,   *settings,       .image.fd = -1, .kvm = -1,
                                    .kernel = -1, .initramfs = -1, .disk = -1};
    if (!image_open(&resources->image, settings->image, SUPERVISOR_PATH(supervisor, PATH_IMAGES),
                    error) ||
        !open_kernel(resources, error) || !choose_accel(resources, error))
        return false;
    resources->initramfs = supervisor_open_file(supervisor, PATH_INITRAMFS, error);
    return resources->initramfs >= 0 && (!settings->owner || private_image_open(resources, error));
}

void resources_close(struct resources *resources)
{
    if (!resources->supervisor)
        return;
    image_close(&resources->image);
    close_fd(&resources->kvm);
    close_fd(&resources->kernel);
    close_fd(&resources->initramfs);
    close_fd(&resources->disk);
}

int64_t resources_build_deadline(const struct resources *resources)
{
    return now_ms() + STARTS_PER_BUILD * (int64_t)resources->settings.start_timeout_ms;
}
