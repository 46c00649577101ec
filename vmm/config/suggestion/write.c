/* Writes a suggestion as a policy. What records show to have been used is granted where it was
 * used. Of the options whose use they cannot show, the widest recorded value is kept. */
#include <inttypes.h>
#include <string.h>
#include <unistr.h>

#include "config/describe.h"
#include "config/parsers.h"
#include "config/policy.h"
#include "config/suggestion/suggestion.h"
#include "proto/hosts/rule.h"

#define MAX_PATHS                                                                                  \
    20 /* for one method; with more, they are taken to be data, and any is allowed                 \
        */
#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

struct writer {
    const struct suggestion *suggestion;
    FILE *out;
    const char *list; /* the key of the list that is being written */
};

#define EACH_POLICY(each, writer)                                                                  \
    for (size_t place = 0; ((each) = json_array_get((writer)->suggestion->policies, place));       \
         place++)

/* A quoted string is written in ASCII, and so has nothing that could end a line. */
static void write_text(struct writer *writer, const char *text)
{
    bool is_plain = *text && strchr(ALPHANUMERIC "/", *text) && strcasecmp(text, "null") != 0 &&
                    !text[strspn(text, ALPHANUMERIC "/._-@=:")] && text[strlen(text) - 1] != ':';
    if (is_plain) {
        fputs(text, writer->out);
        return;
    }
    fputc('"', writer->out);
    ucs4_t letter;
    for (const uint8_t *at = (const uint8_t *)text; (at = u8_next(&letter, at));) {
        if (letter == '"' || letter == '\\' || letter == '\n')
            fprintf(writer->out, "\\%c", letter == '\n' ? 'n' : (int)letter);
        else if (letter >= ' ' && letter <= '~')
            fputc((int)letter, writer->out);
        else
            fprintf(writer->out, letter > UINT16_MAX ? "\\U%08X" : "\\u%04X", letter);
    }
    fputc('"', writer->out);
}

static void write_pair(struct writer *writer, const char *key, const char *value)
{
    fprintf(writer->out, "%s: ", key);
    write_text(writer, value);
    fputc('\n', writer->out);
}

/* Begins an entry of a list, and before that the list if this is its first. */
static void begin_entry(struct writer *writer, const char *list, const char *start)
{
    if (strcmp(writer->list, list) != 0)
        fprintf(writer->out, "%s:\n", list);
    writer->list = list;
    fprintf(writer->out, "  - %s", start);
}

static void write_entry(struct writer *writer, const char *list, const char *value)
{
    begin_entry(writer, list, "");
    write_text(writer, value);
    fputc('\n', writer->out);
}

/* Writes a field of an entry, unless there are no `values`, which are an array. */
static void write_field(struct writer *writer, const char *key, const json_t *values)
{
    if (json_array_size(values) > 0)
        fprintf(writer->out, "    %s:\n", key);
    for (size_t i = 0; i < json_array_size(values); i++) {
        fputs("      - ", writer->out);
        write_text(writer, json_string_value(json_array_get(values, i)) ?: "");
        fputc('\n', writer->out);
    }
}

static bool covers(const char *rule_text, const char *target_text)
{
    struct rule rule, target;
    struct error unused;
    return rule_parse(rule_text, &rule, &unused) && rule_parse(target_text, &target, &unused) &&
           rule_covers(&rule, &target);
}

/* `hosts` is one of the suggestion's sets of them. */
static bool is_granted(const struct writer *writer, const json_t *hosts, const char *target)
{
    const json_t *doubts = writer->suggestion->doubts;
    return json_object_get(hosts, target) && !json_object_get(doubts, target) &&
           !json_object_get(doubts, field_text(hosts, target));
}

static bool grants_any(const struct writer *writer, json_t *hosts, const char *host)
{
    const char *target;
    json_t *unused;
    json_object_foreach (hosts, target, unused)
        if (is_granted(writer, hosts, target) && (!host || field_is(hosts, target, host)))
            return true;
    return false;
}

static void write_host(struct writer *writer, const char *target, const json_t *methods,
                       const json_t *paths)
{
    begin_entry(writer, "allow", "host: ");
    write_text(writer, target);
    fputc('\n', writer->out);
    write_field(writer, "methods", methods);
    write_field(writer, "paths", paths);
}

/* The set as an array; NULL if a policy cannot name these paths, or should not. */
static json_t *list_paths(json_t *set)
{
    json_auto_t *paths = must(json_array());
    const char *path;
    json_t *unused;
    json_object_foreach (set, path, unused) {
        if (!policy_is_path_prefix(path) || json_array_size(paths) == MAX_PATHS)
            return NULL;
        json_push(paths, json_string(path));
    }
    return json_incref(paths);
}

/* Repeats the methods and paths to which the recorded policies limited a host. Returns whether they
 * had any. */
