#include "cli/options.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "cli/envfile.h"

#define MAX_TIME_MS (UINT64_C(30) * 24 * 3600 * 1000)
#define MAX_PIDS 32768

#define misused(error, ...) fail_as(error, ERROR_USAGE, __VA_ARGS__)

struct option;
typedef bool parser(struct options *options, const struct option *option, const char *value,
                    struct error *error);

struct option {
    const char *name;
    const char *value; /* what the help calls it; NULL for a switch */
    const char *help;
    parser *parse;
    size_t field;
    const char *fallback; /* the default, as it would be typed */
    uint64_t least, most;
};

static void *field(struct options *options, const struct option *option)
{
    return (char *)options + option->field;
}

static bool parse_switch(struct options *options, const struct option *option, const char *value,
                         struct error *error)
{
    *(bool *)field(options, option) = true;
    return !value || misused(error, "--%s takes no value", option->name);
}

static bool parse_text(struct options *options, const struct option *option, const char *value,
                       struct error *error)
{
    *(const char **)field(options, option) = value;
    return *value ||
           misused(error, "--%s needs a %s, and it is empty", option->name, option->value);
}

static bool within(const struct option *option, uint64_t value)
{
    return value >= option->least && value <= option->most;
}

static bool parse_count(struct options *options, const struct option *option, const char *value,
                        struct error *error)
{
    uint64_t *count = field(options, option);
    return (units_parse_count(value, count) && within(option, *count)) ||
           misused(error, "--%s is '%s': give a number from %" PRIu64 " to %" PRIu64, option->name,
                   value, option->least, option->most);
}

static bool parse_size(struct options *options, const struct option *option, const char *value,
                       struct error *error)
{
    uint64_t *size = field(options, option);
    if (option->most == UNLIMITED && strcmp(value, "unlimited") == 0) {
        *size = UNLIMITED;
        return true;
    }
    if (!units_parse_size(value, size))
        return misused(error, "--%s is '%s': give a size such as 512M or 2G", option->name, value);
    return within(option, *size) ||
           misused(error, "--%s is '%s', which is %s: give a size from %s to %s", option->name,
                   value, SIZE_TEXT(*size), SIZE_TEXT(option->least), SIZE_TEXT(option->most));
}

static bool parse_time(struct options *options, const struct option *option, const char *value,
                       struct error *error)
{
    uint64_t *time = field(options, option);
    return (units_parse_time(value, time) && *time > 0 && *time <= MAX_TIME_MS) ||
           misused(error, "--%s is '%s': give a time such as 90, 1.5s or 2m, from 1ms to 720h",
                   option->name, value);
}

static bool parse_accel(struct options *options, const struct option *option, const char *value,
                        struct error *error)
{
    static const char *const names[] = {
        [ACCEL_KVM] = "kvm", [ACCEL_EMULATED] = "emulated", [ACCEL_AUTO] = "auto"};
    (void)option;
    for (size_t i = 0; i < COUNT(names); i++) {
        if (strcmp(value, names[i]) == 0) {
            options->plan.settings.accel = (enum accel)i;
            return true;
        }
    }
    return misused(error, "--accel or MVBOX_ACCEL is '%s': give kvm, emulated or auto", value);
}

static void add_source(struct options *options, const char *path, const char *name)
{
    buffer_append(&options->sources, &(struct pack_source){path, name}, sizeof(struct pack_source));
}

/* A path that ends in "." or ".." has no name of its own, so, as with cp, its contents are
 * copied. */
static bool parse_input(struct options *options, const struct option *option, const char *value,
                        struct error *error)
{
    size_t end = strlen(value);
    if (end == 0)
        return misused(error, "--%s needs a path, and it is empty", option->name);
    while (end > 0 && value[end - 1] == '/')
        end--;
    const char *slash = memrchr(value, '/', end), *name = slash ? slash + 1 : value;
    size_t size = (size_t)(value + end - name);
    add_source(options, value, tree_path_is_valid(name, size) ? must(strndup(name, size)) : "");
    return true;
}

