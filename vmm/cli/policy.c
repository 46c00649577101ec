/* mvbox policy check and suggest. */
#include "audit/record_list.h"
#include "audit/view/record_view.h"
#include "base/text.h"
#include "cli/commands.h"
#include "config/policy_summary.h"
#include "config/suggestion/suggestion.h"

static int check(struct options *options)
{
    struct error error;
    json_auto_t *summary = policy_summarize(options->line.operands[0], false, &error);
    if (!summary)
        return command_fail(&error);
    if (options->json) {
        json_dumpf(summary, stdout, JSON_COMPACT);
        putchar('\n');
    } else {
        puts("The policy is valid.");
        policy_print_summary(summary, "");
    }
    return EXIT_SUCCESS;
}

static bool add_record(struct suggestion *suggestion, const struct home *home, const char *operand,
                       const char *key_file, struct error *error)
{
    autofree char *name = record_list_resolve(home, operand, error);
    autoview struct record_view view = {0};
    if (!name || !record_view_read(&view, home, name, key_file, error))
        return false;
    enum integrity integrity = view.verification.integrity;
    if (integrity > INTEGRITY_PAUSED && integrity != INTEGRITY_CUT_SHORT)
        return fail_as(error, ERROR_INPUT, "the record '%s' is %s, so no policy can rest on it: %s",
                       name, integrity_name(integrity), view.verification.reason);
    if (integrity != INTEGRITY_INTACT || record_view_find(&view, "egress.flood") ||
        record_view_find(&view, "egress.lost"))
        log_line("warning: the record '%s' is not whole, so the policy may grant too little", name);
    suggestion_add(suggestion, view.events);
    return true;
}

static int suggest(struct options *options)
{
    __attribute__((cleanup(suggestion_close))) struct suggestion suggestion;
    struct home home;
    struct error error;
    suggestion_open(&suggestion);
    if (!home_open(&home, false, &error))
        return command_fail(&error);
    for (char **operand = options->line.operands; *operand; operand++)
        if (!add_record(&suggestion, &home, *operand, options->audit.key, &error))
            return command_fail(&error);
    suggestion_write(&suggestion, stdout);
    return EXIT_SUCCESS;
}

const struct command policy_commands[] = {
    {"policy check", "FILE", FOR_JSON, check,
     "Check a policy, and say what it grants and where that is risky"},
    {"policy suggest", "ID...", FOR_VERIFY, suggest,
     "Print the narrowest policy for what these tasks did", audit_note},
    {NULL},
};