static bool repeat_limits(struct writer *writer, const char *target)
{
    json_auto_t *written = must(json_object());
    json_t *policy, *rule;
    size_t index;
    EACH_POLICY(policy, writer)
    {
        json_array_foreach (json_object_get(policy, "allow"), index, rule) {
            autofree char *key = must(json_dumps(rule, JSON_ENCODE_ANY));
            if (!json_is_false(json_object_get(rule, "grants")) || json_object_get(written, key) ||
                !covers(field_text(rule, "rule"), target))
                continue;
            json_put(written, key, json_null());
            write_host(writer, target, json_object_get(rule, "methods"),
                       json_object_get(rule, "paths"));
        }
    }
    return json_object_size(written) > 0;
}

/* Only the requests that use a secret are recorded, so only such a host gets limits of its own. */
static void write_allowed(struct writer *writer, const char *target)
{
    json_t *methods = json_object_get(writer->suggestion->requests, target), *set;
    const char *method;
    bool has_all_paths = methods;
    json_object_foreach (methods, method, set) {
        json_auto_t *paths = list_paths(set);
        has_all_paths &= paths != NULL;
    }
    if (!has_all_paths && repeat_limits(writer, target))
        return;
    if (!methods)
        write_entry(writer, "allow", target);
    json_object_foreach (methods, method, set) {
        json_auto_t *paths = list_paths(set), *one = must(json_pack("[s]", method));
        write_host(writer, target, one, paths);
    }
}

/* Adds to `all`, an array, the headers to which the recorded policies limited a secret. */
static void add_headers(const struct writer *writer, const char *name, const char *target,
                        json_t *all)
{
    json_t *policy, *headers;
    const char *given;
    EACH_POLICY(policy, writer)
    json_object_foreach (json_object_get(policy, "secret_headers"), given, headers)
        if (strncmp(given, name, strlen(name)) == 0 && given[strlen(name)] == '@' &&
            covers(given + strlen(name) + 1, target) && !json_equal(all, headers))
            json_array_extend(all, headers);
}

static void write_secrets(struct writer *writer)
{
    const struct suggestion *suggestion = writer->suggestion;
    json_auto_t *files = must(json_object());
    const char *secret;
    json_t *target, *policy, *file;
    json_object_foreach (suggestion->secrets, secret, target) {
        autofree char *name = must(strndup(secret, strcspn(secret, "@")));
        json_auto_t *headers = must(json_array());
        if (!is_granted(writer, suggestion->hosts, json_string_value(target)))
            continue;
        add_headers(writer, name, json_string_value(target), headers);
        begin_entry(writer, "secret", "");
        write_pair(writer, "name", name);
        write_pair(writer, "    host", json_string_value(target));
        write_field(writer, "headers", headers);
        EACH_POLICY(policy, writer)
        if ((file = json_object_get(json_object_get(policy, "secret_file"), name)))
            json_object_set(files, name, file);
    }
    json_object_foreach (files, secret, file) {
        json_auto_t *pair = must(json_sprintf("%s=%s", secret, field_text(files, secret)));
        write_entry(writer, "secret-file", json_string_value(pair));
    }
}

/* Returns a set of the values that the records have for an option: texts, or arrays of them. */
static json_t *gather_values(const struct writer *writer, const char *name)
{
    json_t *set = must(json_object()), *policy, *item;
    char key[RECORDED_KEY_SIZE];
    size_t index;
    config_recorded_key(option_find(FOR_POLICY, name), key);
    EACH_POLICY(policy, writer)
    {
        if (*field_text(policy, key))
            json_put(set, field_text(policy, key), json_null());
        json_array_foreach (json_object_get(policy, key), index, item)
            if (json_is_string(item))
                json_put(set, json_string_value(item), json_null());
    }
    return set;
}

/* Writes an option with the values of a set. Where it takes one, the others become comments. */
static void write_values(struct writer *writer, const char *name, json_t *set)
{
    const struct option *option = option_find(FOR_POLICY, name);
    const char *value, *comment = "";
    json_t *unused;
    json_object_foreach (set, value, unused) {
        if (option->repetition >= REPEAT_ADDS) {
            write_entry(writer, name, value);
        } else if (!option->is_grant || !option->fallback || strcmp(value, option->fallback) != 0) {
            fputs(comment, writer->out);
            write_pair(writer, name, value);
            comment = "# or ";
        }
    }
}

static void repeat_values(struct writer *writer, const char *name)
{
    json_auto_t *set = gather_values(writer, name);
    write_values(writer, name, set);
}

static void write_pins(struct writer *writer)
{
    json_auto_t *pins = gather_values(writer, "resolve"), *proxies = gather_values(writer, "proxy");
    const char *pin;
    json_t *unused;
    json_object_foreach (pins, pin, unused) {
        struct host name, address;
        struct error error;
        /* The name may be the proxy's own. */
        if (rule_parse_pin(pin, &name, &address, &error) &&
            (json_object_size(proxies) > 0 ||
             grants_any(writer, writer->suggestion->hosts, name.name) ||
             grants_any(writer, writer->suggestion->setup_hosts, name.name)))
            write_entry(writer, "resolve", pin);
    }
}

