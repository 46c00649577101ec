/* Linked into each program of the sanitized build, and into no other. It gets the reports of ASan
 * and UBSan out of a process that is confined and has no standard error, and gives their runtime
 * what it needs there. The linker's --wrap leads the program's calls to the __wrap_ functions. */
#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>

#include "base/confine/landlock.h"
#include "base/confine/seccomp.h"

#ifndef REPORTS_FOLDER
#define REPORTS_FOLDER "/dev/shm/mvbox-reports"
#endif
#define REPORTS_FILE REPORTS_FOLDER "/text"

/* NOLINTBEGIN(bugprone-reserved-identifier): the tools fix these names. */
const char *__asan_default_options(void), *__ubsan_default_options(void);
void __sanitizer_on_print(const char *text);
typeof(clone) __real_clone;
int __wrap_clone(int (*function)(void *), void *stack, int flags, void *argument);
typeof(setrlimit) __real_setrlimit, __wrap_setrlimit;
typeof(landlock_confine) __real_landlock_confine, __wrap_landlock_confine;
typeof(seccomp_install) __real_seccomp_install, __wrap_seccomp_install;
typeof(swapcontext) __wrap_swapcontext;

/* Shared by all processes. Writing to it takes no descriptor and no system call. */
static struct reports {
    _Atomic uint64_t size;
    char text[MIB - sizeof(uint64_t)];
} * reports;

/* tests/support/sanitizer.py makes the file. In a run by hand, reports go only to stderr. */
__attribute__((constructor)) static void map_reports(void)
{
    autoclose int fd = open(REPORTS_FILE, O_RDWR | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return;
    reports = mmap(NULL, sizeof *reports, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (reports == MAP_FAILED) {
        perror("cannot map " REPORTS_FILE);
        _exit(EXIT_FAILURE);
    }
}

/* The sanitizers call this with each piece of a report. */
__attribute__((no_sanitize("address", "undefined"))) void __sanitizer_on_print(const char *text)
{
    for (; reports && *text; text++) {
        uint64_t offset = atomic_fetch_add(&reports->size, 1);
        if (offset < sizeof reports->text)
            reports->text[offset] = *text;
    }
}

/* The search for leaks needs ptrace, and the symbolizer is another program. A small quarantine
 * keeps a process within its cgroup's memory. */
const char *__asan_default_options(void)
{
    return "detect_leaks=0:symbolize=0:color=never:quarantine_size_mb=8:handle_abort=1";
}

const char *__ubsan_default_options(void)
{
    return "symbolize=0:color=never:print_stacktrace=1";
}

/* A child that shared its parent's memory would leave its own stack frames poisoned there. */
int __wrap_clone(int (*function)(void *), void *stack, int flags, void *argument)
{
    return __real_clone(function, stack, flags & ~CLONE_VM, argument);
}

/* ASan's own swapcontext() prints a warning, and forgets the redzones of a paused fiber's stack.
 * A fiber returns from every function that it enters, so libc's serves better. */
int __wrap_swapcontext(ucontext_t *from, const ucontext_t *to)
{
    typeof(swapcontext) *original = dlsym(RTLD_NEXT, "swapcontext");
    return original(from, to);
}

/* ASan's shadow memory takes terabytes of addresses. */
int __wrap_setrlimit(__rlimit_resource_t resource, const struct rlimit *limit)
{
    return resource == RLIMIT_DATA || resource == RLIMIT_AS ? 0 : __real_setrlimit(resource, limit);
}

/* A sanitized program that the confined one starts is linked dynamically, and maps the reports. */
bool __wrap_landlock_confine(const struct grant *grants, size_t count, bool *applied,
                             struct error *error)
{
    autoclose int libraries = open("/usr/lib", O_PATH | O_CLOEXEC);
    autoclose int folder = open(REPORTS_FOLDER, O_PATH | O_CLOEXEC);
    const struct grant more[] = {
        {libraries, GRANT_RUN_FOLDER}, {folder, GRANT_RUN_FOLDER}, {folder, GRANT_CREATE_FOLDER}};
    autofree struct grant *all = must(calloc(count + COUNT(more), sizeof *all));
    for (size_t i = 0; i < count + COUNT(more); i++)
        all[i] = i < count ? grants[i] : more[i - count];
    return __real_landlock_confine(all, count + COUNT(more), applied, error);
}

/* These follow the program's own rules, so they decide only what those would have killed. */
static const struct syscall_rule sanitizing[] = {
    {SYS_mmap, "the allocator and the shadow memory"},
    {SYS_munmap, "the same"},
    {SYS_mprotect, "the same"},
    {SYS_madvise, "the same"},
    {SYS_clock_gettime, "the same"},
    {SYS_futex, "locks"},
    {SYS_sched_yield, "the same"},
    {SYS_nanosleep, "the same"},
    {SYS_gettid, "the start and the end of a thread"},
    {SYS_sched_getaffinity, "the same"},
    {SYS_sigaltstack, "the same"},
    {SYS_rt_sigprocmask, "the same"},
    {SYS_rt_sigaction, "the same"},
    {SYS_prlimit64, "the same"},
    {SYS_getpid, "a report"},
    {SYS_write, "the same", ARGUMENT_IS(0, STDERR_FILENO)},
    {SYS_ioctl, "the same", ARGUMENT_IS(1, TCGETS)},
    {SYS_tgkill, "abort(), which is reported too"},
    {SYS_open, "a report does without /proc", .refuse_with = EACCES},
    {SYS_pipe, "and without probing addresses", .refuse_with = EACCES},
};

bool __wrap_seccomp_install(const struct syscall_table *tables, size_t count, uint32_t otherwise,
                            struct error *error)
{
    autofree struct syscall_table *all = must(calloc(count + 1, sizeof *all));
    memcpy(all, tables, count * sizeof *all);
    all[count] = (struct syscall_table){sanitizing, COUNT(sanitizing)};
    return __real_seccomp_install(all, count + 1, otherwise, error);
}
/* NOLINTEND(bugprone-reserved-identifier) */
