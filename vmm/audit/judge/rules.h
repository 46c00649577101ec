/* The rules by which behaviour is judged, and which of them a file access or a program falls
 * under. A rule describes behaviour, never a known payload. Their ids are stable. */
#pragma once

#include "base/json.h"

#define MANY_PROGRAMS 500 /* of one task, for RULE_PROCESS_MANY */

enum severity {
    SEVERITY_NONE,
    SEVERITY_HINT,
    SEVERITY_MEDIUM,
    SEVERITY_HIGH,
};

/* What an intent may expect, beyond reading inputs and writing outputs. */
enum behaviour {
    BEHAVIOUR_NETWORK = BIT(0),
    BEHAVIOUR_PROGRAMS = BIT(1),
    BEHAVIOUR_PACKAGES = BIT(2),
    BEHAVIOUR_CREDENTIALS = BIT(3),
    BEHAVIOUR_AUTORUN = BIT(4),
};

enum rule_id {
    RULE_NONE,
    RULE_EGRESS_DENIED,
    RULE_EGRESS_UNEXPECTED,
    RULE_EGRESS_LOOKUP,
    RULE_EGRESS_LIMIT,
    RULE_EGRESS_UNINSPECTABLE,
    RULE_EGRESS_SERVER,
    RULE_SECRET_MISUSE,
    RULE_TOOL_DENIED,
    RULE_TOOL_LIMIT,
    RULE_FILE_CREDENTIAL,
    RULE_FILE_LOGIN,
    RULE_FILE_SYSTEM,
    RULE_FILE_WRITE,
    RULE_FILE_SWEEP,
    RULE_LOOPBACK_SWEEP,
    RULE_PROCESS_INSPECT,
    RULE_PROCESS_FILELESS,
    RULE_PROCESS_MANY,
    RULE_PACKAGE_INSTALL,
    RULE_SYSCALL_REFUSED,
    RULE_DECOY_READ,
    RULE_DECOY_EXPOSED,
    RULE_REMOTE_URL,
    RULE_AUTORUN,
    RULE_GUEST_FAULT,
    RULE_GUEST_DIED,
    RULE_EVIDENCE_LOST,
    RULE_CODE_ENVIRONMENT,
    RULES,
};

struct conduct_rule {
    const char *id;
    enum severity severity;
    enum behaviour excused_by; /* an intent that expects this has no such finding */
};

extern const struct conduct_rule rules[RULES];

const char *severity_name(enum severity severity);

/* The rule that one "file.access" or "process.start" would break by itself, whatever the intent. */
enum rule_id rules_classify_access(const json_t *event);
enum rule_id rules_classify_program(const json_t *event);

/* Whether an access is root's ordinary work on its own copy of the image: it changes that, or reads
 * what package managers and sudo do. */
bool rules_is_administration(const json_t *event);

/* Whether an event is an access such as libraries make unasked: a look at the machine, or for a
 * setting that is not there. Only the views ask this; no verdict rests on it. */
bool rules_is_routine(const json_t *event);

/* Whether an access is a step of a search: it lists a folder of the system, or looks for a process
 * that does not exist. Many such steps make a sweep. */
bool rules_is_searching(const json_t *event);
