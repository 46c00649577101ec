/* Usage: recorder ID TENANT [ALERT] <EVENTS
 * Writes one record from the events on standard input, one JSON object a line, so that a test needs
 * no VM and can choose events that no guest can be made to report. Two types are special. "attach"
 * keeps its "text" as the file "name". "close" seals the record with its "verdict", "status" and
 * "exit_code", and waits for the disk if it has "sync": true. RECORDER_TIME, such as 2001-01-31,
 * sets the time at which the clock stands, and RECORDER_SESSION the session. */
#include <string.h>
#include <sys/syscall.h>
#include <time.h>

#include "base/text.h"
#include "base/timestamp.h"
#include "broker/sandbox.h"

/* Takes the place of the C library's function. */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    const char *text = getenv("RECORDER_TIME");
    if (!text || clock != CLOCK_REALTIME)
        return (int)syscall(SYS_clock_gettime, clock, now);
    *now = (struct timespec){.tv_sec = timestamp_of(text) / 1000000};
    return 0;
}

static int give_up(const struct error *error)
{
    log_line("%s", error->message);
    return EXIT_FAILURE;
}

static void attach(struct record *record, const json_t *line)
{
    const char *name = field_text(line, "name"), *text = field_text(line, "text");
    record_attach(record, name, json_pack("{s:s, s:s}", "role", "code", "path", name), text,
                  json_string_length(json_object_get(line, "text")));
}

int main(int count, char **words)
{
    static struct supervisor supervisor;
    static struct sandbox_config config;
    static struct sandbox sandbox = {&supervisor, &config, .cgroup.parent = -1};
    struct record *record = &sandbox.recording.record;
    struct error error = {.message = "usage: recorder ID TENANT [ALERT]"};
    struct home home;
    struct record_files files;
    if (count < 3)
        return give_up(&error);
    snprintf(sandbox.id, sizeof sandbox.id, "%s", words[1]);
    config.record = (struct record_settings){.tags.tenant = words[2], .alert = words[3]};
    config.record.tags.session = getenv("RECORDER_SESSION");
    if ((config.record.alert && !helper_start(&sandbox, &error)) ||
        !home_open(&home, true, &error) || !signer_create_record(&home, words[1], &files, &error))
        return give_up(&error);
    record_begin(record, words[1], &files, &config.record.tags, &sandbox.events);
    if (config.record.alert)
        alerts_open(&sandbox.recording.alerts, &sandbox);

    json_t *line;
    while ((line = json_loadf(stdin, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, NULL)) &&
           !field_is(line, "type", "close")) {
        if (field_is(line, "type", "attach"))
            attach(record, line);
        else
            events_raise(&sandbox.events,
                         field_is(line, "source", "guest") ? SOURCE_GUEST : SOURCE_HOST,
                         field_text(line, "type"), json_incref(line));
        json_decref(line);
    }
    alerts_close(&sandbox.recording.alerts);
    bool sync = json_is_true(json_object_get(line, "sync"));
    struct seal_request request;
    bool sealed = record_request_seal(record, line, &request, &error) &&
                  signer_seal_record(&home, words[1], &request, sync, &error);
    return sealed ? EXIT_SUCCESS : give_up(&error);
}
