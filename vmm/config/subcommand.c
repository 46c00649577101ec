#include "config/subcommand.h"

#include <stdio.h>
#include <string.h>

#include "base/units.h"

const char *flag_switch(void *field, const char *value)
{
    *(bool *)field = true;
    return value ? "no value" : NULL;
}

const char *flag_text(void *field, const char *value)
{
    *(const char **)field = value;
    return *value ? NULL : "a value that is not empty";
}

const char *flag_size(void *field, const char *value)
{
    return units_parse_size(value, field) ? NULL : "a size such as 512M or 2G";
}

const char *flag_count(void *field, const char *value)
{
    return units_parse_count(value, field) ? NULL : "a number";
}

static bool belongs(const struct family *family, const struct flag *flag,
                    const struct action *action)
{
    return flag->actions & BIT(action - family->actions);
}

#define TITLE(family, action) title((char[64]){0}, family, action)

static const char *title(char text[64], const struct family *family, const struct action *action)
{
    snprintf(text, 64, "mvbox %s%s%s", family->name ? family->name : "", family->name ? " " : "",
             action->name);
    return text;
}

/* Of one subcommand, or of all. */
static void show_help(const struct family *family, const struct action *only)
{
    for (size_t i = 0; i < family->action_count; i++) {
        const struct action *action = &family->actions[i];
        if (only && action != only)
            continue;
        printf("%s%s%s%s%s%s\n  %s\n", only ? "Usage: " : "", TITLE(family, action),
               *action->operands ? " " : "", action->operands, action->rest ? " " : "",
               action->rest ? action->rest : "", action->summary);
        for (const struct flag *flag = family->flags; flag < family->flags + family->flag_count;
             flag++)
            if (belongs(family, flag, action))
                printf("    %s %-*s %s\n", flag->name, 20 - (int)strlen(flag->name),
                       flag->value ? flag->value : "", flag->help);
        putchar('\n');
    }
    if (family->note && (!only || strstr(only->operands, family->noted)))
        puts(family->note);
}

static bool is_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static const struct flag *find_flag(const struct family *family, const struct action *action,
                                    const char *word)
{
    size_t size = strcspn(word, "=");
    for (const struct flag *flag = family->flags; flag < family->flags + family->flag_count; flag++)
        if (belongs(family, flag, action) && strlen(flag->name) == size &&
            strncmp(word, flag->name, size) == 0)
            return flag;
    return NULL;
}

/* Takes one flag, with its value, from *arguments. */
static bool take_flag(const struct flag *flag, char ***arguments, void *settings,
                      struct error *error)
{
    const char *value = strchr(*(*arguments)++, '=');
    if (flag->value && !value && !**arguments)
        return misused(error, "%s needs a value: %s", flag->name, flag->value);
    value = value ? value + 1 : flag->value ? *(*arguments)++ : NULL;
    const char *wanted = flag->parse((char *)settings + flag->field, value);
    return !wanted || misused(error, "%s is '%s': give %s", flag->name, value, wanted);
}

static size_t count_operands(const struct action *action)
{
    return !*action->operands ? 0 : strchr(action->operands, ' ') ? 2 : 1;
}

static bool parse_words(const struct family *family, const struct action *action, char **arguments,
                        void *settings, struct call *call, struct error *error)
{
    size_t given = 0, wanted = count_operands(action);
    bool literal = false; /* after "--" */
    while (*arguments) {
        const char *word = *arguments;
        const struct flag *flag = literal ? NULL : find_flag(family, action, word);
        bool is_option = !literal && word[0] == '-' && word[1];
        if (is_option && is_help(word)) {
            show_help(family, action);
            return call->helped = true;
        }
        if (flag) {
            if (!take_flag(flag, &arguments, settings, error))
                return false;
        } else if (action->rest && given == wanted) {
            literal |= strcmp(word, "--") == 0;
            buffer_append(&call->rest, arguments++, sizeof *arguments);
        } else if (is_option && action->rest) {
            break;
        } else if (is_option) {
            return misused(error, "there is no option '%.*s': '%s --help' lists them",
                           (int)strcspn(word, "="), word, TITLE(family, action));
        } else if (given < wanted) {
            call->operands[given++] = *arguments++;
        } else {
            return misused(error, "unexpected argument '%s': see '%s --help'", word,
                           TITLE(family, action));
        }
    }
    buffer_append(&call->rest, &(char *){NULL}, sizeof(char *));
    return given == wanted || *action->operands == '[' ||
           misused(error, "after '%s', give %s: see '%s --help'", action->name, action->operands,
                   TITLE(family, action));
}

bool subcommand_parse(const struct family *family, char **arguments, void *settings,
                      struct call *call, struct error *error)
{
    *call = (struct call){0};
    if (!family->name)
        return parse_words(family, family->actions, arguments, settings, call, error);
    if (*arguments && is_help(*arguments)) {
        show_help(family, NULL);
        return call->helped = true;
    }
    for (; *arguments && call->action < family->action_count; call->action++)
        if (strcmp(*arguments, family->actions[call->action].name) == 0)
            return parse_words(family, &family->actions[call->action], arguments + 1, settings,
                               call, error);

    error_set(error, ERROR_USAGE, 0, "after '%s', give %s", family->name, family->actions->name);
    for (size_t i = 1; i < family->action_count; i++)
        error_set(error, ERROR_USAGE, 0, "%s%s%s", error->message,
                  i + 1 < family->action_count ? ", " : " or ", family->actions[i].name);
    return misused(error, "%s; 'mvbox %s --help' says more", error->message, family->name);
}

bool subcommand_flush(struct error *error)
{
    return (fflush(stdout) == 0 && !ferror(stdout)) ||
           fail_errno_as(error, ERROR_OUTPUT, "cannot write to standard output");
}
