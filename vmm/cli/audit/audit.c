/* mvbox audit: its subcommands, and what all of them do first. */
#include "cli/audit/audit.h"

#include <string.h>

#include "audit/record_list.h"
#include "cli/commands.h"

enum {
    LIST,
    SHOW,
    VERIFY,
    REPORT,
    FOLLOW,
    PRUNE,
    KEY
};

static bool (*const runs[])(struct inquiry *inquiry, struct error *error) = {
    [LIST] = audit_list,     [SHOW] = audit_show,     [VERIFY] = audit_verify,
    [REPORT] = audit_report, [FOLLOW] = audit_follow, [PRUNE] = audit_prune,
    [KEY] = audit_key,
};

static int run(struct options *options)
{
    static struct inquiry inquiry;
    struct error error;
    ptrdiff_t action = options->command - audit_commands;
    const char *operand = options->line.operands[0];
    inquiry.options = options;
    if (!home_open(&inquiry.home, action == KEY || action == FOLLOW, &error))
        return command_fail(&error);
    if (operand)
        inquiry.name = action == KEY ? must(strdup(operand))
                                     : record_list_resolve(&inquiry.home, operand, &error);
    return (!operand || inquiry.name) && runs[action](&inquiry, &error) ? inquiry.status
                                                                        : command_fail(&error);
}

const char audit_note[] =
    "ID is a task's id or its beginning, 'last', or the path of a record's folder.";

const struct command audit_commands[] = {
    [LIST] = {"audit list", "", FOR_RECORD_FILTER | FOR_JSON, run,
              "List the records, oldest first; a repeated filter selects any of its values"},
    [SHOW] = {"audit show", "[ID]", FOR_VERIFY | FOR_RECORD_FILTER | FOR_SHOW | FOR_JSON, run,
              "Print a record as a timeline, or with --session all of a session's", audit_note},
    [VERIFY] = {"audit verify", "[ID]", FOR_VERIFY | FOR_JSON, run,
                "Check one record or all; exits 0 if intact, 1 if altered, 2 if cut short",
                audit_note},
    [REPORT] = {"audit report", "[ID]", FOR_VERIFY | FOR_RECORD_FILTER | FOR_REPORT, run,
                "Write a record, or with --session all of a session's, as one page of HTML",
                audit_note},
    [FOLLOW] = {"audit follow", "", FOR_FOLLOW, run,
                "Stream the events of all tasks as JSON lines"},
    [PRUNE] = {"audit prune", "", FOR_PRUNE, run, "Remove old records, and record that"},
    [KEY] = {"audit key", "[export|rotate]", 0, run, "Print the public keys, or change the key"},
    {NULL},
};
