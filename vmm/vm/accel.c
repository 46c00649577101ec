#include "vm/accel.h"

#include <fcntl.h>

#include "vm/arch.h"

static bool open_device(int *fd, struct error *error)
{
    *fd = open("/dev/kvm", O_RDWR | O_CLOEXEC);
    if (*fd >= 0)
        return true;
    if (errno == ENOENT || errno == ENODEV || errno == ENXIO)
        return arch_explain_no_kvm(error);
    if (errno == EACCES)
        return no_kvm(error, "no permission to open /dev/kvm: add this user to the kvm group "
                             "('sudo usermod -aG kvm $USER'), and log in again");
    if (errno == EPERM)
        return no_kvm(error, "no permission to open /dev/kvm: allow the device in this container "
                             "or service (--device /dev/kvm, DeviceAllow=/dev/kvm)");
    return fail_errno(error, "cannot open /dev/kvm");
}

int accel_open_kvm(struct error *error)
{
    int fd;
    return arch_check_kvm(error) && open_device(&fd, error) ? fd : -1;
}
