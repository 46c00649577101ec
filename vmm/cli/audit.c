/* mvbox audit: its subcommands and their options, in two tables. */
#include "cli/audit.h"

#include <string.h>

#include "audit/record_list.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "broker/record/recording.h"
#include "cli/commands.h"
#include "config/subcommand.h"

enum {
    LIST,
    SHOW,
    VERIFY,
    REPORT,
    FOLLOW,
    PRUNE,
    KEY
};

static const struct action actions[] = {
    [LIST] = {"list", "", "List the records, oldest first"},
    [SHOW] = {"show", "ID", "Print a record as a timeline"},
    [VERIFY] = {"verify", "[ID]",
                "Check one record or all; exits 0 if intact, 1 if altered, 2 if cut short"},
    [REPORT] = {"report", "ID", "Write a record as one page of HTML"},
    [FOLLOW] = {"follow", "", "Stream the events of all tasks as JSON lines"},
    [PRUNE] = {"prune", "", "Remove old records, and record that"},
    [KEY] = {"key", "[export|rotate]", "Print the public keys, or change the key"},
};

static bool (*const runs[])(struct inquiry *inquiry, struct error *error) = {
    [LIST] = audit_list,     [SHOW] = audit_show,     [VERIFY] = audit_verify,
    [REPORT] = audit_report, [FOLLOW] = audit_follow, [PRUNE] = audit_prune,
    [KEY] = audit_key,
};

static const char *parse_verdict(void *field, const char *value)
{
    static const char *const names[] = {"clean", "suspicious", "violation", "incomplete"};
    for (size_t i = 0; i < COUNT(names); i++)
        if (strcmp(value, names[i]) == 0)
            return flag_text(field, value);
    return "clean, suspicious, violation or incomplete";
}

static const char *parse_label(void *field, const char *value)
{
    struct record_settings settings = {.tags.labels = *(json_t **)field};
    struct error unused;
    return record_settings_add_label(&settings, value, &unused) ? NULL : "NAME=VALUE";
}

/* A bare number is refused: "prune --older-than 30" would take seconds for days. */
static const char *parse_moment(void *field, const char *value)
{
    uint64_t age_ms;
    if (!value[strspn(value, "0123456789.")] || !units_parse_time(value, &age_ms))
        return timestamp_parse(value, field)
                   ? NULL
                   : "an age such as 90m or 7d, or a time in UTC such as 2026-01-31T12:00";
    *(int64_t *)field = timestamp_now() - (int64_t)age_ms * 1000;
    return NULL;
}

#define AT(member) offsetof(struct inquiry, member)

static const struct flag flags[] = {
    {"--session", "ID", BIT(LIST), flag_text, AT(session), "Only those of this session"},
    {"--label", "NAME=VALUE", BIT(LIST), parse_label, AT(labels), "With this label; repeatable"},
    {"--tenant", "NAME", BIT(LIST), flag_text, AT(tenant), "Of this tenant"},
    {"--verdict", "VERDICT", BIT(LIST), parse_verdict, AT(verdict),
     "clean, suspicious, violation or incomplete"},
    {"--since", "TIME", BIT(LIST), parse_moment, AT(since),
     "Begun since: an age such as 2h, or 2026-01-31[T12:00] in UTC"},
    {"--until", "TIME", BIT(LIST), parse_moment, AT(until), "Begun before"},
    {"--json", NULL, BIT(LIST) | BIT(SHOW) | BIT(VERIFY), flag_switch, AT(json), "Print JSON"},
    {"--html", "FILE", BIT(REPORT), flag_text, AT(html), "Where to write it; - is standard output"},
    {"--key", "FILE", BIT(SHOW) | BIT(VERIFY) | BIT(REPORT), flag_text, AT(key),
     "Trust only these public keys, from 'mvbox audit key export'"},
    {"--cursor", "FILE", BIT(FOLLOW), flag_text, AT(cursor),
     "Go on from where this file says, and keep it up to date"},
    {"--once", NULL, BIT(FOLLOW), flag_switch, AT(once), "End when there is nothing new"},
    {"--older-than", "TIME", BIT(PRUNE), parse_moment, AT(older_than),
     "Those begun before: an age such as 30d, or a date"},
    {"--max-size", "SIZE", BIT(PRUNE), flag_size, AT(max_size),
     "The oldest, until the rest fit in this"},
    {"--dry-run", NULL, BIT(PRUNE), flag_switch, AT(dry_run), "Only say what would be removed"},
};

static const struct family family = {
    "audit",
    actions,
    COUNT(actions),
    flags,
    COUNT(flags),
    "ID",
    "ID is a task's id or its beginning, 'last', or the path of a record's folder."};

static bool answer(struct inquiry *inquiry, const struct call *call, struct error *error)
{
    const char *operand = call->operands[0];
    bool is_key = call->action == KEY;
    if (!home_open(&inquiry->home, is_key || call->action == FOLLOW, error))
        return false;
    if (operand)
        inquiry->name =
            is_key ? must(strdup(operand)) : record_list_resolve(&inquiry->home, operand, error);
    return (!operand || inquiry->name) && runs[call->action](inquiry, error);
}

int command_audit(char **arguments)
{
    static struct inquiry inquiry = {
        .since = INT64_MIN, .until = INT64_MAX, .older_than = INT64_MIN, .max_size = UINT64_MAX};
    inquiry.labels = must(json_object());
    static struct call call;
    struct error error;
    if (subcommand_parse(&family, arguments, &inquiry, &call, &error) &&
        (call.helped || answer(&inquiry, &call, &error)) && subcommand_flush(&error))
        return inquiry.status;
    say("%s", error.message);
    return EXIT_ERROR;
}
