/* Applies a policy, and refuses the flags that would widen it. */
#include <string.h>

#include "config/options.h"
#include "config/policy.h"
#include "proto/hosts/rule.h"
#include "proto/hosts/special.h"

/* Two spellings of a path are the same value if they lead to the same file. */
static bool is_same(const struct option *option, const char *one, const char *other)
{
    if (!one || !other || strcmp(one, other) == 0)
        return true;
    const char *paths[] = {option_find_path(option, one), option_find_path(option, other)};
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

/* The setting has been applied once already, so its value is valid. */
static uint64_t number_of(const struct setting *setting)
{
    struct error unused;
    uint64_t number = 0;
    setting->option->parse(&number, setting, &unused);
    return number;
}

static int rank_of(const struct setting *setting)
{
    const struct option *option = setting->option;
    return choice_index(option->ranking ? option->ranking : option->choices, setting->value);
}

/* A rule for a network opens a private address only if the whole network lies in that private
 * range. */
static bool rule_opens(const struct rule *outer, const struct rule *inner)
{
    struct rule range;
    return rule_covers(outer, inner) &&
           (!special_range(&inner->host, &range) || host_covers(&range.host, &outer->host));
}

/* Whether the policy's rules, taken together, open every port that an --allow asks for. */
static bool allows(const struct policy *policy, const struct setting *flag)
{
    struct rule wanted, granted;
    struct error error;
    if (!rule_parse(flag->value, &wanted, &error))
        return false;
    size_t open = 0;
    for (size_t i = 0; i < COUNT(wanted.ports); i++) {
        const struct rule one_port = {wanted.host, {wanted.ports[i], wanted.ports[i]}};
        bool found = false;
        EACH_SETTING (setting, &policy->settings)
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

/* All of these name inputs, so a policy that sets one of them limits the others too. */
static bool is_sibling(const struct option *one, const struct option *other)
{
    return one != other && choice_index("in|in-as|workspace", one->name) >= 0 &&
           choice_index("in|in-as|workspace", other->name) >= 0;
}

static bool check_flag(const struct policy *policy, const struct setting *flag, struct error *error)
{
    const struct option *option = flag->option;
    size_t line = 0;
    EACH_SETTING (setting, &policy->settings) {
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
    if (choice_index("allow|setup-allow", option->name) >= 0 && allows(policy, flag))
        return true;
    /* What follows a name may be a secret, so it is not quoted. */
    int shown = flag->value ? (int)strcspn(flag->value, "=") : 0;
    if (line)
        return misused(error,
                       "the policy '%s', line %zu: --%s%s%.*s would go beyond this, and flags can "
                       "only narrow a policy",
                       policy->file.path, line, option->name, shown ? " " : "", shown,
                       flag->value ? flag->value : "");
    return !option->is_grant ||
           (option->fallback && narrows(flag, &(struct setting){option, option->fallback})) ||
           misused(error,
                   "the policy '%s' has no '%s', and flags can only narrow a policy: add it there",
                   policy->file.path, option->name);
}

/* A flag that is off sets nothing, and still keeps the policy's other entries from applying. */
void policy_drop_lapsed(const struct policy *policy, struct buffer *flags)
{
    struct setting *all = (struct setting *)buffer_data(flags);
    struct error ignored;
    for (struct setting *flag = all; flag < all + flags->size / sizeof *all; flag++)
        if (choice_index("allow|setup-allow|tool", flag->option->name) >= 0)
            flag->off = !check_flag(policy, flag, &ignored);
}

static bool is_replaced(const struct option *option, const struct buffer *flags)
{
    return option->ceiling != CEILING_ALL && option->ceiling != CEILING_PAIRS &&
           settings_find(flags, option->name);
}

bool policy_apply(const struct policy *policy, const struct buffer *flags, struct options *options,
                  struct error *error)
{
    /* A value that a flag replaces is still checked, by applying it to these. */
    static struct options discarded;
    EACH_SETTING (setting, &policy->settings)
        if (!document_apply(&policy->file, setting,
                            is_replaced(setting->option, flags) ? &discarded : options, error))
            return false;
    EACH_SETTING (flag, flags)
        if (flag->option->groups & FOR_POLICY && !flag->off && !check_flag(policy, flag, error))
            return false;
    return true;
}
