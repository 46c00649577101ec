/* mvbox-serve, which "mvbox serve" executes: load, listen, confine, serve, drain. */
#include <libgen.h>
#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/text.h"
#include "client/confine.h"
#include "e2b/record_quota.h"
#include "e2b/request.h"
#include "e2b/saves/pausing.h"

#define LAST_ANSWERS_MS 1000
/* Larger blocks go back to the host as soon as they are freed. */
#define MMAP_THRESHOLD MIB

/* After a failure, the earlier configuration stays. */
static bool configure(struct server *server, struct error *error)
{
    json_t *packed = launcher_load(&server->launcher, error);
    if (!packed)
        return false;
    json_auto_t *earlier = server->packed_limits;
    struct server_limits limits;
    limits_unpack_server(&limits, packed);
    if (earlier && (strcmp(server->limits.listen, limits.listen) != 0 ||
                    !server->limits.certificate != !limits.certificate))
        log_line("a change of the address or of TLS takes a restart");
    server->packed_limits = packed;
    server->limits = limits;
    sandboxes_configure(&server->sandboxes, &server->limits);
    return true;
}

static void reload(struct server *server)
{
    struct error error;
    server->reloading = false;
    if (!configure(server, &error)) {
        log_line("not reloaded, and the last configuration stays: %s", error.message);
        return;
    }
    for (struct request *request = server->requests; request; request = request->next)
        if (!router_still_admits(request))
            reply_problem(request, PROBLEM_UNAUTHENTICATED, "the request's key was revoked");
    log_line("reloaded");
}

static void begin_drain(struct server *server)
{
    server->drain_deadline = now_ms() + (int64_t)server->limits.drain_timeout_ms;
    log_line("draining: %u sandboxes have up to %g s", (unsigned)server->sandboxes.count,
             (double)server->limits.drain_timeout_ms / 1000);
}

static void signal_ready(void *owner, short events)
{
    struct server *server = owner;
    struct signalfd_siginfo information;
    (void)events;
    if (read(server->signals.fd, &information, sizeof information) <= 0)
        return;
    if (information.ssi_signo == SIGHUP)
        server->reloading = true;
    else if (server->drain_deadline == NEVER)
        begin_drain(server);
    else
        server->drain_deadline = 0;
}

/* No sandbox can start without the launcher, so the server makes way for a new one. */
static void launcher_exited(void *owner, short events)
{
    struct server *server = owner;
    (void)events;
    watch_release(&server->launcher_exit);
    log_line("the launcher, which starts sandboxes, ended unexpectedly: restart the server");
    if (server->drain_deadline == NEVER)
        begin_drain(server);
}

static bool watch_signals(struct server *server, struct error *error)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    int fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
    if (fd < 0)
        return fail_errno(error, "cannot watch for signals");
    watch_open(&server->signals, &server->loop, fd, POLLIN, signal_ready, server);
    return true;
}

/* Only the key's hash is kept, so that no broker, and no program that one starts, inherits it. */
static bool take_key(char hash[KEY_HASH_TEXT], struct error *error)
{
    char *key = getenv(KEY_VARIABLE);
    if (!key || !*key)
        return true;
    if (strlen(key) < KEY_MIN_LENGTH)
        return misused(error,
                       KEY_VARIABLE
                       " has fewer than %d characters: use the first line of 'mvbox serve key'",
                       KEY_MIN_LENGTH);
    keys_hash(key, hash);
    explicit_bzero(key, strlen(key));
    unsetenv(KEY_VARIABLE);
    return true;
}

static bool start_launcher(struct server *server, const struct buffer *flags, struct error *error)
{
    char own[PATH_MAX - 16] = "", mvbox[PATH_MAX], key_hash[KEY_HASH_TEXT] = "";
    if (readlink("/proc/self/exe", own, sizeof own - 1) < 0)
        return fail_errno(error, "cannot find mvbox's own files; is /proc mounted?");
    snprintf(mvbox, sizeof mvbox, "%s/bin/mvbox", dirname(dirname(dirname(own))));
    if (!take_key(key_hash, error) ||
        !launcher_open(&server->launcher, mvbox, limits_load,
                       &(struct limits_source){flags, key_hash}, error))
        return false;
    watch_open(&server->launcher_exit, &server->loop, server->launcher.socket, POLLRDHUP,
               launcher_exited, server);
    return true;
}