static bool parse_named_input(struct options *options, const struct option *option,
                              const char *value, struct error *error)
{
    const char *equals = strchr(value, '=');
    if (!equals || !equals[1] || !tree_path_is_valid(value, (size_t)(equals - value)))
        return misused(error,
                       "--%s is '%s': give NAME=PATH, where NAME is a path within /task, such as "
                       "data/orders.csv",
                       option->name, value);
    add_source(options, equals + 1, must(strndup(value, (size_t)(equals - value))));
    return true;
}

static bool parse_variable(struct options *options, const struct option *option, const char *value,
                           struct error *error)
{
    /* What follows the name may be a secret, so it is not quoted. */
    size_t size = strcspn(value, "=");
    if (size == 0 || !value[size])
        return misused(error, "--%s needs NAME=VALUE; no variable is inherited", option->name);
    buffer_append(&options->variables, &value, sizeof value);
    return true;
}

static bool parse_variable_file(struct options *options, const struct option *option,
                                const char *value, struct error *error)
{
    (void)option;
    return envfile_read(value, &options->variables, error);
}

static bool parse_label(struct options *options, const struct option *option, const char *value,
                        struct error *error)
{
    return recording_add_label(field(options, option), value, error);
}

static bool parse_keep(struct options *options, const struct option *option, const char *value,
                       struct error *error)
{
    return recording_set_keep(field(options, option), value, error);
}

#define PLAN(member) offsetof(struct options, plan.member)
#define SETTING(member) PLAN(settings.member)
#define OWN(member) offsetof(struct options, member)

static const struct option table[] = {
    {"code", "FILE", "Run Python as a notebook cell; - reads standard input", parse_text,
     OWN(code_file)},
    {"image", "NAME|PATH", "The root image: base, python, or a path", parse_text, SETTING(image),
     "python"},
    {"in", "PATH", "Copy a file or folder into /task; repeatable", parse_input},
    {"in-as", "NAME=PATH", "The same, under another name", parse_named_input},
    {"out", "DIR", "Receive the files made or changed in /task, and figures", parse_text,
     PLAN(out)},
    {"overwrite", NULL, "Allow an --out folder that is not empty", parse_switch, PLAN(overwrite)},
    {"html", NULL, "Include HTML results, which can make a browser call out", parse_switch,
     PLAN(program.html)},
    {"env", "NAME=VALUE", "Add a variable to the fixed environment; repeatable", parse_variable},
    {"env-file", "FILE", "Add the variables of a .env file", parse_variable_file},
    {"cpus", "N", "Virtual processors", parse_count, SETTING(cpus), "1", 1, MONITOR_MAX_CPUS},
    {"memory", "SIZE", "Memory, such as 512M or 2G", parse_size, SETTING(memory), "1G",
     MONITOR_MIN_MEMORY, MONITOR_MAX_MEMORY},
    {"disk", "SIZE", "Writable space, a part of memory (default: half of it)", parse_size,
     SETTING(disk), NULL, 64 * KIB, MONITOR_MAX_MEMORY},
    {"pids", "N", "Processes and threads", parse_count, SETTING(pids), "256", 1, MAX_PIDS},
    {"timeout", "TIME", "From the program's start, such as 90, 1.5s or 2m", parse_time,
     PLAN(timeout_ms), "60s"},
    {"start-timeout", "TIME", "For starting the VM, and for a copy that stalls", parse_time,
     SETTING(start_timeout_ms), "60s"},
    {"max-output", "SIZE", "Standard output plus error, or 'unlimited'", parse_size,
     PLAN(max_output), "64M", 0, UNLIMITED},
    {"accel", "KIND", "kvm, emulated or auto; also MVBOX_ACCEL", parse_accel, 0, "kvm"},
    {"cold", NULL, "Boot afresh, and not from a snapshot", parse_switch, SETTING(cold)},
    {"private", NULL, "Boot afresh, and share no host page with another VM", parse_switch,
     SETTING(private)},
    {"strict", NULL, "Refuse to run if any layer of protection is missing", parse_switch,
     SETTING(strict)},
    {"kernel", "FILE", "Another guest kernel, as an uncompressed vmlinux", parse_text,
     SETTING(kernel)},
    {"debug", NULL, "Boot afresh, and show the guest kernel's log", parse_switch, SETTING(debug)},
    {"session", "ID", "Tie the record to a session of the caller's", parse_text,
     PLAN(record.tags.session)},
    {"label", "NAME=VALUE", "Label the record; repeatable", parse_label, PLAN(record)},
    {"keep-inputs", "WHEN", "Copy the inputs into the record: never, on-finding or always",
     parse_keep, PLAN(record), "never"},
    {"alert", "PROGRAM", "Run at each violation, with the finding on its standard input",
     parse_text, PLAN(record.alert)},
    {"json", NULL, "Print the result object in place of the streams", parse_switch, OWN(json)},
    {"result", "FILE", "Write the result object to a file, beside the streams", parse_text,
     OWN(result_file)},
    {"help", NULL, "Show this", parse_switch, OWN(help)},
};

