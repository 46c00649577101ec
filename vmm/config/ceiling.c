/* Holding flags to a policy. */
#include <string.h>

#include "config/options.h"
#include "config/policy.h"
#include "proto/hosts/rule.h"
#include "proto/hosts/special.h"

#define EACH_SETTING(setting, policy)                                                              \
    for (const struct setting *(setting) = (const void *)buffer_data(&(policy)->settings);         \
         (const char *)(setting) < buffer_data(&(policy)->settings) + (policy)->settings.size;     \
         (setting)++)

static bool is_same(const struct option *option, const char *one, const char *other)
{
    if (!one || !other || strcmp(one, other) == 0)
        return true;
    const char *paths[] = {policy_find_path(option, one), policy_find_path(option, other)};
    if (!paths[0] || !paths[1] || paths[0] - one != paths[1] - other ||
        strncmp(one, other, (size_t)(paths[0] - one)) != 0)
        return false;
    /* One program may do different things under different names. */
    if (strstr(option->value, "PROGRAM") && strcmp(basename(paths[0]), basename(paths[1])) != 0)
        return false;
    autofree char *first = realpath(paths[0], NULL);
    autofree char *second = realpath(paths[1], NULL);
    return first && second && strcmp(first, second) == 0;
}

static uint64_t number_of(const struct setting *setting)
{
    struct options scratch = {0};
    struct error error;
    uint64_t number;
    setting->option->parse(&scratch, setting->option, setting->value, &error);
    memcpy(&number, (char *)&scratch + setting->option->field, sizeof number);
    return number;
}

/* A value that is no choice comes first; it is refused when it is parsed. */
static size_t rank_of(const struct setting *setting)
{
    const char *choices = setting->option->choices, *at = strstr(choices, setting->value);
    return at ? (size_t)(at - choices) : 0;
}

/* A network opens a private address only if it lies within that address's range itself. */
static bool rule_opens(const struct rule *outer, const struct rule *inner)
{
    struct rule range;
    return rule_covers(outer, inner) &&
           (!special_range(&inner->host, &range) || host_covers(&range.host, &outer->host));
}

static bool allows(const struct policy *policy, const struct setting *flag)
{
    struct rule wanted, granted;
    struct error error;
    if (!rule_parse(flag->value, &wanted, &error))
        return true; /* it is refused when it is parsed */
    size_t open = 0;
    for (size_t i = 0; i < COUNT(wanted.ports); i++) {
        const struct rule one_port = {wanted.host, {wanted.ports[i], wanted.ports[i]}};
        bool found = false;
        EACH_SETTING (setting, policy)
            found |= setting->option == flag->option && !setting->off &&
                     rule_parse(setting->value, &granted, &error) &&
                     rule_opens(&granted, &one_port);
        open += found;
    }
    return open == COUNT(wanted.ports);
}

static bool narrows(const struct setting *flag, const struct setting *setting)
{
    switch (flag->option->ceiling) {
    case CEILING_AT_MOST:
        return number_of(flag) <= number_of(setting);
    case CEILING_CHOICE:
        return rank_of(flag) <= rank_of(setting);
    case CEILING_GUARD:
        return true;
    default:
        return !setting->off && is_same(flag->option, flag->value, setting->value);
    }
}

static bool is_same_name(const char *one, const char *other)
{
    return strncmp(one, other, strcspn(one, "=") + 1) == 0;
}

/* A list of inputs bounds both ways to name one. */
static bool is_sibling(const struct option *one, const struct option *other)
{
    return one != other && one->ceiling == CEILING_SOME && other->ceiling == CEILING_SOME &&
           strncmp(one->name, "in", 2) == 0 && strncmp(other->name, "in", 2) == 0;
}

static bool check_flag(const struct policy *policy, const struct setting *flag, struct error *error)
{
    const struct option *option = flag->option;
    size_t line = 0;
    EACH_SETTING (setting, policy) {
        if (is_sibling(setting->option, option) && !line)
            line = setting->line;
        if (setting->option != option ||
            (option->ceiling == CEILING_PAIRS &&
             (setting->off || !is_same_name(flag->value, setting->value))))
            continue;
        if (narrows(flag, setting))
            return true;
        line = line ? line : setting->line;
    }
    if (strcmp(option->name, "allow") == 0 && allows(policy, flag))
        return true;
    /* What follows a name may be a secret. */
    int shown = flag->value ? (int)strcspn(flag->value, "=") : 0;
    if (line)
        return policy_fail(policy, line, error,
                           "--%s%s%.*s would go beyond this, and flags can only narrow a policy",
                           option->name, shown ? " " : "", shown, flag->value ? flag->value : "");
    return (option->ceiling != CEILING_GRANT && option->ceiling != CEILING_ALL) ||
           fail_as(error, ERROR_USAGE,
                   "the policy '%s' has no '%s', and flags can only narrow a policy: add it there",
                   policy->path, option->name);
}

static bool is_replaced(const struct setting *setting, const struct setting *flags, size_t count)
{
    enum ceiling ceiling = setting->option->ceiling;
    for (size_t i = 0; i < count && ceiling != CEILING_ALL && ceiling != CEILING_PAIRS; i++)
        if (flags[i].option == setting->option)
            return true;
    return false;
}

/* A value is checked also where a flag takes its place. */
static bool take(const struct policy *policy, const struct setting *setting, bool replaced,
                 struct options *options, struct error *error)
{
    static struct options unused;
    const struct option *option = setting->option;
    return setting->off ||
           option->parse(replaced ? &unused : options, option, setting->value, error) ||
           policy_fail(policy, setting->line, error, "%s", error->message);
}

bool policy_apply(const struct policy *policy, const struct setting *flags, size_t flag_count,
                  struct options *options, struct error *error)
{
    for (const struct setting *flag = flags; flag < flags + flag_count; flag++)
        if (!flag->option->parse(options, flag->option, flag->value, error))
            return false;
    /* After the flags, so that no file of variables overrides the policy's. */
    EACH_SETTING (setting, policy)
        if (!take(policy, setting, is_replaced(setting, flags, flag_count), options, error))
            return false;
    for (const struct setting *flag = flags; policy->path && flag < flags + flag_count; flag++)
        if (!check_flag(policy, flag, error))
            return false;
    return true;
}
