/* Gathers from records what their tasks did. */
#include <string.h>

#include "audit/judge/rules.h"
#include "config/suggestion/suggestion.h"

void suggestion_open(struct suggestion *suggestion)
{
    *suggestion = (struct suggestion){must(json_array()),  must(json_object()), must(json_object()),
                                      must(json_object()), must(json_object()), must(json_object()),
                                      must(json_object()), must(json_object())};
}

void suggestion_close(struct suggestion *suggestion)
{
    json_t *all[] = {suggestion->policies, suggestion->hosts,     suggestion->setup_hosts,
                     suggestion->doubts,   suggestion->secrets,   suggestion->requests,
                     suggestion->tools,    suggestion->behaviours};
    for (size_t i = 0; i < COUNT(all); i++)
        json_decref(all[i]);
}

/* The event's host and port, as --allow takes them. */
static json_t *target_of(const json_t *event)
{
    const char *host = field_text(event, "host");
    return must(json_sprintf(strchr(host, ':') ? "[%s]:%u" : "%s:%u", host,
                             (unsigned)field_count(event, "port")));
}

static json_t *member(json_t *object, const char *key)
{
    if (!json_object_get(object, key))
        json_put(object, key, json_object());
    return json_object_get(object, key);
}

static void add_connection(json_t *hosts, const json_t *event)
{
    json_auto_t *target = target_of(event);
    json_put(hosts, json_string_value(target), json_string(field_text(event, "host")));
}

static void add_denial(struct suggestion *suggestion, const json_t *event)
{
    json_auto_t *target = target_of(event);
    json_put(suggestion->doubts, json_string_value(target),
             json_sprintf("it was denied (%s)", field_text(event, "reason")));
}

static void add_request(struct suggestion *suggestion, const json_t *event)
{
    json_auto_t *target = target_of(event);
    json_auto_t *secret =
        must(json_sprintf("%s@%s", field_text(event, "name"), json_string_value(target)));
    json_put(suggestion->secrets, json_string_value(secret), json_incref(target));
    json_t *methods = member(suggestion->requests, json_string_value(target));
    json_put(member(methods, field_text(event, "method")), field_text(event, "path"), json_null());
}

/* A subject is a host or a path. */
static void add_origin(struct suggestion *suggestion, const json_t *event)
{
    const char *subject = field_text(event, "subject");
    if (field_is(event, "outcome", "found") && !strchr(subject, '/'))
        json_put(suggestion->doubts, subject,
                 json_sprintf("it stands in the input %s", field_text(event, "input")));
}

void suggestion_add(struct suggestion *suggestion, const json_t *events)
{
    bool in_setup = false, installs = false, may_install = true, may_start_many = true;
    size_t index, programs = 0;
    json_t *event;
    json_array_foreach (events, index, event) {
        if (field_is(event, "type", "task.start") && json_object_get(event, "policy"))
            json_push(suggestion->policies, json_incref(json_object_get(event, "policy")));
        else if (field_is(event, "type", "setup.start") || field_is(event, "type", "setup.end"))
            in_setup = field_is(event, "type", "setup.start");
        else if (field_is(event, "type", "egress.opened"))
            add_connection(in_setup ? suggestion->setup_hosts : suggestion->hosts, event);
        else if (field_is(event, "type", "egress.denied"))
            add_denial(suggestion, event);
        else if (field_is(event, "type", "secret.used"))
            add_request(suggestion, event);
        else if (field_is(event, "type", "tool.call") && !field_is(event, "outcome", "unknown"))
            json_put(suggestion->tools, field_text(event, "name"), json_null());
        else if (field_is(event, "type", "origin"))
            add_origin(suggestion, event);

        if (field_is(event, "type", "process.start") && !in_setup) {
            programs++;
            installs |= rules_classify_program(event) == RULE_PACKAGE_INSTALL;
        }
        may_install &= !field_is(event, "rule", rules[RULE_PACKAGE_INSTALL].id);
        may_start_many &= !field_is(event, "rule", rules[RULE_PROCESS_MANY].id);
    }
    /* What was a finding stays one. */
    if (installs && may_install)
        json_put(suggestion->behaviours, "packages", json_null());
    if (programs >= MANY_PROGRAMS && may_start_many)
        json_put(suggestion->behaviours, "programs", json_null());
}
