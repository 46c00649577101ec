#include "vm/supervisor.h"

#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>

static void signal_ready(void *owner, short events)
{
    struct supervisor *supervisor = owner;
    struct signalfd_siginfo information;
    (void)events;
    if (read(supervisor->signals.fd, &information, sizeof information) > 0)
        supervisor->cancelled_by = (int)information.ssi_signo;
}

static bool watch_signals(struct supervisor *supervisor, struct error *error)
{
    sigset_t signals;
    struct sigaction hang_up;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    /* Under nohup, SIGHUP is ignored. It is then left unblocked, because a blocked signal is queued
     * even if it is ignored. */
    if (sigaction(SIGHUP, NULL, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN)
        sigaddset(&signals, SIGHUP);
    int fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
    if (fd < 0)
        return fail_errno(error, "cannot watch for signals");
    sigprocmask(SIG_BLOCK, &signals, NULL);
    watch_open(&supervisor->signals, &supervisor->loop, fd, POLLIN, signal_ready, supervisor);

    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGTTIN, SIG_IGN); /* so that reading a terminal from the background fails */
    signal(SIGCHLD, SIG_DFL); /* so that a child's PID is not reused before waitpid() */
    return true;
}

bool supervisor_open(struct supervisor *supervisor, struct error *error)
{
    *supervisor = (struct supervisor){0};
    if (readlink("/proc/self/exe", supervisor->prefix, sizeof supervisor->prefix - 1) < 0)
        return fail_errno(error, "cannot find mvbox's own files; is /proc mounted?");
    dirname(dirname(supervisor->prefix));
    return watch_signals(supervisor, error);
}

void supervisor_ignore_hang_up(void)
{
    sigset_t hang_up;
    sigemptyset(&hang_up);
    sigaddset(&hang_up, SIGHUP);
    signal(SIGHUP, SIG_IGN);
    sigprocmask(SIG_UNBLOCK, &hang_up, NULL);
}

void supervisor_close(struct supervisor *supervisor)
{
    sigset_t none;
    sigemptyset(&none);
    /* After a cancellation the signals stay blocked. A terminal and a wrapper may both have sent
     * one, and the second would end the process before it has reported. */
    if (!supervisor->cancelled_by)
        sigprocmask(SIG_SETMASK, &none, NULL);
    watch_close(&supervisor->signals);
}

const char *supervisor_path(const struct supervisor *supervisor, const char *relative,
                            char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/%s", supervisor->prefix, relative);
    return path;
}

int supervisor_open_file(const struct supervisor *supervisor, const char *relative,
                         struct error *error)
{
    const char *path = SUPERVISOR_PATH(supervisor, relative);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        error_set(error, ERROR_HOST, errno,
                  "a file of mvbox is missing, so run 'make' or install it again: cannot open %s",
                  path);
    return fd;
}

bool supervisor_step(struct supervisor *supervisor, int64_t deadline, struct error *error)
{
    if (!supervisor->cancelled_by)
        loop_once(&supervisor->loop, deadline);
    return !supervisor->cancelled_by || fail_as(error, ERROR_CANCELLED, "cancelled");
}
