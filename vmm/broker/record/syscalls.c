#include "broker/record/syscalls.h"

#include <sys/syscall.h>

#define NAMED(name) [SYS_##name] = #name

// clang-format off
static const char *const names[] = {
    NAMED(acct), NAMED(add_key), NAMED(adjtimex), NAMED(bpf), NAMED(capset), NAMED(chroot),
    NAMED(clock_adjtime), NAMED(clock_settime), NAMED(clone), NAMED(delete_module),
    NAMED(fanotify_init), NAMED(fanotify_mark), NAMED(finit_module), NAMED(fsconfig),
    NAMED(fsmount), NAMED(fsopen), NAMED(fspick), NAMED(get_robust_list), NAMED(init_module),
    NAMED(io_cancel), NAMED(io_destroy), NAMED(io_getevents), NAMED(io_setup), NAMED(io_submit),
    NAMED(io_uring_enter), NAMED(io_uring_register), NAMED(kcmp), NAMED(kexec_file_load),
    NAMED(kexec_load), NAMED(keyctl), NAMED(landlock_add_rule), NAMED(landlock_create_ruleset),
    NAMED(landlock_restrict_self), NAMED(memfd_secret), NAMED(migrate_pages), NAMED(mount),
    NAMED(mount_setattr), NAMED(move_mount), NAMED(move_pages), NAMED(mq_open),
    NAMED(name_to_handle_at), NAMED(open_by_handle_at), NAMED(open_tree), NAMED(perf_event_open),
    NAMED(personality), NAMED(pidfd_getfd), NAMED(pivot_root), NAMED(process_madvise),
    NAMED(process_vm_readv), NAMED(process_vm_writev), NAMED(ptrace), NAMED(quotactl),
    NAMED(reboot), NAMED(remap_file_pages), NAMED(request_key), NAMED(setdomainname),
    NAMED(setgroups), NAMED(sethostname), NAMED(setns), NAMED(settimeofday), NAMED(socket),
    NAMED(socketpair), NAMED(swapoff), NAMED(swapon), NAMED(syslog), NAMED(umount2), NAMED(unshare),
    NAMED(userfaultfd), NAMED(vhangup), NAMED(vmsplice),
#ifdef __x86_64__
    NAMED(ioperm), NAMED(iopl), NAMED(modify_ldt), NAMED(sysfs), NAMED(uselib),
#endif
};
// clang-format on

json_t *syscall_name(uint32_t number)
{
    bool named = number < COUNT(names) && names[number];
    return must(named ? json_string(names[number]) : json_sprintf("%u", number));
}