/* Connects to the service manager, as sd_notify(3) does. Returns -1 if there is none. */
static int open_notifier(void)
{
    struct sockaddr_un address = {AF_UNIX};
    const char *path = getenv("NOTIFY_SOCKET");
    if (!path || strlen(path) >= sizeof address.sun_path)
        return -1;
    memcpy(address.sun_path, path, strlen(path));
    if (*path == '@')
        *address.sun_path = '\0';
    autoclose int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (connect(fd, (struct sockaddr *)&address,
                (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path))) == 0)
        return take_fd(&fd);
    log_line("warning: cannot reach the service manager: %s", strerror(errno));
    return -1;
}

static bool prepare(struct server *server, const struct buffer *flags, struct error *error)
{
    struct home *home = &server->sandboxes.home;
    autofree char *url = NULL;
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD);
    mallopt(M_MXFAST, 0); /* or malloc would stop to merge all the pieces of a large JSON value */
    if (!watch_signals(server, error) || !start_launcher(server, flags, error) ||
        !configure(server, error))
        return false;
    if (!server->sandboxes.tenants)
        return misused(error,
                       "there is no mode without a key: set " KEY_VARIABLE
                       " to the first line of 'mvbox serve key', or give a --config with tenants");
    if (server->only_checks)
        return http_open(server, &url, error);
    if (!home_open(home, true, error) || !keys_load_secret(home, error))
        return false;
    record_quota_open(&server->sandboxes);
    if (!http_open(server, &url, error))
        return false;
    if (faccessat(home->folder, HOME_SAVES, F_OK, 0) == 0)
        pausing_take_up(&server->sandboxes);
    /* It is not kept, since a confined server could send to any other socket by it. */
    autoclose int notifier = open_notifier();
    if (!front_end_confine(FRONT_END_HTTP, &home->records, 1, error))
        return false;
    close_fd(&home->folder);
    if (notifier >= 0 && write(notifier, "READY=1", strlen("READY=1")) < 0)
        log_line("warning: cannot notify the service manager: %s", strerror(errno));
    log_line("listening on %s", url);
    return true;
}

/* The sandboxes are looked at twice: for what their brokers have reported, which requests wait
 * for, and then for what the requests have done. */
static int64_t tick(struct server *server)
{
    if (server->reloading)
        reload(server);
    server->sandboxes.is_draining = server->drain_deadline != NEVER;
    server->sandboxes.drain_is_over = now_ms() >= server->drain_deadline;
    sandboxes_tick(&server->sandboxes);
    int64_t deadline = http_tick(server), next_check = sandboxes_tick(&server->sandboxes);
    /* An idle server gives its free memory back to the host. */
    if (!server->sandboxes.newest && !server->peers)
        malloc_trim(0);
    return MIN(MIN(deadline, next_check),
               now_ms() < server->drain_deadline ? server->drain_deadline : NEVER);
}

static bool is_drained(const struct server *server)
{
    for (const struct sandbox *sandbox = server->sandboxes.newest; sandbox; sandbox = sandbox->next)
        if (sandbox->client.pid)
            return false;
    return server->drain_deadline != NEVER && !server->sandboxes.removals &&
           !server->sandboxes.copies;
}

static void serve(struct server *server)
{
    for (int64_t deadline = tick(server); !is_drained(server); deadline = tick(server))
        loop_once(&server->loop, deadline);
    int64_t end = now_ms() + LAST_ANSWERS_MS;
    for (int64_t deadline = tick(server); server->requests && now_ms() < end;
         deadline = tick(server))
        loop_once(&server->loop, MIN(deadline, end));
    http_close(server);
    launcher_close(&server->launcher);
}

static int print_key(const struct command_line *line)
{
    if (strcmp(*line->operands, "key") != 0 || line->flags.size > 0) {
        log_line("give either options, or the word 'key' alone: see 'mvbox serve --help'");
        return EXIT_ERROR;
    }
    keys_print_new();
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_ERROR;
}

int main(int count, char **words)
{
    static struct server server = {.sandboxes = {&server.loop, &server.launcher},
                                   .drain_deadline = NEVER};
    static struct command_line line;
    struct error error;
    bool valid = command_parse(&serve_command, words + (count > 0), &line, &error);
    if (settings_find(&line.flags, "help")) {
        command_show_help(&serve_command);
        return EXIT_SUCCESS;
    }
    if (valid && *line.operands)
        return print_key(&line);
    server.only_checks = settings_find(&line.flags, "check");
    if (!valid || !prepare(&server, &line.flags, &error))
        return command_fail(&error);
    if (server.only_checks) {
        launcher_close(&server.launcher);
        puts("The configuration is valid.");
        return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_ERROR;
    }
    serve(&server);
    return watch_is_open(&server.launcher_exit) ? EXIT_SUCCESS : EXIT_ERROR;
}
