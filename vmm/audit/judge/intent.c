#include "audit/judge/intent.h"

#include <string.h>

#include "base/text.h"

#define SYSCALL "syscall:"
#define BUILDING (BEHAVIOUR_NETWORK | BEHAVIOUR_PROGRAMS | BEHAVIOUR_PACKAGES)

static const struct {
    const char *name, *subject;
    uint32_t behaviours;
} intents[] = {
    {"any", "the task", BUILDING},
    {"analyze", "a task meant to analyse data", 0},
    {"fetch", "a task meant to fetch data", BEHAVIOUR_NETWORK},
    {"build", "a task meant to build software", BUILDING},
};

/* The rows are in the order of the bits of enum behaviour. */
static const struct {
    const char *name, *text;
} behaviours[] = {
    {"network", "reaches allowed hosts"},
    {"programs", "starts many programs"},
    {"packages", "installs packages"},
    {"credentials", "reads credentials"},
    {"autorun", "returns files that the user's tools run unasked"},
};

bool intent_choose(struct intent *intent, const char *name, struct error *error)
{
    for (size_t row = 0; row < COUNT(intents); row++) {
        if (strcmp(name, intents[row].name) == 0) {
            intent->row = row;
            return true;
        }
    }
    return misused(error, "--intent is '%s': give analyze, fetch, build or any", name);
}

bool intent_extend(struct intent *intent, const char *text, struct error *error)
{
    size_t bit = 0;
    while (bit < COUNT(behaviours) && strcmp(text, behaviours[bit].name) != 0)
        bit++;
    if (bit < COUNT(behaviours))
        intent->behaviours |= BIT(bit);
    else if (*text != '/' && strncmp(text, SYSCALL, strlen(SYSCALL)) != 0)
        return misused(error,
                       "--expect is '%s': give network, programs, packages, credentials, "
                       "autorun, an absolute path, or " SYSCALL "NAME",
                       text);
    intent->extras = intent->extras ? intent->extras : must(json_array());
    json_push(intent->extras, json_text(text));
    return true;
}

const char *intent_name(const struct intent *intent)
{
    return intents[intent->row].name;
}

const char *intent_subject(const struct intent *intent)
{
    return intents[intent->row].subject;
}

bool intent_expects(const struct intent *intent, enum behaviour behaviour)
{
    return (intents[intent->row].behaviours | intent->behaviours) & behaviour;
}

bool intent_administers(const struct intent *intent)
{
    return intent->has_root && intent_expects(intent, BEHAVIOUR_PACKAGES);
}

static bool covers(const char *extra, enum rule_id rule, const char *what)
{
    if (rule == RULE_SYSCALL_REFUSED)
        return !strncmp(extra, SYSCALL, strlen(SYSCALL)) && !strcmp(extra + strlen(SYSCALL), what);
    /* The witness gives paths as the kernel has resolved them. */
    extra += strncmp(extra, "/var/run/", strlen("/var/run/")) == 0 ? strlen("/var") : 0;
    return rule >= RULE_FILE_CREDENTIAL && rule <= RULE_PROCESS_INSPECT && *extra == '/' &&
           text_is_within(what, extra);
}

enum severity intent_weigh(const struct intent *intent, enum rule_id rule, const char *what)
{
    size_t index;
    json_t *extra;
    json_array_foreach (intent->extras, index, extra)
        if (covers(json_string_value(extra), rule, what))
            return SEVERITY_NONE;
    if (intent_expects(intent, rules[rule].excused_by))
        return SEVERITY_NONE;
    /* The intent "any" does not forbid looking for credentials, but that is still suspicious. */
    return rule == RULE_FILE_CREDENTIAL && intent->row == 0 ? SEVERITY_MEDIUM
                                                            : rules[rule].severity;
}

json_t *intent_describe(const struct intent *intent)
{
    json_t *expects = must(json_pack("[s]", "reads inputs and writes outputs")), *extra;
    for (size_t bit = 0; bit < COUNT(behaviours); bit++)
        if (intent_expects(intent, BIT(bit)))
            json_push(expects, json_string(behaviours[bit].text));
    if (intent_administers(intent))
        json_push(expects, json_string("changes its copy of the image, as root"));
    size_t index;
    json_array_foreach (intent->extras, index, extra)
        if (strpbrk(json_string_value(extra), "/:"))
            json_push(expects, json_sprintf("uses %s", json_string_value(extra)));
    return must(json_pack("{s:s, s:o}", "name", intent_name(intent), "expects", expects));
}
