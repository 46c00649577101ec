/* mvbox audit: its subcommands and their options, in two tables. */
#include "cli/audit.h"

#include <string.h>

#include "audit/moment.h"
#include "audit/stored.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "sandbox/recording.h"

enum {
    LIST,
    SHOW,
    VERIFY,
    REPORT,
    FOLLOW,
    PRUNE,
    KEY
};

static const struct action {
    const char *name, *operand; /* an operand in brackets may be left out */
    bool (*run)(struct inquiry *inquiry, struct error *error);
    const char *summary;
} actions[] = {
    [LIST] = {"list", "", audit_list, "List the records, oldest first"},
    [SHOW] = {"show", "ID", audit_show, "Print a record as a timeline"},
    [VERIFY] = {"verify", "[ID]", audit_verify,
                "Check one record or all; exits 0 if intact, 1 if altered, 2 if cut short"},
    [REPORT] = {"report", "ID", audit_report, "Write a record as one page of HTML"},
    [FOLLOW] = {"follow", "", audit_follow, "Stream the events of all tasks as JSON lines"},
    [PRUNE] = {"prune", "", audit_prune, "Remove old records, and record that"},
    [KEY] = {"key", "[export|rotate]", audit_key, "Print the public keys, or change the key"},
};

/* Each returns NULL, or what should have been given. */
typedef const char *parser(void *field, const char *value);

static const char *parse_switch(void *field, const char *value)
{
    *(bool *)field = true;
    return value ? "no value" : NULL;
}

static const char *parse_text(void *field, const char *value)
{
    *(const char **)field = value;
    return *value ? NULL : "a value that is not empty";
}

static const char *parse_verdict(void *field, const char *value)
{
    static const char *const names[] = {"clean", "suspicious", "violation", "incomplete"};
    for (size_t i = 0; i < COUNT(names); i++)
        if (strcmp(value, names[i]) == 0)
            return parse_text(field, value);
    return "clean, suspicious, violation or incomplete";
}

static const char *parse_label(void *field, const char *value)
{
    struct record_settings settings = {.tags.labels = *(json_t **)field};
    struct error unused;
    return recording_add_label(&settings, value, &unused) ? NULL : "NAME=VALUE";
}

/* A bare number is refused: "prune --older-than 30" would take seconds for days. */
static const char *parse_moment(void *field, const char *value)
{
    uint64_t age_ms;
    if (!value[strspn(value, "0123456789.")] || !units_parse_time(value, &age_ms))
        return moment_parse(value, field)
                   ? NULL
                   : "an age such as 90m or 7d, or a time in UTC such as 2026-01-31T12:00";
    *(int64_t *)field = moment_now() - (int64_t)age_ms * 1000;
    return NULL;
}

static const char *parse_size(void *field, const char *value)
{
    return units_parse_size(value, field) ? NULL : "a size such as 512M or 2G";
}

#define AT(member) offsetof(struct inquiry, member)

static const struct option {
    const char *name, *value; /* a switch has no value */
    uint32_t actions;
    parser *parse;
    size_t field;
    const char *help;
} options[] = {
    {"--session", "ID", BIT(LIST), parse_text, AT(session), "Only those of this session"},
    {"--label", "NAME=VALUE", BIT(LIST), parse_label, AT(labels), "With this label; repeatable"},
    {"--tenant", "NAME", BIT(LIST), parse_text, AT(tenant), "Of this tenant"},
    {"--verdict", "VERDICT", BIT(LIST), parse_verdict, AT(verdict),
     "clean, suspicious, violation or incomplete"},
    {"--since", "TIME", BIT(LIST), parse_moment, AT(since),
     "Begun since: an age such as 2h, or 2026-01-31[T12:00] in UTC"},
    {"--until", "TIME", BIT(LIST), parse_moment, AT(until), "Begun before"},
    {"--json", NULL, BIT(LIST) | BIT(SHOW) | BIT(VERIFY), parse_switch, AT(json), "Print JSON"},
    {"--html", "FILE", BIT(REPORT), parse_text, AT(html),
     "Where to write it; - is standard output"},
    {"--key", "FILE", BIT(SHOW) | BIT(VERIFY) | BIT(REPORT), parse_text, AT(key),
     "Trust only these public keys, from 'mvbox audit key export'"},
    {"--cursor", "FILE", BIT(FOLLOW), parse_text, AT(cursor),
     "Go on from where this file says, and keep it up to date"},
    {"--once", NULL, BIT(FOLLOW), parse_switch, AT(once), "End when there is nothing new"},
    {"--older-than", "TIME", BIT(PRUNE), parse_moment, AT(older_than),
     "Those begun before: an age such as 30d, or a date"},
    {"--max-size", "SIZE", BIT(PRUNE), parse_size, AT(max_size),
     "The oldest, until the rest fit in this"},
    {"--dry-run", NULL, BIT(PRUNE), parse_switch, AT(dry_run), "Only say what would be removed"},
};

