#include "proto/tree/git_config.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/buffer.h"

#define MAX_NAME 32 /* of a section or a key; a longer one is cut, and is in no row */
#define KEY_HIDDEN 1

enum condition {
    ANY_VALUE,
    NOT_BOOLEAN,
    SHELL_COMMAND, /* begins with "!" */
    FOREIGN_WORKTREE,
};

/* Each is a section and a name, whatever the subsection. See git-config(1). */
static const struct key {
    const char *pattern;
    enum condition condition;
} keys[] = {
    [KEY_HIDDEN] = {"a key that cannot be read"},

    /* These bring in other settings, or other hooks. */
    {"include.path"},
    {"includeif.path"},
    {"core.hookspath"},
    {"init.templatedir"},
    /* A checkout writes wherever this leads. */
    {"core.worktree", FOREIGN_WORKTREE},
    /* This permits ext:: addresses, which are commands. */
    {"protocol.allow"},
    /* This can add "exec" lines to a rebase. */
    {"rebase.instructionformat"},

    /* The values of the rest are programs. */
    {"alias.*"},
    {"browser.cmd"},
    {"browser.path"},
    {"core.alternaterefscommand"},
    {"core.askpass"},
    {"core.editor"},
    {"core.fsmonitor", NOT_BOOLEAN},
    {"core.gitproxy"},
    {"core.pager"},
    {"core.sshcommand"},
    {"credential.helper"},
    {"diff.command"},
    {"diff.external"},
    {"diff.textconv"},
    {"difftool.cmd"},
    {"difftool.path"},
    {"filter.clean"},
    {"filter.process"},
    {"filter.smudge"},
    {"gc.recentobjectshook"},
    {"gpg.defaultkeycommand"},
    {"gpg.program"},
    {"guitool.cmd"},
    {"hook.command"},
    {"imap.tunnel"},
    {"instaweb.*"},
    {"interactive.difffilter"},
    {"lfs.clean"},
    {"lfs.path"},
    {"lfs.smudge"},
    {"man.cmd"},
    {"man.path"},
    {"merge.driver"},
    {"mergetool.cmd"},
    {"mergetool.path"},
    {"pager.*", NOT_BOOLEAN},
    {"remote.receivepack"},
    {"remote.uploadpack"},
    {"remote.vcs"},
    {"sendemail.*cmd"},
    {"sendemail.smtpserver"},
    {"sequence.editor"},
    {"submodule.update", SHELL_COMMAND},
    {"tar.command"},
    {"trailer.cmd"},
    {"trailer.command"},
    {"uploadpack.packobjectshook"},
};

const char *git_config_key_name(uint32_t key)
{
    return key < COUNT(keys) ? keys[key].pattern : NULL;
}

/* The parser must agree with git's on where each section and each value ends. */
struct parser {
    const char *next, *end;
    char current;
    char section[MAX_NAME + 1], name[MAX_NAME + 1];
    struct buffer value;
    bool has_hidden_key;
};

/* The end of the text reads as the end of a line, and so does CR LF. */
static char advance(struct parser *parser)
{
    if (parser->end - parser->next >= 2 && memcmp(parser->next, "\r\n", 2) == 0)
        parser->next++;
    parser->current = (char)(parser->next < parser->end ? *parser->next++ : '\n');
    return parser->current;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r';
}

static void skip_line(struct parser *parser)
{
    while (parser->current != '\n')
        advance(parser);
}

static bool in_name(char c)
{
    return isalnum((uint8_t)c) || c == '-';
}

static void read_name(struct parser *parser, char name[MAX_NAME + 1])
{
    size_t size = 0;
    for (; in_name(parser->current); advance(parser))
        if (size < MAX_NAME)
            name[size++] = (char)tolower((uint8_t)parser->current);
    name[size] = '\0';
}

