#include "vm/emulator.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/confine/landlock.h"
#include "base/confine/privilege.h"
#include "vm/arch.h"

/* QEMU gets the monitor's descriptors at the monitor's numbers, and these after them. */
enum {
    FD_HOST_KERNEL = MONITOR_FD_COUNT,
    FD_HOST_INITRAMFS,
    FD_COUNT,
};

struct command {
    char *words[96];
    size_t count;
    char text[4096];
    size_t size;
};

static PRINTF(3, 4) void add(struct command *command, char *option, const char *format, ...)
{
    char *value = command->text + command->size;
    va_list arguments;
    va_start(arguments, format);
    command->size +=
        (size_t)vsnprintf(value, sizeof command->text - command->size, format, arguments) + 1;
    va_end(arguments);
    command->words[command->count++] = option;
    command->words[command->count++] = value;
}

bool emulator_find(char path[PATH_MAX], struct error *error)
{
    char found[PATH_MAX];
    if (spawn_find(arch_emulated.qemu, found) && realpath(found, path))
        return true;
    return fail_as(error, ERROR_NO_KVM, "--accel emulated needs %s on the PATH: install %s",
                   arch_emulated.qemu, arch_emulated.package);
}

/* If no kernel is installed, this returns the first, so that the error names that one. */
static const struct host_kernel *find_kernel(const struct supervisor *supervisor)
{
    const struct host_kernel *kernels = arch_emulated.kernels;
    for (size_t i = 0; i < COUNT(arch_emulated.kernels) && kernels[i].path; i++)
        if (access(SUPERVISOR_PATH(supervisor, kernels[i].path), F_OK) == 0)
            return &kernels[i];
    return &kernels[0];
}

static void describe_host(struct command *command, const struct host_kernel *kernel,
                          const struct vm_config *config)
{
    uint64_t memory = align_up(config->host_memory + config->host_memory / 32, HUGE_PAGE);
    add(command, "-machine", "%s", kernel->machine);
    /* With more than one processor, QEMU 7.2 now and then runs stale code while a kernel patches
     * itself. */
    add(command, "-smp", "1");
    add(command, "-accel", "tcg,tb-size=256");
    add(command, "-cpu", "%s", arch_emulated.cpu);
    add(command, "-m", "%" PRIu64, (memory + EMULATED_HOST_MEMORY) / MIB);
    add(command, "-kernel", "/proc/self/fd/%d", FD_HOST_KERNEL);
    add(command, "-initrd", "/proc/self/fd/%d", FD_HOST_INITRAMFS);
    add(command, "-append", "%s %s rcupdate.rcu_expedited=1 job=monitor %s",
        arch_emulated_arguments((char[EMULATED_ARGUMENTS_SIZE]){0}), arch_emulated.console,
        kernel->arguments);
    add(command, "-display", "none");
    add(command, "-sandbox",
        "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny");
    command->words[command->count++] = "-nodefaults";
    command->words[command->count++] = "-no-user-config";
    command->words[command->count++] = "-no-reboot";
}

static void describe_devices(struct command *command, const struct vm_config *config)
{
    add(command, "-chardev", "socket,id=console,fd=%d", MONITOR_FD_KVM);
    add(command, "-serial", "chardev:console");
    add(command, "-global", "virtio-mmio.force-legacy=false");
    add(command, "-device", "virtio-serial-device,max_ports=%d", MONITOR_FD_STREAM + 1);
    for (int fd = MONITOR_FD_CONTROL; fd <= MONITOR_FD_STREAM; fd++) {
        add(command, "-chardev", "socket,id=port%d,fd=%d", fd, fd);
        add(command, "-device", "virtserialport,chardev=port%d,nr=%d", fd, fd);
    }
    for (int fd = MONITOR_FD_IMAGE; fd < MONITOR_FD_COUNT; fd++) {
        if (config->fds[fd] < 0)
            continue;
        bool writable = (fcntl(config->fds[fd], F_GETFL) & O_ACCMODE) == O_RDWR;
        add(command, "-add-fd", "fd=%d,set=%d", fd, fd);
        add(command, "-blockdev", "file,node-name=disk%d,filename=/dev/fdset/%d,locking=off,%s", fd,
            fd, writable ? "read-only=off" : "read-only=on");
        /* By default, QEMU pauses the machine for good when a write finds the disk full. */
        add(command, "-device", "virtio-blk-device,drive=disk%d,serial=%d,werror=report", fd, fd);
    }
}

