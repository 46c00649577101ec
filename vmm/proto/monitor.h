/* How mvbox-vmm is started, and what passes between it and its supervisor.
 *
 * The monitor takes no arguments. It finds its descriptors at fixed numbers, and reads one
 * monitor_launch from the control stream. After that the supervisor writes one-byte
 * commands there, and the monitor writes monitor_reports. A guest may have taken the
 * monitor over, so the supervisor checks every report. */
#pragma once

#include <signal.h>
#include <sys/wait.h>

#include "base/error.h"
#include "guest/kernel/device.h"

enum monitor_fd {
    MONITOR_FD_CONTROL = 3,
    MONITOR_FD_STREAM,    /* carries the bytes of the guest's one vsock connection */
    MONITOR_FD_KVM,       /* /dev/kvm */
    MONITOR_FD_IMAGE,     /* read-only */
    MONITOR_FD_KERNEL,    /* to boot: an uncompressed ELF, or arm64's Image */
    MONITOR_FD_INITRAMFS, /* to boot: one zstd frame */
    MONITOR_FD_SNAPSHOT,  /* read-only, unless the mode says that it is written */
    MONITOR_FD_SAVE,      /* to resume; read-only */
    MONITOR_FD_DISK,      /* with MONITOR_DISK: writable, and a multiple of 2 MiB */
    MONITOR_FD_COUNT,
};

/* This is the monitor's only ERROR_GUEST that does not prove that the guest broke a rule. */
#define MONITOR_KERNEL_DIED "the guest's kernel died"

#define MONITOR_MAX_CPUS 16
#define MONITOR_MIN_MEMORY (64 * MIB)
#define MONITOR_MAX_MEMORY (16 * GIB)
#define MONITOR_MAX_IMAGE (64 * GIB)
#define MONITOR_MAX_DISK (68 * GIB) /* the largest --disk, and its file system's tables */

/* The one port of the host that the guest may connect to, once. */
#define MONITOR_VSOCK_PORT 1024

enum monitor_mode {
    MONITOR_BOOT,
    MONITOR_BUILD, /* boot; MONITOR_SAVE writes a snapshot */
    MONITOR_RESTORE,
    MONITOR_PROFILE, /* restore; MONITOR_SAVE adds to the snapshot which pages were used */
    MONITOR_RESUME,  /* from a save, and from the snapshot that it was restored from, if any */
};

enum monitor_flag {
    MONITOR_PRIVATE = BIT(0),  /* share no host page with another process */
    MONITOR_VERBOSE = BIT(1),  /* have the guest's kernel log everything */
    MONITOR_PAUSABLE = BIT(2), /* obey MONITOR_PAUSE */
    MONITOR_DISK = BIT(3),     /* map MONITOR_FD_DISK, to which the guest writes directly */
};

struct monitor_launch {
    uint32_t mode;
    uint32_t flags;
    uint32_t cpus;
    uint32_t uid; /* to run as; 0 keeps the one that it has */
    uint64_t memory;
};

/* The guest spends 1/64 of the size of the files that it maps, the image and the disk, on page
 * structures, so it gets that on top. */
static inline uint64_t monitor_ram_size(uint64_t memory, uint64_t mapped_size)
{
    return align_up(memory + mapped_size / 64, HUGE_PAGE);
}

/* No snapshot or save of a guest with `ram` bytes is larger. */
static inline uint64_t monitor_snapshot_bound(uint64_t ram)
{
    return ram + 2 * HUGE_PAGE;
}

enum monitor_command {
    MONITOR_SAVE = 's',     /* stop the guest, save, report MONITOR_SAVED, and exit */
    MONITOR_MEASURE = 'm',  /* report MONITOR_USAGE */
    MONITOR_PAUSE = 'p',    /* stop the guest, and report MONITOR_PAUSED */
    MONITOR_CONTINUE = 'c', /* let it run again */
};

enum monitor_event {
    MONITOR_JAILED = 1, /* before the guest runs; `missing_layers` */
    MONITOR_CONNECTED,  /* the guest is listening to the stream */
    MONITOR_LOG,        /* a piece of the guest kernel's log */
    MONITOR_USAGE,
    MONITOR_SAVED,
    MONITOR_FAILED, /* the last report */
    MONITOR_PAUSED, /* followed by the `snapshot_size` bytes of a save; the monitor writes no file
                     */
};

struct monitor_usage {
    uint64_t cpu_us;
    uint64_t peak_memory;
    uint64_t exits;  /* of all vCPUs, as KVM counts them */
    uint64_t faults; /* those of them that asked for a page */
};

struct monitor_report {
    uint32_t event;
    union {
        uint32_t missing_layers;
        struct {
            uint32_t size;
            char text[256];
        } log;
        struct monitor_usage usage;
        uint64_t snapshot_size;
        struct {
            uint32_t code;
            char message[sizeof((struct error){0}.message)];
        } failure;
    };
};

/* The error for a monitor that ended with this wait status, and without MONITOR_FAILED. */
static inline bool monitor_explain_status(int status, struct error *error)
{
    if (!WIFSIGNALED(status))
        return fail(error, "the monitor ended unexpectedly, with status %d", WEXITSTATUS(status));
    if (WTERMSIG(status) == SIGKILL)
        return fail_as(error, ERROR_BUSY, "the monitor was killed; is the host short of memory?");
    return fail_as(error, ERROR_GUEST, "the monitor %s (signal %d)",
                   WTERMSIG(status) == SIGSYS ? "made a forbidden system call" : "crashed",
                   WTERMSIG(status));
}
