#include "config/command.h"

#include <string.h>

#include "base/text.h"

#define HELP_COLUMN 29

static const struct option *find_letter(uint32_t groups, char letter)
{
    for (const struct option *option = option_table; option->name; option++)
        if (option->groups & groups && option->letter && option->letter == letter)
            return option;
    return NULL;
}

/* Takes --name, --name=VALUE, --name VALUE, -x, -xVALUE or -x VALUE from *words. */
static bool take_flag(const struct command *command, char ***words, struct buffer *flags,
                      struct error *error)
{
    const char *word = *(*words)++, *rest = word + strcspn(word, "=");
    autofree char *typed = text_copy(word, (size_t)(rest - word));
    uint32_t groups = command->groups | FOR_ALL;
    bool is_long = word[1] == '-';
    const struct option *option =
        is_long ? option_find(groups, typed + 2) : find_letter(groups, word[1]);
    if (!option || (!is_long && !option->value && word[2]))
        return misused(error, "there is no option '%s': 'mvbox %s --help' lists them", typed,
                       command->name);
    rest = is_long ? rest : word + 2;
    const char *value = *rest ? rest + (*rest == '=') : NULL;
    if (option->value && !value) {
        if (!**words || (command->program && strcmp(**words, "--") == 0))
            return misused(error, "%s needs a value: %s", typed, option->value);
        value = *(*words)++;
    }
    if (option->repetition == REPEAT_REFUSED && settings_find(flags, option->name))
        return misused(error, "%s is given twice: give it once", typed);
    settings_add(flags, (struct setting){option, value});
    return option->value || !value || misused(error, "%s takes no value", typed);
}

static void count_operands(const char *operands, size_t *least, size_t *most)
{
    *least = *most = 0;
    for (const char *at = operands; *at; at += strcspn(at, " "), at += strspn(at, " ")) {
        *least += *at != '[';
        ++*most;
    }
    *most = strstr(operands, "...") ? SIZE_MAX : *most;
}

static bool refuse_operand(const struct command *command, const char *word, struct error *error)
{
    return misused(error, "unexpected argument '%s': 'mvbox %s' takes %s only", word, command->name,
                   *command->operands ? command->operands : "options");
}

bool command_parse(const struct command *command, char **words, struct command_line *line,
                   struct error *error)
{
    *line = (struct command_line){0};
    struct buffer operands = {0};
    size_t given = 0, least, most;
    count_operands(command->operands, &least, &most);
    struct error later;
    bool valid = true, has_dashes = false;
    while (*words && !(has_dashes && command->program)) {
        if (!has_dashes && strcmp(*words, "--") == 0) {
            has_dashes = true;
            words++;
        } else if (!has_dashes && **words == '-' && ((*words)[1] || given == most)) {
            valid &= take_flag(command, &words, &line->flags, valid ? error : &later);
        } else if (given < most) {
            buffer_append(&operands, words++, sizeof *words);
            given++;
        } else if (command->program && valid) {
            break;
        } else {
            valid &= refuse_operand(command, *words++, valid ? error : &later);
        }
    }
    buffer_append(&operands, &(char *){NULL}, sizeof(char *));
    line->operands = (char **)buffer_data(&operands);
    line->program = *words ? words : NULL;
    if (valid && given < least)
        return misused(error, "after '%s', give %s: see 'mvbox %s --help'", command->name,
                       command->operands, command->name);
    if (valid)
        settings_warn_overridden(&line->flags);
    return valid;
}

static void show_option(const struct option *option)
{
    int width = printf("  --%s", option->name);
    if (option->letter)
        width += printf(", -%c", option->letter);
    if (option->value)
        width += printf(" %s", option->value);
    printf("%*s%s", MAX(HELP_COLUMN - width, 2), "", option->help);
    if (option->choices)
        printf(" [%s]", option->choices);
    if (option->repetition >= REPEAT_ADDS)
        printf("; repeatable");
    if (option->fallback)
        printf(" (default: %s)", option->fallback);
    putchar('\n');
}

/* Only the help of "mvbox run" lists the many options of a sandbox. The others refer to it. */
static void show_command(const struct command *command, const char *prefix, uint32_t more_groups)
{
    bool refers = (command->groups & (FOR_SANDBOX | FOR_RUN)) == FOR_SANDBOX;
    uint32_t groups = command->groups & ~(refers ? FOR_SANDBOX : 0);
    const char *parts[] = {groups ? "[OPTIONS]" : NULL, command->operands,
                           refers ? "[RUN-OPTIONS]" : NULL, command->program};
    printf("%smvbox %s", prefix, command->name);
    for (size_t i = 0; i < COUNT(parts); i++)
        if (parts[i] && *parts[i])
            printf(" %s", parts[i]);
    printf("\n%s.\n\n", command->summary);
    for (const struct option *option = option_table; option->name; option++)
        if (option->groups & (groups | more_groups))
            show_option(option);
    if (refers)
        puts("\nRUN-OPTIONS are those of 'mvbox run --help'.");
    if (groups | more_groups)
        putchar('\n');
}

void command_show_help(const struct command *command)
{
    if (!command->subcommands)
        show_command(command, "Usage: ", FOR_ALL);
    for (const struct command *each = command->subcommands; each && each->name; each++)
        show_command(each, "", 0);
    if (command->note)
        puts(command->note);
}

int command_fail(const struct error *error)
{
    log_line("%s", error->message);
    return EXIT_ERROR;
}
