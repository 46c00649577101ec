#include "cli/verdict.h"

#include <string.h>

#include "audit/lines.h"
#include "base/text.h"

#define MAX_LINES 10

/* If a host was looked up and then denied, only the denial is shown. */
static bool is_superseded(const json_t *finding, const json_t *findings)
{
    const char *last_word = strrchr(field_text(finding, "detail"), ' ');
    if (!field_is(finding, "rule", rules[RULE_EGRESS_UNEXPECTED].id) || !last_word)
        return false;
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *other = json_array_get(findings, i);
        const char *at = strstr(field_text(other, "detail"), last_word);
        if (at && at[strlen(last_word)] == ':')
            return true;
    }
    return false;
}

/* The hint is shown only on a terminal, because a prompt-injected agent reads stderr too and must
 * not learn how to get through. A person may paste the rule into a shell, so a host with any
 * special character gets no hint. */
static void suggest_rule(const json_t *denials)
{
    const json_t *first = json_array_get(denials, 0);
    const char *host = field_text(first, "host");
    bool is_ipv6 = strchr(host, ':');
    if (*host && !host[strspn(host, "abcdefghijklmnopqrstuvwxyz0123456789.:_-")] &&
        isatty(STDERR_FILENO))
        say("if the task should get there, pass --allow %s%s%s:%u", is_ipv6 ? "[" : "", host,
            is_ipv6 ? "]" : "", (unsigned)field_count(first, "port"));
}

/* A declared purpose says what was expected of the task. Without one, the verdict has to. */
static void print_headline(const char *verdict, const struct intent *intent)
{
    bool is_clean = strcmp(verdict, "clean") == 0;
    const char *predicate = "";
    if (strcmp(intent_name(intent), "any") == 0)
        predicate = strcmp(verdict, "violation") == 0    ? " did what its policy forbids"
                    : strcmp(verdict, "suspicious") == 0 ? " did something that deserves a look"
                    : is_clean                           ? " did something unusual"
                                                         : " was not fully observed";
    say("%s: %s%s", is_clean ? "note" : verdict, intent_subject(intent), predicate);
}

void verdict_explain(const struct sandbox *sandbox, const struct sandbox_config *config)
{
    json_auto_t *findings = findings_list(sandbox);
    const char *verdict = judge_verdict(findings);
    bool incomplete = strcmp(verdict, "incomplete") == 0;
    if (incomplete && (sandbox->ending.has_error || !findings))
        return;
    size_t shown = 0;
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *finding = json_array_get(findings, i);
        if (field_is(finding, "rule", rules[RULE_CODE_ENVIRONMENT].id) ||
            is_superseded(finding, findings))
            continue;
        if (shown == 0)
            print_headline(verdict, &config->intent);
        if (shown++ < MAX_LINES)
            say("  %.400s", field_text(finding, "detail"));
    }
    if (shown > MAX_LINES)
        say("  and %zu more", shown - MAX_LINES);
    if (sandbox->ending.status == STATUS_STOPPED)
        say("it was stopped, and its files and results are withheld (--on-violation)");
    if (shown > 0)
        say("'mvbox audit show %s' has the evidence", sandbox->id);
    suggest_rule(sandbox->judge.denials);
}
