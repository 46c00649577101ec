#include "audit/view/ocsf.h"

#include <inttypes.h>
#include <string.h>

#include "audit/view/event_format.h"
#include "base/timestamp.h"

/* OCSF's numbers. The thousands of a class are its category. */
enum {
    BASE_EVENT = 0,
    FILE_SYSTEM_ACTIVITY = 1001,
    PROCESS_ACTIVITY = 1007,
    DETECTION_FINDING = 2004,
    NETWORK_ACTIVITY = 4001,
    DNS_ACTIVITY = 4003,

    ACTIVITY_OTHER = 99,
    SEVERITY_ID_INFORMATIONAL = 1,
    SEVERITY_ID_LOW,
    SEVERITY_ID_MEDIUM,
    SEVERITY_ID_HIGH,
    STATUS_ID_SUCCESS = 1,
    STATUS_ID_FAILURE,
    DEVICE_VIRTUAL = 6,
    ANALYTIC_RULE = 1,
    FILE_UNKNOWN = 0,
};

static json_t *text_of(const json_t *line, const char *key)
{
    return json_text(field_text(line, key));
}

/* Absent and empty fields are left out of an event. */
static json_t *optional(const json_t *line, const char *key)
{
    return *field_text(line, key) ? text_of(line, key) : NULL;
}

static json_t *formatted(const char *pattern, const json_t *line)
{
    autobuffer struct buffer text = {0};
    format_pattern(&text, pattern, line);
    return json_bytes(buffer_data(&text), text.size);
}

/* What names an event among those of all records. */
static json_t *uid_of(const json_t *line, uint64_t number)
{
    return json_sprintf("%s/%" PRIu64, field_text(line, "id"), number);
}

/* OCSF's integers have 32 bits, and the guest chooses this one. */
static json_int_t pid_of(const json_t *line)
{
    return (json_int_t)MIN(field_count(line, "pid"), INT32_MAX);
}

static json_t *describe_sandbox(const json_t *line)
{
    return json_pack("{s:i, s:o}", "type_id", DEVICE_VIRTUAL, "uid", text_of(line, "id"));
}

static json_t *describe_file(const json_t *line)
{
    return json_pack("{s:i, s:o, s:o}", "type_id", FILE_UNKNOWN, "name",
                     json_text(basename(field_text(line, "path"))), "path", text_of(line, "path"));
}

static json_t *describe_finding(const json_t *line)
{
    const json_t *evidence = json_object_get(line, "events");
    json_t *related = must(json_array());
    for (size_t i = 0; i < json_array_size(evidence); i++)
        json_push(
            related,
            json_pack("{s:o}", "uid",
                      uid_of(line, (uint64_t)json_integer_value(json_array_get(evidence, i)))));
    return json_pack("{s:i, s:o, s:{s:o, s:o, s:o, s:{s:i, s:o}}}", "severity_id",
                     field_is(line, "severity", "high")     ? SEVERITY_ID_HIGH
                     : field_is(line, "severity", "medium") ? SEVERITY_ID_MEDIUM
                                                            : SEVERITY_ID_LOW,
                     "device", describe_sandbox(line), "finding_info", "uid",
                     uid_of(line, field_count(line, "seq")), "title", text_of(line, "detail"),
                     "related_events", related, "analytic", "type_id", ANALYTIC_RULE, "name",
                     text_of(line, "rule"));
}

static json_t *describe_program(const json_t *line)
{
    return json_pack("{s:o, s:{s:s}, s:{s:I, s:o, s:o}}", "device", describe_sandbox(line), "actor",
                     "app_name", "the task", "process", "pid", pid_of(line), "cmd_line",
                     formatted("{arguments:words}", line), "file", describe_file(line));
}

static json_t *describe_access(const json_t *line)
{
    return json_pack("{s:o, s:{s:{s:I}}, s:o, s:i, s:o*}", "device", describe_sandbox(line),
                     "actor", "process", "pid", pid_of(line), "file", describe_file(line),
                     "status_id",
                     *field_text(line, "error") ? STATUS_ID_FAILURE : STATUS_ID_SUCCESS,
                     "status_code", optional(line, "error"));
}

/* The guest chooses the host, which may be no valid name or address. OCSF's "name" takes any text.
 */
