/* mvbox: the command line, and the broker of the sandboxes that it starts. */
#include <fcntl.h>
#include <string.h>

#include "base/text.h"
#include "cli/commands.h"

static const struct {
    const char *name;
    int (*run)(char **arguments);
    const char *summary;
} commands[] = {
    {"run", command_run, "Run a program or a Python cell in a microVM of its own"},
    {"doctor", command_doctor, "Check this host, and say how to mend what is missing"},
    {"ps", command_ps, "List the running sandboxes"},
    {"kill", command_kill, "End running sandboxes"},
    {"image", command_image, "Import, build, export and remove root images"},
    {"serve", command_serve, "Offer sandboxes over HTTP, to the SDKs of E2B"},
    {"mcp", command_mcp, "Offer a sandbox to an MCP client, on standard input and output"},
    {"broker", command_broker, NULL}, /* which those two start for each sandbox */
    {"audit", command_audit, "Read, check and prune the records of tasks"},
};

static bool is_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

bool parse_json_flag(char **arguments, const char *usage, bool *json, int *status)
{
    *json = false;
    for (; *arguments && strcmp(*arguments, "--json") == 0; arguments++)
        *json = true;
    if (!*arguments)
        return true;
    *status = is_help(*arguments) ? EXIT_SUCCESS : EXIT_ERROR;
    if (is_help(*arguments))
        printf("Usage: %s\n", usage);
    else
        say("unexpected argument '%s'; usage: %s", *arguments, usage);
    return false;
}

static void show_help(FILE *stream)
{
    fputs("Usage: mvbox COMMAND [ARGUMENT...]\n\n", stream);
    for (size_t i = 0; i < COUNT(commands); i++)
        if (commands[i].summary)
            fprintf(stream, "  %-8s %s\n", commands[i].name, commands[i].summary);
    fputs("\n'mvbox COMMAND --help' says more; 'mvbox --version' gives the version.\n", stream);
}

/* Or the first files that are opened would be taken for the standard streams. */
static void fill_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            _exit(EXIT_ERROR);
}

int main(int count, char **words)
{
    fill_closed_streams();
    if (count < 2) {
        show_help(stderr);
        return EXIT_ERROR;
    }
    if (count == 3 && strcmp(words[1], "help") == 0) {
        words[1] = words[2];
        words[2] = "--help";
    }
    for (size_t i = 0; i < COUNT(commands); i++)
        if (strcmp(words[1], commands[i].name) == 0)
            return commands[i].run(words + 2);

    if (is_help(words[1]) || strcmp(words[1], "help") == 0) {
        show_help(stdout);
    } else if (strcmp(words[1], "--version") == 0) {
        puts("mvbox " MVBOX_VERSION);
    } else {
        say("there is no command '%s': 'mvbox --help' lists them", words[1]);
        return EXIT_ERROR;
    }
    return EXIT_SUCCESS;
}