static bool belongs(const struct option *option, const struct action *action)
{
    return option->actions & BIT(action - actions);
}

/* Of one subcommand, or of all. */
static void show_help(const struct action *only)
{
    for (const struct action *action = actions; action < actions + COUNT(actions); action++) {
        if (only && action != only)
            continue;
        printf("%smvbox audit %s%s%s\n  %s\n", only ? "Usage: " : "", action->name,
               *action->operand ? " " : "", action->operand, action->summary);
        for (const struct option *option = options; option < options + COUNT(options); option++)
            if (belongs(option, action))
                printf("    %s %-*s%s\n", option->name, 20 - (int)strlen(option->name),
                       option->value ? option->value : "", option->help);
        putchar('\n');
    }
    if (!only || strstr(only->operand, "ID"))
        puts("ID is a task's id or its beginning, 'last', or the path of a record's folder.");
}

static bool is_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

/* Takes one option, with its value, from *arguments. */
static bool parse_option(struct inquiry *inquiry, const struct action *action, char ***arguments,
                         struct error *error)
{
    const char *word = *(*arguments)++;
    size_t size = strcspn(word, "=");
    const char *value = word[size] ? word + size + 1 : NULL;
    for (const struct option *option = options; option < options + COUNT(options); option++) {
        if (!belongs(option, action) || strlen(option->name) != size ||
            strncmp(word, option->name, size) != 0)
            continue;
        if (option->value && !value && !**arguments)
            return misused(error, "%s needs a value: %s", option->name, option->value);
        if (option->value && !value)
            value = *(*arguments)++;
        const char *wanted = option->parse((char *)inquiry + option->field, value);
        return !wanted || misused(error, "%s is '%s': give %s", option->name, value, wanted);
    }
    return misused(error, "there is no option '%.*s': 'mvbox audit %s --help' lists them",
                   (int)size, word, action->name);
}

static bool answer(struct inquiry *inquiry, const struct action *action, char **arguments,
                   struct error *error)
{
    const char *operand = NULL;
    while (*arguments) {
        if (is_help(*arguments)) {
            show_help(action);
            return true;
        }
        if (**arguments == '-') {
            if (!parse_option(inquiry, action, &arguments, error))
                return false;
        } else if (*action->operand && !operand) {
            operand = *arguments++;
        } else {
            return misused(error, "unexpected argument '%s': see 'mvbox audit %s --help'",
                           *arguments, action->name);
        }
    }
    if (!operand && strcmp(action->operand, "ID") == 0)
        return misused(error, "name a record: an id from 'mvbox audit list', or 'last'");

    bool is_key = action == &actions[KEY];
    if (!home_open(&inquiry->home, is_key || action == &actions[FOLLOW], error))
        return false;
    if (operand)
        inquiry->name =
            is_key ? must(strdup(operand)) : stored_resolve(&inquiry->home, operand, error);
    return (!operand || inquiry->name) && action->run(inquiry, error);
}

int command_audit(char **arguments)
{
    static struct inquiry inquiry = {
        .since = INT64_MIN, .until = INT64_MAX, .older_than = INT64_MIN, .max_size = UINT64_MAX};
    inquiry.labels = must(json_object());
    if (*arguments && is_help(*arguments)) {
        show_help(NULL);
        return EXIT_SUCCESS;
    }
    const struct action *action = actions;
    while (action < actions + COUNT(actions) &&
           (!*arguments || strcmp(*arguments, action->name) != 0))
        action++;

    struct error error;
    if (action == actions + COUNT(actions))
        error_set(&error, ERROR_USAGE, 0,
                  "after 'audit', give list, show, verify, report, follow, prune or key; 'mvbox "
                  "audit --help' says more");
    else if (answer(&inquiry, action, arguments + 1, &error) &&
             ((fflush(stdout) == 0 && !ferror(stdout)) ||
              fail_errno_as(&error, ERROR_OUTPUT, "cannot write to standard output")))
        return inquiry.status;
    say("%s", error.message);
    return EXIT_ERROR;
}
