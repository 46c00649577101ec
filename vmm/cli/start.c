/* mvbox start and mvbox stop: a sandbox whose broker runs in the background, with no server. */
#include "cli/start.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "base/text.h"
#include "broker/files/inputs.h"
#include "broker/result/explain.h"
#include "broker/service/service.h"
#include "cli/call.h"
#include "cli/commands.h"
#include "cli/pause.h"

bool start_complete(struct options *options, struct error *error)
{
    struct sandbox_config *config = &options->config;
    if (options->code_file || config->wants_result)
        return misused(error, "'mvbox start' runs nothing: %s 'mvbox exec'",
                       options->code_file    ? "give --code to"
                       : config->result_file ? "drop --result, and give --json to"
                                             : "give --json to");
    config->wants_result = true; /* "mvbox stop" may ask for it */
    config->timeout_is_ceiling = settings_find(&options->line.flags, "timeout") ||
                                 settings_find(&options->policy.settings, "timeout");
    return true;
}

static bool check_start(struct options *options, struct error *error)
{
    struct sandbox_config *config = &options->config;
    autofree char *folder = get_current_dir_name();
    bool is_taken = false;
    if (config->name && !paused_has(config->name, &is_taken, error))
        return false;
    if (is_taken)
        return misused(error,
                       "the name '%s' is taken by a paused sandbox: end that, or choose another",
                       config->name);
    json_t *settings = config->settings.pausable ? options_pack(options, error) : json_array();
    if (!settings)
        return false;
    config->source =
        must(json_pack("{s:o, s:o}", "settings", settings, "folder", json_text(folder ?: "/")));
    /* The broker checks them too, but nobody would see its warnings. */
    return inputs_check(&config->inputs, config->settings.disk, error);
}

/* The broker keeps none of its caller's descriptors, so that no reader waits for it to end. */
static bool detach(int control)
{
    int null = open("/dev/null", O_RDWR);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (dup2(null, fd) < 0)
            return false;
    return setsid() >= 0 && dup2(control, BROKER_FD_CONTROL) >= 0 &&
           fcntl(BROKER_FD_CONTROL, F_SETFD, FD_CLOEXEC) == 0 &&
           close_range(BROKER_FD_CONTROL + 1, ~0U, 0) == 0;
}

static _Noreturn void become_broker(start_configurer *configure, void *argument, int control)
{
    static struct supervisor supervisor;
    const struct sandbox_config *config;
    struct saved *saved = NULL;
    struct error error;
    if (!detach(control))
        _exit(EXIT_ERROR);
    if (configure(argument, &config, &saved, &error) && supervisor_open(&supervisor, &error))
        service_run(&supervisor, config, saved);
    else
        service_decline(&error, PROBLEM_INTERNAL);
    _exit(EXIT_SUCCESS);
}

/* If this process is interrupted before the broker is ready, that has nobody to say so to, and ends
 * a new sandbox. */
json_t *start_broker(start_configurer *configure, void *argument, struct error *error)
{
    int ends[2];
    bool is_paired = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0;
    fflush(stdout);
    pid_t pid = is_paired ? fork() : -1;
    if (pid < 0) {
        error_set(error, ERROR_HOST, errno, "cannot start the sandbox's broker");
        return NULL;
    }
    if (pid == 0)
        become_broker(configure, argument, ends[1]);
    close(ends[1]);
    autoclose int control = ends[0];
    json_auto_t *message = control_receive(control, &ends[1]);
    if (field_is(message, "type", "ready"))
        return json_incref(message);
    error_set(error, ERROR_HOST, 0, "%s",
              message ? field_text(message, "reason") : "the sandbox's broker ended unexpectedly");
    return NULL;
}

static bool take_config(void *argument, const struct sandbox_config **config, struct saved **saved,
                        struct error *error)
{
    (void)saved, (void)error;
    *config = argument;
    return true;
}

int command_start_sandbox(struct options *options)
{
    struct error error;
    json_auto_t *ready = start_complete(options, &error) && check_start(options, &error)
                             ? start_broker(take_config, &options->config, &error)
                             : NULL;
    if (!ready)
        return command_fail(&error);
    if (options->config.settings.accel == ACCEL_AUTO &&
        json_is_true(json_object_get(ready, "emulated")))
        log_line(
            "hardware KVM is not available, so this sandbox's host is emulated, and is no hardware "
            "boundary. 'mvbox doctor' says more");
    explain_show(json_object_get(ready, "lines"));
    puts(field_text(ready, "id"));
    return EXIT_SUCCESS;
}

int command_stop(struct options *options)
{
    static struct remote remote;
    struct error error;
    if (!paused_resume(options->line.operands[0], &remote.listing, &error) ||
        !remote_open(&remote, options->line.operands[0], &error) ||
        !remote_request(&remote, json_pack("{s:s}", "do", "stop"), NULL, NULL, 0, &error) ||
        !remote_await(&remote, &error))
        return remote_fail(&remote, &error, options->json);
    if (!options->json)
        puts(field_text(json_object_get(remote.answer.head, "result"), "verdict"));
    return remote_report(&remote, options->json);
}
