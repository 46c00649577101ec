/* mvbox pool: keeps unused VMs ready for the same user's other commands. */
#include "broker/pool/pool.h"
#include "base/text.h"
#include "cli/commands.h"

static void announce(const struct sandbox_config *config, bool warm)
{
    (void)config;
    if (warm)
        log_line("these VMs have the image's modules loaded, and are for --code and 'mvbox start'. "
                 "For 'mvbox run -- COMMAND', start a pool with --commands");
    puts("ready");
    fflush(stdout);
}

int command_pool(struct options *options)
{
    static struct supervisor supervisor;
    const struct sandbox_config *config = &options->config;
    struct error error;
    bool ended_by_signal =
        (config->pool.size || misused(&error, "say how many VMs to keep, such as --size 4")) &&
        pool_check(config, &error) && supervisor_open(&supervisor, &error) &&
        pool_run(&supervisor, config, announce, &error);
    return ended_by_signal ? EXIT_SUCCESS : command_fail(&error);
}
