/* mvbox-serve, which "mvbox serve" executes: load, listen, serve, drain. */
#include <libgen.h>
#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include "base/text.h"
#include "e2b/request.h"

#define LAST_ANSWERS_MS 1000
/* Larger blocks go back to the host as soon as they are freed. */
#define MMAP_THRESHOLD MIB

static bool configure(struct server *server, struct error *error)
{
    struct config *config = must(malloc(sizeof *config));
    bool valid =
        config_load(config, &server->command_line.flags, server->key_hash, error) &&
        (server->config || config->quotas ||
         misused(error,
                 "there is no mode without a key: set " KEY_VARIABLE
                 " to the first line of 'mvbox serve key', or give a --config with tenants")) &&
        fleet_configure(&server->fleet, config, error);
    struct config *old = valid ? server->config : config;
    if (valid && old &&
        (!json_equal(old->listen, config->listen) || !old->certificate != !config->certificate))
        say("a change of the address or of TLS takes a restart");
    server->config = valid ? config : server->config;
    if (old)
        config_free(old);
    free(old);
    return valid;
}

static void reload(struct server *server)
{
    struct error error;
    server->reloading = false;
    if (!configure(server, &error)) {
        say("not reloaded, and the last configuration stays: %s", error.message);
        return;
    }
    for (struct request *request = server->requests; request; request = request->next)
        if (!router_still_admits(request))
            reply_problem(request, PROBLEM_UNAUTHENTICATED, "the request's key was revoked");
    say("reloaded");
}

static void signal_ready(void *owner, short events)
{
    struct server *server = owner;
    struct signalfd_siginfo information;
    (void)events;
    if (read(server->signals.fd, &information, sizeof information) <= 0)
        return;
    if (information.ssi_signo == SIGHUP) {
        server->reloading = true;
    } else if (server->drain_deadline == NEVER) {
        server->drain_deadline = now_ms() + (int64_t)server->config->drain_timeout_ms;
        say("draining: %u sandboxes have up to %g s", (unsigned)server->fleet.sandboxes,
            (double)server->config->drain_timeout_ms / 1000);
    } else {
        server->drain_deadline = 0;
    }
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

/* Only its hash stays, so that no keeper, and no program that one starts, inherits it. */
static bool take_key(struct server *server, struct error *error)
{
    char *key = getenv(KEY_VARIABLE);
    if (!key || !*key)
        return true;
    if (strlen(key) < KEY_MIN_LENGTH)
        return misused(error,
                       KEY_VARIABLE
                       " has fewer than %d characters: use the first line of 'mvbox serve key'",
                       KEY_MIN_LENGTH);
    keys_hash(key, server->key_hash);
    explicit_bzero(key, strlen(key));
    unsetenv(KEY_VARIABLE);
    return true;
}

static bool prepare(struct server *server, struct error *error)
{
    char own[PATH_MAX - 16] = "";
    struct rlimit files;
    if (readlink("/proc/self/exe", own, sizeof own - 1) < 0)
        return fail_errno(error, "cannot find mvbox's own files; is /proc mounted?");
    snprintf(server->fleet.mvbox, sizeof server->fleet.mvbox, "%s/bin/mvbox",
             dirname(dirname(dirname(own))));
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD);
    return take_key(server, error) && watch_signals(server, error) && configure(server, error) &&
           daemon_open(server, error);
}

/* Requests see what the keepers have said, and the fleet then sees what the requests have done. */
static int64_t tick(struct server *server)
{
    if (server->reloading)
        reload(server);
    if (now_ms() >= server->drain_deadline)
        fleet_end_all(&server->fleet, "the server was shut down");
    fleet_tick(&server->fleet);
    int64_t deadline = daemon_tick(server), fleets = fleet_tick(&server->fleet);
    /* What a busy time took goes back to the host. */
    if (!server->fleet.boxes && !server->peers)
        malloc_trim(0);
    return MIN(MIN(deadline, fleets),
               now_ms() < server->drain_deadline ? server->drain_deadline : NEVER);
}

static bool is_drained(const struct server *server)
{
    for (const struct box *box = server->fleet.boxes; box; box = box->next)
        if (box->client.pid)
            return false;
    return server->drain_deadline != NEVER;
}

static void serve(struct server *server)
{
    for (int64_t deadline = tick(server); !is_drained(server); deadline = tick(server))
        loop_once(&server->loop, deadline);
    int64_t end = now_ms() + LAST_ANSWERS_MS;
    for (int64_t deadline = tick(server); server->requests && now_ms() < end;
         deadline = tick(server))
        loop_once(&server->loop, MIN(deadline, end));
    daemon_close(server);
}

static int print_key(const struct command_line *line)
{
    if (strcmp(*line->operands, "key") != 0 || line->flags.size > 0) {
        say("give either options, or the word 'key' alone: see 'mvbox serve --help'");
        return EXIT_ERROR;
    }
    keys_print_new();
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_ERROR;
}

int main(int count, char **words)
{
    static struct server server = {.fleet.loop = &server.loop, .drain_deadline = NEVER};
    struct error error;
    bool valid = command_parse(&serve_command, words + (count > 0), &server.command_line, &error);
    if (settings_find(&server.command_line.flags, "help")) {
        command_show_help(&serve_command);
        return EXIT_SUCCESS;
    }
    if (valid && *server.command_line.operands)
        return print_key(&server.command_line);
    if (!valid || !prepare(&server, &error))
        return command_fail(&error);
    serve(&server);
    return EXIT_SUCCESS;
}
