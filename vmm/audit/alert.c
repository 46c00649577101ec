#include "audit/alert.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/timerfd.h>
#include <sys/wait.h>

#include "audit/lines.h"
#include "base/confine/spawn.h"
#include "base/text.h"

#define TICK_NS 10000000

bool alerts_check(const char *program, struct error *error)
{
    char path[PATH_MAX];
    return spawn_find(program, path) ||
           fail_as(error, ERROR_USAGE,
                   "--alert is '%s', which cannot be run: give the path of an executable "
                   "file, without arguments",
                   program);
}

/* The program is the operator's own, so it gets the operator's environment, which
 * spawn_start() withholds. Its standard output would be taken for the task's. Returns an errno. */
static int launch(char *program, int input, pid_t *pid)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    if (posix_spawn_file_actions_init(&files) || posix_spawnattr_init(&attributes) ||
        posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO) ||
        posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0) ||
        posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1))
        abort();
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    int failure =
        posix_spawnp(pid, program, &files, &attributes, (char *[]){program, NULL}, environ);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return failure;
}

/* `failure` is NULL for an alert that went well. */
static void report(struct alerts *alerts, uint64_t finding, const char *failure)
{
    if (failure)
        say("the --alert program '%s' failed: %s", alerts->program, failure);
    events_raise(alerts->events, SOURCE_HOST, "alert.run",
                 json_pack("{s:I, s:s?}", "finding", (json_int_t)finding, "error", failure));
}

static void set_timer(const struct alerts *alerts)
{
    const struct timespec tick = {.tv_nsec = alerts->running ? TICK_NS : 0};
    timerfd_settime(alerts->timer.fd, 0, &(struct itimerspec){tick, tick}, NULL);
}

/* The finding is passed in a file, which no reader can keep us waiting on. */
static void start(struct alerts *alerts, json_t *finding)
{
    struct alert alert = {0, field_count(finding, "seq"), now_ms() + ALERT_TIME_MS};
    json_auto_t *message = must(json_copy(finding));
    json_object_update_missing(message, alerts->context);
    autoclose int input = memfd_create("finding", MFD_CLOEXEC);
    bool written = input >= 0 && json_write_line(input, json_incref(message)) &&
                   lseek(input, 0, SEEK_SET) == 0;
    int failure = written ? launch(alerts->program, input, &alert.pid) : errno;
    struct alert *place = &alerts->runs[alerts->started++];
    if (failure) {
        report(alerts, alert.finding, strerror(failure));
        return;
    }
    *place = alert;
    alerts->running++;
    set_timer(alerts);
}

static void hear(void *owner, json_t *event)
{
    struct alerts *alerts = owner;
    if (!alerts->events || !field_is(event, "type", "finding") ||
        !field_is(event, "severity", "high"))
        return;
    if (alerts->started < ALERTS_MAX)
        start(alerts, event);
    else
        alerts->skipped++;
}

static void attend(struct alerts *alerts, struct alert *alert)
{
    char failure[64] = "";
    int status = 0;
    bool ended = waitpid(alert->pid, &status, WNOHANG) != 0;
    if (!ended && now_ms() < alert->deadline)
        return;
    if (!ended) {
        kill(-alert->pid, SIGKILL);
        waitpid(alert->pid, NULL, 0);
        snprintf(failure, sizeof failure, "it was ended after %d s", ALERT_TIME_MS / 1000);
    } else if (WIFSIGNALED(status)) {
        snprintf(failure, sizeof failure, "it died of signal %d", WTERMSIG(status));
    } else if (WEXITSTATUS(status)) {
        snprintf(failure, sizeof failure, "it exited with status %d", WEXITSTATUS(status));
    }
    alert->pid = 0;
    alerts->running--;
    report(alerts, alert->finding, *failure ? failure : NULL);
}

static void tick(void *owner, short events)
{
    struct alerts *alerts = owner;
    (void)events;
    for (size_t i = 0; i < alerts->started; i++)
        if (alerts->runs[i].pid)
            attend(alerts, &alerts->runs[i]);
    set_timer(alerts); /* which also takes the tick */
}

bool alerts_open(struct alerts *alerts, const char *program, json_t *context, struct events *events,
                 struct loop *loop, struct error *error)
{
    json_auto_t *owned = must(context);
    int timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (timer < 0)
        return fail_errno(error, "cannot create a timer for --alert");
    *alerts = (struct alerts){events, {hear, alerts}, must(strdup(program)), json_incref(owned)};
    watch_open(&alerts->timer, loop, timer, POLLIN, tick, alerts);
    events_listen(events, &alerts->listener);
    return true;
}

void alerts_close(struct alerts *alerts)
{
    if (!alerts->events)
        return;
    while (alerts->running > 0)
        loop_once(alerts->timer.loop, NEVER);
    if (alerts->skipped > 0) {
        say("--alert ran for the first %d violations, and not for %" PRIu64 " more", ALERTS_MAX,
            alerts->skipped);
        events_raise(alerts->events, SOURCE_HOST, "alert.skipped",
                     json_pack("{s:I}", "count", (json_int_t)alerts->skipped));
    }
    watch_close(&alerts->timer);
    json_decref(alerts->context);
    free(alerts->program);
    alerts->events = NULL;
}