void options_show_help(void)
{
    puts("Usage: mvbox run [OPTIONS] -- COMMAND [ARG...]\n"
         "       mvbox run [OPTIONS] --code FILE\n\n"
         "Runs a program, or a Python cell, in a microVM that is destroyed afterwards.\n");
    for (const struct option *option = table; option < table + COUNT(table); option++) {
        int width = printf("  --%s %s", option->name, option->value ? option->value : "");
        printf("%*s%s", 24 - width, "", option->help);
        if (option->fallback)
            printf(" (default: %s)", option->fallback);
        putchar('\n');
    }
    puts("\nThe exit status is the program's, or: 121 guest fault, 122 output limit, 124 timeout,\n"
         "125 error, 128+N signal N, 130 or 143 cancelled, 137 out of memory.");
}

/* Takes one option, with its value, from *arguments. */
static bool parse_option(struct options *options, char ***arguments, struct error *error)
{
    const char *word = *(*arguments)++;
    word = strcmp(word, "-h") == 0 ? "--help" : word;
    size_t size = strcspn(word, "=");
    const char *value = word[size] ? word + size + 1 : NULL;

    for (const struct option *option = table; option < table + COUNT(table); option++) {
        if (size != strlen(option->name) + 2 || strncmp(word, "--", 2) != 0 ||
            strncmp(word + 2, option->name, size - 2) != 0)
            continue;
        if (option->value && !value && (!**arguments || strcmp(**arguments, "--") == 0))
            return misused(error, "--%s needs a value: %s", option->name, option->value);
        if (option->value && !value)
            value = *(*arguments)++;
        return option->parse(options, option, value, error);
    }
    return misused(error, "there is no option '%.*s': 'mvbox run --help' lists them", (int)size,
                   word);
}

static bool complete(struct options *options, struct error *error)
{
    struct task_plan *plan = &options->plan;
    struct settings *settings = &plan->settings;
    buffer_append(&options->variables, &(char *){NULL}, sizeof(char *));
    plan->program.variables = (char **)buffer_data(&options->variables);
    plan->inputs = (struct inputs){(const struct pack_source *)buffer_data(&options->sources),
                                   options->sources.size / sizeof(struct pack_source)};
    plan->wants_result = options->json || options->result_file;
    if (!settings->disk)
        settings->disk = default_disk(settings->memory);
    if (settings->disk > settings->memory)
        return misused(error, "--disk is %s, but it is a part of --memory, which is %s: raise that",
                       SIZE_TEXT(settings->disk), SIZE_TEXT(settings->memory));
    return true;
}

bool options_parse(struct options *options, char **arguments, struct error *error)
{
    *options = (struct options){0};
    for (const struct option *option = table; option < table + COUNT(table); option++)
        if (option->fallback)
            option->parse(options, option, option->fallback, error);
    const char *accel = getenv("MVBOX_ACCEL");
    bool valid = !accel || !*accel || parse_accel(options, NULL, accel, error);

    struct error later;
    while (*arguments && strcmp(*arguments, "--") != 0) {
        if (**arguments == '-')
            valid &= parse_option(options, &arguments, valid ? error : &later);
        else if (valid)
            break;
        else
            arguments++; /* perhaps the value of an option that is not known */
    }
    arguments += *arguments && strcmp(*arguments, "--") == 0;
    options->plan.program.command = *arguments ? arguments : NULL;
    return valid && complete(options, error);
}