/* Reads [section], [section.subsection] or [section "subsection"]. */
static bool read_header(struct parser *parser)
{
    advance(parser);
    read_name(parser, parser->section);
    while (in_name(parser->current) || parser->current == '.')
        advance(parser);
    if (!is_blank(parser->current))
        return parser->current == ']';
    while (is_blank(parser->current))
        advance(parser);
    if (parser->current != '"')
        return false;
    while (advance(parser) != '"') {
        if (parser->current == '\\')
            advance(parser);
        if (parser->current == '\n')
            return false;
        /* Git ends a key's full name at a NUL, so the subsection would supply the name. */
        parser->has_hidden_key |= parser->current == '\0';
    }
    return advance(parser) == ']';
}

/* Escapes such as \n keep their backslash, which no harmless value has. */
static bool read_value(struct parser *parser)
{
    struct buffer *value = &parser->value;
    size_t trimmed_size = 0;
    bool quoted = false;
    for (char c; (c = advance(parser)) != '\n';) {
        if (!quoted && (c == '#' || c == ';')) {
            skip_line(parser);
            break;
        }
        bool is_padding = !quoted && is_blank(c);
        if (c == '"')
            quoted = !quoted;
        else if (c == '\\' && advance(parser) != '\n')
            buffer_append(value, (char[]){c, parser->current}, 2);
        else if (c != '\\' && (!is_padding || value->size > 0))
            buffer_append(value, &c, 1);
        trimmed_size = is_padding ? trimmed_size : value->size;
    }
    value->size = trimmed_size;
    return !quoted;
}

static bool read_setting(struct parser *parser)
{
    parser->value.size = 0;
    read_name(parser, parser->name);
    while (parser->current == ' ' || parser->current == '\t')
        advance(parser);
    bool valid = parser->current == '\n' || (parser->current == '=' && read_value(parser));
    buffer_append(&parser->value, "", 1);
    return valid;
}

static bool is_met(enum condition condition, const char *value, const struct git_config *config)
{
    switch (condition) {
    case NOT_BOOLEAN:
        return strcmp(value, "true") != 0 && strcmp(value, "false") != 0;
    case SHELL_COMMAND:
        return *value == '!';
    case FOREIGN_WORKTREE:
        return !config->allows_worktree(config->owner, value);
    default:
        return true;
    }
}

static uint32_t find_key(const struct parser *parser, const struct git_config *config)
{
    char name[2 * MAX_NAME + 2];
    snprintf(name, sizeof name, "%s.%s", parser->section, parser->name);
    for (uint32_t key = KEY_HIDDEN + 1; key < COUNT(keys); key++)
        if (*keys[key].pattern == *name && fnmatch(keys[key].pattern, name, 0) == 0 &&
            is_met(keys[key].condition, buffer_data(&parser->value), config))
            return key;
    return GIT_KEY_NONE;
}

uint32_t git_config_find_program(const struct git_config *config)
{
    struct parser parser = {config->text, config->text + config->size};
    if (config->size >= 3 && memcmp(config->text, "\xef\xbb\xbf", 3) == 0)
        parser.next += 3;

    uint32_t key = GIT_KEY_NONE;
    bool git_reads_on = true;
    while (!key && parser.next < parser.end) {
        char c = advance(&parser);
        bool valid = true;
        if (c == '#' || c == ';') {
            skip_line(&parser);
        } else if (c == '[') {
            valid = read_header(&parser);
            key = valid && parser.has_hidden_key ? KEY_HIDDEN : GIT_KEY_NONE;
        } else if (isalpha((uint8_t)c)) {
            valid = read_setting(&parser);
            key = find_key(&parser, config);
        } else {
            valid = c == '\n' || is_blank(c);
        }
        /* Git gives up at a bad line, but other programs that read its files may not. The last
         * line of a truncated text may be bad only because it was cut. */
        if (!valid) {
            git_reads_on &= parser.next == parser.end;
            parser.has_hidden_key = false;
            skip_line(&parser);
        }
    }
    buffer_free(&parser.value);
    return !key && config->truncated && git_reads_on ? KEY_HIDDEN : key;
}
