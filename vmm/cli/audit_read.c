/* mvbox audit list, show, report and follow. */
#include <fcntl.h>
#include <string.h>

#include "audit/follow.h"
#include "audit/record_list.h"
#include "audit/view/record_view.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "cli/audit.h"

#define MAX_COMMAND_SHOWN 60
#define MAX_SESSION_SHOWN 40

static bool allows(const json_t *set, const json_t *object, const char *key)
{
    return filter_allows(set, json_string_value(json_object_get(object, key)));
}

static bool matches(const struct filter *filter, const json_t *summary)
{
    const char *name;
    json_t *values;
    json_object_foreach (filter->labels, name, values)
        if (!allows(values, json_object_get(summary, "labels"), name))
            return false;
    int64_t began = timestamp_of(field_text(summary, "time"));
    return began >= filter->since && began < filter->until &&
           allows(filter->sessions, summary, "session") &&
           allows(filter->tenants, summary, "tenant") &&
           allows(filter->verdicts, summary, "verdict");
}

static void print_cell(const char *pattern, const json_t *summary, int width, size_t most)
{
    autobuffer struct buffer raw = {0};
    autobuffer struct buffer text = {0};
    format_pattern(&raw, pattern, summary);
    size_t size = MIN(raw.size, most);
    while (size > 0 && size < raw.size && (buffer_data(&raw)[size] & 0xc0) == 0x80)
        size--; /* to the start of a character */
    text_escape(&text, buffer_data(&raw), size);
    buffer_append(&text, "...", size < raw.size ? 3 : 0);
    printf("%-*.*s%s", width, (int)text.size, buffer_data(&text), width ? " " : "\n");
}

static void print_row(const json_t *summary)
{
    bool sealed = field_is(summary, "state", "sealed");
    print_cell("{id}", summary, 17, RECORD_MAX_NAME);
    printf("%-20s ", TIMESTAMP_TEXT(timestamp_of(field_text(summary, "time"))));
    print_cell("{verdict}[-{verdict:none}]", summary, 11, RECORD_MAX_NAME);
    print_cell(sealed ? "{status:name}[ {exit_code}]" : "{state:name}", summary, 14,
               RECORD_MAX_NAME);
    print_cell("{session}[-{session:none}]", summary, 12, MAX_SESSION_SHOWN);
    print_cell("{command:words}[--code {cell}][(lasting){lasting:flag}]", summary, 0,
               MAX_COMMAND_SHOWN);
}

bool audit_list(struct inquiry *inquiry, struct error *error)
{
    const struct filter *filter = &inquiry->options->filter;
    json_auto_t *all = record_list(&inquiry->home, filter->since, error),
                *chosen = must(json_array());
    size_t index;
    json_t *summary;
    if (!all)
        return false;
    json_array_foreach (all, index, summary)
        if (matches(filter, summary))
            json_push(chosen, json_incref(summary));
    if (inquiry->options->json) {
        follow_print(chosen);
        return true;
    }
    printf("%-17s %-20s %-11s %-14s %-12s %s\n", "ID", "BEGAN (UTC)", "VERDICT", "STATUS",
           "SESSION", "COMMAND");
    json_array_foreach (chosen, index, summary)
        print_row(summary);
    return true;
}

bool audit_show(struct inquiry *inquiry, struct error *error)
{
    autoview struct record_view view = {0};
    if (!record_view_read(&view, &inquiry->home, inquiry->name, inquiry->options->audit.key, error))
        return false;
    if (!inquiry->options->json) {
        timeline_write(&view, stdout);
        return true;
    }
    size_t index;
    json_t *event;
    json_array_foreach (view.events, index, event)
        follow_print(event);
    if (view.verification.integrity > INTEGRITY_PAUSED)
        log_line("warning: the record is %s: %s", integrity_name(view.verification.integrity),
                 view.verification.reason);
    return true;
}

/* The page holds the task's code, so it is made as private as the record. */
static bool write_page(const struct record_view *view, const char *path)
{
    autoclose int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    FILE *out = fd < 0 ? NULL : fdopen(fd, "w");
    if (!out)
        return false;
    take_fd(&fd);
    report_write(view, out);
    bool written = !ferror(out);
    return fclose(out) == 0 && written;
}

bool audit_report(struct inquiry *inquiry, struct error *error)
{
    const char *path = inquiry->options->audit.html;
    autoview struct record_view view = {0};
    if (!path)
        return fail_as(error, ERROR_USAGE, "say where the page goes: --html FILE");
    if (!record_view_read(&view, &inquiry->home, inquiry->name, inquiry->options->audit.key, error))
        return false;
    if (strcmp(path, "-") != 0)
        return write_page(&view, path) ||
               fail_errno_as(error, ERROR_OUTPUT, "cannot write the --html file '%s'", path);
    report_write(&view, stdout);
    return true;
}

bool audit_follow(struct inquiry *inquiry, struct error *error)
{
    return follow_records(&inquiry->home, inquiry->options->audit.cursor,
                          inquiry->options->audit.once, error);
}