static void write_network(struct writer *writer)
{
    const struct suggestion *suggestion = writer->suggestion;
    const char *target;
    json_t *unused;
    repeat_values(writer, "setup");
    json_object_foreach (suggestion->setup_hosts, target, unused)
        if (is_granted(writer, suggestion->setup_hosts, target))
            write_entry(writer, "setup-allow", target);
    json_object_foreach (suggestion->hosts, target, unused)
        if (is_granted(writer, suggestion->hosts, target))
            write_allowed(writer, target);
    write_secrets(writer);
    if (!grants_any(writer, suggestion->hosts, NULL) &&
        !grants_any(writer, suggestion->setup_hosts, NULL))
        return;
    write_pins(writer);
    repeat_values(writer, "ca-file");
    repeat_values(writer, "proxy");
}

static void write_tools(struct writer *writer)
{
    json_auto_t *pairs = must(json_object());
    json_t *policy, *program;
    const char *name;
    EACH_POLICY(policy, writer)
    {
        json_object_foreach (json_object_get(policy, "tool"), name, program) {
            json_auto_t *pair = must(json_sprintf("%s=%s", name, json_string_value(program) ?: ""));
            if (json_object_get(writer->suggestion->tools, name))
                json_put(pairs, json_string_value(pair), json_null());
        }
    }
    write_values(writer, "tool", pairs);
}

static void write_intent(struct writer *writer)
{
    json_auto_t *expected = gather_values(writer, "expect"),
                *actions = gather_values(writer, "on-violation");
    write_pair(writer, "intent",
               grants_any(writer, writer->suggestion->hosts, NULL) ? "fetch" : "analyze");
    if (json_object_get(actions, "stop"))
        write_pair(writer, "on-violation", "stop");
    static const char *const shown_by_events[] = {"network", "packages", "programs"};
    for (size_t i = 0; i < COUNT(shown_by_events); i++)
        json_object_del(expected, shown_by_events[i]);
    json_object_update(expected, writer->suggestion->behaviours);
    write_values(writer, "expect", expected);
}

static void format_limit(const struct option *option, uint64_t number, char *text, size_t size)
{
    const char *unit = "";
    if (option->parse == parse_time) {
        unit = number % 1000 ? "ms" : "s";
        number /= number % 1000 ? 1 : 1000;
    }
    for (const char *const *next = (const char *[]){"K", "M", "G", NULL};
         option->parse == parse_size && *next && number > 0 && number % KIB == 0; number /= KIB)
        unit = *next++;
    snprintf(text, size, "%" PRIu64 "%s", number, unit);
}

/* A limit that the policy left out could be raised by any flag, so the main ones are always there.
 */
static void write_limit(struct writer *writer, const struct option *option, const char *key)
{
    uint64_t most = 0, usual = 0;
    json_t *policy;
    bool is_recorded = false;
    EACH_POLICY(policy, writer)
    {
        const json_t *value = json_object_get(policy, key);
        is_recorded |= value != NULL;
        most = MAX(most, json_is_null(value) ? UNLIMITED : field_count(policy, key));
    }
    struct error unused;
    if (option->fallback)
        option->parse(&usual, &(struct setting){option, option->fallback}, &unused);
    char text[32] = "unlimited";
    if (most < INT64_MAX)
        format_limit(option, most, text, sizeof text);
    if (is_recorded && (most < INT64_MAX || option->parse == parse_size) &&
        (most != usual || choice_index("cpus|memory|timeout", option->name) >= 0))
        write_pair(writer, option->name, text);
}

/* Limits, guards, and the grants whose use no event shows. */
static void write_table(struct writer *writer)
{
    static const char own[] = "allow|setup-allow|secret|resolve|ca-file|proxy|tool|expect";
    for (const struct option *option = option_table; option->name; option++) {
        char key[RECORDED_KEY_SIZE];
        if (!(option->groups & FOR_POLICY) || choice_index(own, option->name) >= 0)
            continue;
        config_recorded_key(option, key);
        json_t *policy;
        bool is_on = false;
        EACH_POLICY(policy, writer)
        is_on |= json_is_true(json_object_get(policy, key));
        if (is_on && (option->is_grant || option->ceiling == CEILING_GUARD))
            write_pair(writer, option->name, "true");
        else if (option->ceiling == CEILING_AT_MOST)
            write_limit(writer, option, key);
        else if (option->is_grant || strcmp(option->name, "exclude") == 0)
            repeat_values(writer, option->name);
    }
}

static void write_doubts(struct writer *writer)
{
    json_t *doubts = writer->suggestion->doubts, *unused;
    const char *host;
    if (json_object_size(doubts) > 0)
        fputs("\n# These hosts are left out. Find out why a task wanted one before you allow it.\n",
              writer->out);
    json_object_foreach (doubts, host, unused) {
        fputs("#   ", writer->out);
        write_text(writer, host);
        write_pair(writer, "", field_text(doubts, host));
    }
}

void suggestion_write(const struct suggestion *suggestion, FILE *out)
{
    struct writer writer = {suggestion, out, ""};
    fputs("# What the recorded tasks did. Read it before you use it: a task that was steered\n"
          "# may have used a grant that an honest one does not need.\n"
          "version: " DOCUMENT_VERSION "\n",
          out);
    repeat_values(&writer, "image");
    write_intent(&writer);
    write_table(&writer);
    write_network(&writer);
    write_tools(&writer);
    write_doubts(&writer);
}
