/* mvbox: the command line, and the broker of the sandboxes that it starts. */
#include <fcntl.h>
#include <string.h>

#include "base/text.h"
#include "cli/commands.h"

#define SANDBOX_NOTE "SANDBOX is a --name, an id, or the beginning of one."

static const struct command commands[] = {
    {"run", "", FOR_RUN | FOR_SANDBOX, .run_unparsed = command_run,
     .summary = "Run a program or a Python cell in a microVM of its own",
     .program = "(-- COMMAND [ARG...] | --code FILE)",
     .note =
         "The exit status is the program's, or: 121 guest fault, 122 output limit, 123 stopped,\n"
         "124 timeout, 125 error, 128+N signal N, 130 or 143 cancelled, 137 out of memory."},
    {"start", "", FOR_START | FOR_SANDBOX, command_start_sandbox,
     "Start a sandbox for many commands, and print its id",
     "--timeout and --max-output hold for each job. --code, --json and --result cannot be used."},
    {"exec", "SANDBOX", FOR_EXEC, .run_unparsed = command_exec,
     .summary = "Run a program or a Python cell in a started sandbox",
     .program = "(-- COMMAND [ARG...] | --code FILE)",
     .note = SANDBOX_NOTE " The exit statuses are those of 'mvbox run'."},
    {"cp", "SOURCE DESTINATION", FOR_COPY | FOR_JSON, command_cp,
     "Copy a file or folder into a started sandbox, or out of it",
     "One of the two is SANDBOX:PATH, where a relative PATH begins in /task. The exit status is 1\n"
     "if a file was refused."},
    {"stop", "SANDBOX", FOR_JSON, command_stop,
     "Collect a started sandbox's --out, end it, and print its verdict", SANDBOX_NOTE},
    {"pool", "", FOR_POOL | FOR_SANDBOX, command_pool,
     "Keep unused VMs ready, so that sandboxes start sooner",
     "It prints 'ready' when it is full, and runs until it is ended. A sandbox of yours takes a VM "
     "if\n"
     "its --image, --cpus, --memory, --accel, --kernel, --root and --pausable are the same."},
    {"pause", "SANDBOX", 0, command_pause,
     "Write a --pausable sandbox to disk, and end its processes", SANDBOX_NOTE},
    {"resume", "SANDBOX", 0, command_resume, "Bring a paused sandbox back", SANDBOX_NOTE},
    {"fork", "SANDBOX", FOR_FORK, command_fork,
     "Copy a --pausable sandbox as it is, and print each new id", SANDBOX_NOTE},
    {"diff", "ID", FOR_DIFF | FOR_JSON, command_diff,
     "Show the changes that a task made to its --workspace", audit_note},
    {"apply", "ID [PATH...]", FOR_APPLY, command_apply,
     "Make those changes in the project, all of them or none",
     "ID is as for 'mvbox diff'. Each PATH is a file or a folder, from the top of the workspace."},
    {"doctor", "", FOR_DOCTOR | FOR_JSON, command_doctor,
     "Check this host by running a VM, and say how to mend what is missing"},
    {"ps", "", FOR_TENANT_FILTER | FOR_JSON, command_ps,
     "List the running and the paused sandboxes"},
    {"kill", "[SANDBOX...]", FOR_TENANT_FILTER, command_kill, "End running or paused sandboxes",
     SANDBOX_NOTE "\nWith --tenant alone, all of that tenant's are "
                  "ended."},
    {"image", .summary = "Import, build, export and remove root images", image_note,
     .subcommands = image_commands},
    {"serve", .summary = "Offer sandboxes over HTTP, to the SDKs of E2B",
     .run_unparsed = command_serve},
    {"mcp", "", FOR_MCP | FOR_SANDBOX, .run_unparsed = command_mcp,
     .summary = "Offer a sandbox to an MCP client, on standard input and output",
     "The tools run Python and commands, and write, read and list files, in one sandbox that "
     "runs\n"
     "until the client leaves. --out lets the tool save_files copy what changed in /task to that\n"
     "folder. --timeout and --max-output hold for each cell and each command. --code, --json and\n"
     "--result cannot be used."},
    {"audit", .summary = "Read, check and prune the records of tasks", audit_note,
     .subcommands = audit_commands},
    {"policy", .summary = "Check a policy, or suggest one from records", audit_note,
     .subcommands = policy_commands},
    {"broker", "", 0, command_broker},
    {NULL},
};

static void list_commands(FILE *stream)
{
    fputs("Usage: mvbox COMMAND [ARGUMENT...]\n\n", stream);
    for (const struct command *command = commands; command->name; command++)
        if (command->summary)
            fprintf(stream, "  %-8s %s\n", command->name, command->summary);
    fputs("\n'mvbox COMMAND --help' says more; 'mvbox --version' gives the version.\n", stream);
}

static const char *last_word(const struct command *command)
{
    const char *space = strrchr(command->name, ' ');
    return space ? space + 1 : command->name;
}

static const struct command *find(const struct command *list, const char *word)
{
    for (; list->name; list++)
        if (strcmp(word, last_word(list)) == 0)
            return list;
    return NULL;
}

static int ask_for_subcommand(const struct command *command)
{
    struct error error;
    const struct command *each = command->subcommands;
    error_set(&error, ERROR_USAGE, 0, "after '%s', give %s", command->name, last_word(each));
    while ((++each)->name)
        error_set(&error, ERROR_USAGE, 0, "%s%s%s", error.message, each[1].name ? ", " : " or ",
                  last_word(each));
    log_line("%s; 'mvbox %s --help' says more", error.message, command->name);
    return EXIT_ERROR;
}

static int dispatch(const struct command *command, char **words, bool wants_help)
{
    static struct options options;
    struct error error;
    const struct command *next =
        command->subcommands && *words ? find(command->subcommands, *words) : NULL;
    if (next)
        return dispatch(next, words + 1, wants_help);
    if (command->run_unparsed)
        return command->run_unparsed(command, wants_help ? (char *[]){"--help", NULL} : words);

    wants_help |= *words && choice_index("--help|-h", *words) >= 0;
    if (command->subcommands && !wants_help)
        return ask_for_subcommand(command);
    bool valid = wants_help || options_parse(&options, command, words, &error);
    if (command->summary && (wants_help || options.help)) {
        command_show_help(command);
        return EXIT_SUCCESS;
    }
    return valid ? command->run(&options) : command_fail(&error);
}

/* Otherwise the first files that mvbox opens would be taken for the standard streams. */
static void fill_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            _exit(EXIT_ERROR);
}

int main(int count, char **words)
{
    fill_closed_streams();
    json_seed();
    if (count < 2) {
        list_commands(stderr);
        return EXIT_ERROR;
    }
    bool wants_help = count > 2 && strcmp(words[1], "help") == 0;
    words += wants_help ? 2 : 1;
    const struct command *command = find(commands, *words);
    int status = EXIT_SUCCESS;
    if (command) {
        status = dispatch(command, words + 1, wants_help);
    } else if (choice_index("help|--help|-h", *words) >= 0) {
        list_commands(stdout);
    } else if (strcmp(*words, "--version") == 0) {
        puts("mvbox " MVBOX_VERSION);
    } else {
        log_line("there is no command '%s': 'mvbox --help' lists them", *words);
        return EXIT_ERROR;
    }
    if (status == EXIT_ERROR || (fflush(stdout) == 0 && !ferror(stdout)))
        return status;
    log_line("cannot write to standard output: %s", strerror(errno));
    return EXIT_ERROR;
}
