#include "cli/doctor/kernel_config.h"

#include <fcntl.h>
#include <string.h>

#include "base/text.h"
#include "vm/arch.h"

#define MAX_CONFIG (4 * MIB)
#define PREFIX "CONFIG_"

/* The initramfs holds no module, so each must be built in. */
static const struct kernel_need common_needs[] = {
    {"SMP", "--cpus"},
    {"OF", "a device tree describes the machine"},
    {"BLK_DEV_INITRD", "the agent is in an initramfs"},
    {"BINFMT_ELF BINFMT_SCRIPT", "programs and scripts"},
    {"PRINTK", "the log of a guest that fails"},
    {"VIRTIO_MMIO VSOCKETS VIRTIO_VSOCKETS", "the channel to the host"},
    {"LIBNVDIMM OF_PMEM BLK_DEV_PMEM ND_CLAIM", "the image is a region of memory"},
    {"EROFS_FS FS_DAX ZONE_DEVICE", "its files are mapped in place"},
    {"OVERLAY_FS TMPFS TMPFS_XATTR TRANSPARENT_HUGEPAGE", "the writable space"},
    {"PROC_FS PROC_SYSCTL SYSFS UNIX98_PTYS SYSVIPC", "the agent mounts or sets it up"},
    {"MULTIUSER SECCOMP_FILTER", "the task is confined"},
    {"MEMCG CGROUP_PIDS FAIR_GROUP_SCHED", "the task's limits"},
    {"UNIX INET IPV6", "the agent stands in for the network"},
    {"SIGNALFD FUTEX EPOLL EVENTFD TIMERFD POSIX_TIMERS FILE_LOCKING", "ordinary programs"},
    {0},
};

extern const char hardening[] __attribute__((visibility("hidden")));
__asm__(".pushsection .rodata\n"
        "hardening: .incbin \"kernel-config/guest/hardening.config\"\n"
        ".byte 0\n"
        ".popsection");

/* {"CONFIG_X": value}, where "n" is for "is not set". A later line overrides, as in Kconfig. */
static json_t *parse(struct buffer *text)
{
    json_t *options = must(json_object());
    text_skip_mark(text);
    buffer_append(text, "", 1);
    for (char *rest = buffer_data(text), *line; (line = strsep(&rest, "\r\n"));) {
        char name[128], value[128] = "n";
        int end = 0;
        sscanf(line, "# %127[A-Za-z0-9_] is not set%n", name, &end);
        if ((end || sscanf(line, "%127[A-Za-z0-9_]=%127s", name, value) == 2) &&
            strncmp(name, PREFIX, strlen(PREFIX)) == 0)
            json_put(options, name, json_text(value));
    }
    return options;
}

static bool holds(const json_t *options, const char *name, const char *wanted)
{
    const char *value = json_string_value(json_object_get(options, name));
    return strcmp(value ? value : "n", wanted) == 0;
}

static void find_missing(const json_t *options, const struct kernel_need *needs, json_t *missing)
{
    for (size_t i = 0; needs[i].options; i++) {
        autofree char *names = must(strdup(needs[i].options));
        for (char *rest = names, *name; (name = strsep(&rest, " "));) {
            char full[64];
            snprintf(full, sizeof full, PREFIX "%s", name);
            if (!holds(options, full, "y"))
                json_push(missing, json_sprintf("%s=y (%s)", full, needs[i].reason));
        }
    }
}

bool kernel_config_review(const char *path, struct config_review *review, struct error *error)
{
    autoclose int fd = open(path, O_RDONLY | O_CLOEXEC);
    autobuffer struct buffer text = {0};
    if (fd < 0 || !buffer_read_file(&text, fd, MAX_CONFIG))
        return fail_errno_as(error, ERROR_INPUT, "cannot read the configuration '%s'", path);
    json_auto_t *options = parse(&text);
    if (json_object_size(options) == 0)
        return fail_as(error, ERROR_INPUT,
                       "'%s' has no line such as CONFIG_SMP=y: give a kernel's .config, unpacked",
                       path);

    *review = (struct config_review){must(json_array()), must(json_array())};
    find_missing(options, arch_kernel_needs, review->missing);
    find_missing(options, common_needs, review->missing);
    autobuffer struct buffer own = {0};
    buffer_append(&own, hardening, strlen(hardening));
    buffer_append(&own, arch_hardening, strlen(arch_hardening));
    json_auto_t *advised = parse(&own);
    const char *name;
    json_t *value;
    json_object_foreach (advised, name, value)
        if (!holds(options, name, json_string_value(value)))
            json_push(review->weakened, json_sprintf("%s=%s", name, json_string_value(value)));
    return true;
}