static json_t *describe_connection(const json_t *line)
{
    json_t *traffic =
        json_object_get(line, "bytes_sent")
            ? json_pack("{s:I, s:I}", "bytes_out", (json_int_t)field_count(line, "bytes_sent"),
                        "bytes_in", (json_int_t)field_count(line, "bytes_received"))
            : NULL;
    return json_pack("{s:{s:o}, s:{s:o, s:I}, s:o*, s:o*}", "src_endpoint", "uid",
                     text_of(line, "id"), "dst_endpoint", "name", text_of(line, "host"), "port",
                     (json_int_t)field_count(line, "port"), "traffic", traffic, "status_code",
                     optional(line, "reason"));
}

static json_t *describe_lookup(const json_t *line)
{
    return json_pack("{s:{s:o}, s:{s:o}}", "src_endpoint", "uid", text_of(line, "id"), "query",
                     "hostname", text_of(line, "host"));
}

/* The first row that fits a line is used. */
static const struct mapping {
    const char *type;
    int class, activity;
    const char *activity_name;
    json_t *(*describe)(const json_t *line);
    const char *access; /* if set, the row fits only a line that has this one */
} mappings[] = {
    {"finding", DETECTION_FINDING, 1, "Create", describe_finding},
    {"process.start", PROCESS_ACTIVITY, 1, "Launch", describe_program},
    {"file.access", FILE_SYSTEM_ACTIVITY, 3, "Update", describe_access, "write"},
    {"file.access", FILE_SYSTEM_ACTIVITY, 8, "Get Attributes", describe_access, "probe"},
    {"file.access", FILE_SYSTEM_ACTIVITY, 2, "Read", describe_access},
    {"egress.opened", NETWORK_ACTIVITY, 1, "Open", describe_connection},
    {"egress.allowed", NETWORK_ACTIVITY, 2, "Close", describe_connection},
    {"egress.denied", NETWORK_ACTIVITY, 5, "Refuse", describe_connection},
    {"egress.lookup", DNS_ACTIVITY, 1, "Query", describe_lookup},
    {NULL, BASE_EVENT, ACTIVITY_OTHER},
};

static json_t *describe_metadata(const json_t *line)
{
    json_t *labels = json_object_get(line, "labels"), *tags = must(json_array()), *unused;
    const char *name;
    json_object_foreach (labels, name, unused)
        json_push(tags, json_pack("{s:s, s:o}", "name", name, "value", text_of(labels, name)));
    /* The ledger numbers its own lines. */
    bool is_of_record = strncmp(field_text(line, "type"), "ledger.", strlen("ledger.")) != 0 &&
                        field_count(line, "seq");
    return json_pack(
        "{s:s, s:{s:s, s:s}, s:o, s:o*, s:o*, s:o*, s:o}", "version", OCSF_VERSION, "product",
        "name", "mvbox", "version", MVBOX_VERSION, "event_code", text_of(line, "type"), "uid",
        is_of_record ? uid_of(line, field_count(line, "seq")) : NULL, "tenant_uid",
        optional(line, "tenant"), "correlation_uid", optional(line, "session"), "tags", tags);
}

json_t *ocsf_describe(json_t *line)
{
    const struct mapping *row = mappings;
    while (row->type && !(field_is(line, "type", row->type) &&
                          (!row->access || field_is(line, "access", row->access))))
        row++;
    autotext struct event_text words = {0};
    event_format(&words, line);
    int64_t time = timestamp_of(field_text(line, "time")) ?: timestamp_now();
    json_t *event = must(json_pack(
        "{s:i, s:i, s:i, s:o, s:i, s:i, s:I, s:o, s:o, s:O}", "category_uid", row->class / 1000,
        "class_uid", row->class, "activity_id", row->activity, "activity_name",
        row->type ? json_string(row->activity_name) : text_of(line, "type"), "type_uid",
        row->class * 100 + row->activity, "severity_id", SEVERITY_ID_INFORMATIONAL, "time",
        (json_int_t)(time / 1000), "message", json_bytes(buffer_data(&words.text), words.text.size),
        "metadata", describe_metadata(line), "unmapped", line));
    if (row->describe)
        json_object_update_new(event, must(row->describe(line)));
    /* A finding has a device only under this profile. */
    if (row->class == DETECTION_FINDING)
        json_put(json_object_get(event, "metadata"), "profiles", json_pack("[s]", "host"));
    return event;
}
