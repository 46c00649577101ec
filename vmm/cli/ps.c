/* mvbox ps and mvbox kill. */
#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "base/text.h"
#include "cli/commands.h"
#include "sandbox/registry.h"
#include "sandbox/result.h"

static json_t *describe(const struct listing *listing)
{
    return json_pack("{s:s, s:i, s:I, s:I, s:o, s:I, s:I, s:o}", "id", listing->id, "pid",
                     listing->pid, "uid", (json_int_t)listing->uid, "started",
                     (json_int_t)listing->started, "image", json_text(listing->image), "cpus",
                     (json_int_t)listing->cpus, "memory_bytes", (json_int_t)listing->memory,
                     "command", json_text(listing->command));
}

static void print_row(const struct listing *listing)
{
    autobuffer struct buffer image = {0};
    autobuffer struct buffer command = {0};
    text_escape(&image, listing->image, strlen(listing->image));
    text_escape(&command, listing->command, strlen(listing->command));
    uint64_t age = (uint64_t)time(NULL) - (uint64_t)listing->started;
    printf("%-16s %8d %6" PRIu64 "s %4u %9s  %-10.*s %.*s\n", listing->id, listing->pid, age,
           listing->cpus, SIZE_TEXT(listing->memory), (int)image.size, buffer_data(&image),
           (int)command.size, buffer_data(&command));
}

int command_ps(char **arguments)
{
    bool json;
    int status;
    if (!parse_json_flag(arguments, "mvbox ps [--json]", &json, &status))
        return status;
    autofree struct listing *listings = NULL;
    size_t count;
    struct error error;
    if (!registry_list(&listings, &count, &error)) {
        say("%s", error.message);
        return EXIT_ERROR;
    }

    if (json) {
        json_t *list = json_array();
        for (size_t i = 0; i < count; i++)
            json_push(list, describe(&listings[i]));
        return json_write_line(STDOUT_FILENO, list) ? EXIT_SUCCESS : EXIT_ERROR;
    }
    printf("%-16s %8s %7s %4s %9s  %-10s %s\n", "ID", "PID", "AGE", "CPUS", "MEMORY", "IMAGE",
           "COMMAND");
    for (size_t i = 0; i < count; i++)
        print_row(&listings[i]);
    return EXIT_SUCCESS;
}

int command_kill(char **arguments)
{
    static const char usage[] = "mvbox kill ID...";
    bool unused;
    int status = EXIT_ERROR;
    if (!*arguments || **arguments == '-') {
        if (parse_json_flag(arguments, usage, &unused, &status))
            say("name a sandbox, as 'mvbox ps' lists it; usage: %s", usage);
        return status;
    }
    for (status = EXIT_SUCCESS; *arguments; arguments++) {
        struct error error;
        if (!registry_kill(*arguments, &error)) {
            say("%s", error.message);
            status = EXIT_ERROR;
        }
    }
    return status;
}
