#include "vm/accel.h"

#include <cpuid.h>
#include <fcntl.h>

#define OR_EMULATE ". To try mvbox without it, slowly, pass --accel emulated"
#define no_kvm(error, text) fail_as(error, ERROR_NO_KVM, text OR_EMULATE)

static bool processor_can_virtualize(void)
{
    unsigned eax, ebx, ecx, edx;
    bool vmx = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & BIT(5));
    return vmx || (__get_cpuid(0x80000001, &eax, &ebx, &ecx, &edx) && (ecx & BIT(2)));
}

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

/* A software back end must be recognised beforehand. Its /dev/kvm accepts every ioctl, and then
 * interprets the guest until it meets an instruction that it does not know. */
static bool check_hardware(struct error *error)
{
    bool capable = processor_can_virtualize();
    if (!capable && exists("/dev/kvm"))
        return no_kvm(error, "/dev/kvm is a software back end, which cannot run Linux: this "
                             "processor offers neither VT-x nor AMD-V. Use a host with hardware "
                             "virtualization, or turn on nested virtualization for this one");
    if (!capable)
        return no_kvm(error, "there is no /dev/kvm: this processor offers neither VT-x nor AMD-V. "
                             "Turn them on in the firmware, or turn on nested virtualization");
    if (exists("/sys/module/kvm_pvm/initstate"))
        return no_kvm(error, "/dev/kvm is a software back end (kvm_pvm), which cannot run Linux: "
                             "load kvm_intel or kvm_amd in its place");
    return true;
}

static bool open_device(int *fd, struct error *error)
{
    *fd = open("/dev/kvm", O_RDWR | O_CLOEXEC);
    if (*fd >= 0)
        return true;
    if (errno == ENOENT || errno == ENODEV || errno == ENXIO)
        return no_kvm(error, "there is no /dev/kvm: load kvm_intel or kvm_amd, turn virtualization "
                             "on in the firmware, or give this container --device /dev/kvm");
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
    return check_hardware(error) && open_device(&fd, error) ? fd : -1;
}