struct confinement {
    const char *qemu;
    uid_t uid;
    uint32_t *missing; /* shared with the parent */
};

static int open_path(const char *path)
{
    return open(path, O_PATH | O_CLOEXEC);
}

/* QEMU loads libraries and firmware by name, so it keeps a view of the programs' folders,
 * and of nothing else. It then installs a system call filter of its own. */
static bool confine(void *argument, struct error *error)
{
    const struct confinement *confinement = argument;
    autofree char *prefix = must(strdup(confinement->qemu));
    dirname(dirname(prefix));
    const struct grant grants[] = {
        {strcmp(prefix, "/") == 0 ? -1 : open_path(prefix), GRANT_RUN_FOLDER},
        {open_path("/usr"), GRANT_RUN_FOLDER},
        {open_path("/lib"), GRANT_RUN_FOLDER},
        {open_path("/lib64"), GRANT_RUN_FOLDER},
        {open_path("/etc/ld.so.cache"), GRANT_READ_FILE},
        {FD_HOST_KERNEL, GRANT_READ_FILE},
        {FD_HOST_INITRAMFS, GRANT_READ_FILE},
    };
    if (getpid() != 1 || unshare(CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS) < 0)
        *confinement->missing |= LAYER_NAMESPACES;
    if (confinement->uid && !privilege_become(confinement->uid, confinement->uid))
        *confinement->missing |= LAYER_UID;
    bool applied;
    if (!privilege_drop(error) || !landlock_confine(grants, COUNT(grants), &applied, error))
        return false;
    *confinement->missing |= applied ? 0 : LAYER_LANDLOCK;
    return true;
}

static bool spawn_confined(struct spawn *spawn, uid_t uid, struct child *child, uint32_t *missing,
                           struct error *error)
{
    uint32_t *shared = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return fail_errno(error, "cannot prepare to start the emulator");
    struct confinement confinement = {spawn->path, uid, shared};
    spawn->prepare = confine;
    spawn->argument = &confinement;
    bool started = spawn_start(spawn, child, error);
    spawn->argument = NULL;
    *missing |= *shared | LAYER_HARDWARE;
    munmap(shared, PAGE);
    return started;
}

bool emulator_start(const struct supervisor *supervisor, const struct vm_config *config,
                    struct child *child, int *console, uint32_t *missing, struct error *error)
{
    char qemu[PATH_MAX];
    if (!emulator_find(qemu, error))
        return false;
    const struct host_kernel *host = find_kernel(supervisor);
    autoclose int kernel = supervisor_open_file(supervisor, host->path, error);
    autoclose int initramfs = supervisor_open_file(supervisor, host->initramfs, error);
    if (kernel < 0 || initramfs < 0)
        return false;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "cannot create a socket pair");
    autoclose int ours = ends[0];
    autoclose int theirs = ends[1];

    struct command command = {.words = {qemu}, .count = 1};
    describe_host(&command, host, config);
    describe_devices(&command, config);
    struct spawn spawn = {qemu,
                          command.words,
                          .fd_count = FD_COUNT,
                          .isolate = true,
                          .cgroup = config->cgroup,
                          .wants_pidfd = true};
    memcpy(spawn.fds, config->fds, sizeof config->fds);
    spawn.fds[STDERR_FILENO] = spawn.fds[MONITOR_FD_KVM] = theirs;
    spawn.fds[FD_HOST_KERNEL] = kernel;
    spawn.fds[FD_HOST_INITRAMFS] = initramfs;
    if (!spawn_confined(&spawn, config->launch.uid, child, missing, error))
        return false;
    *console = take_fd(&ours);
    return true;
}

void emulator_explain_write(int fd, struct error *error)
{
    if (error->code == ERROR_HOST && fallocate(fd, 0, lseek(fd, 0, SEEK_END), HUGE_PAGE) < 0 &&
        (errno == ENOSPC || errno == EDQUOT))
        error_set(error, ERROR_HOST, errno, "cannot write the snapshot");
}
