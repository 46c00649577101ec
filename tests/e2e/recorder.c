/* Usage: recorder ID TENANT [ALERT] <EVENTS
 * Writes one record from the events on standard input, one JSON object a line, so that a test needs
 * no VM and can choose events that no guest can be made to report. Two types are special. "attach"
 * keeps its "text" as the file "name". "close" seals the record with its "verdict", "status" and
 * "exit_code", and waits for the disk if it has "sync": true. RECORDER_TIME, such as 2001-01-31,
 * sets the time at which the clock stands. */
#include <string.h>
#include <sys/syscall.h>
#include <time.h>

#include "audit/alert.h"
#include "audit/record.h"
#include "base/text.h"
#include "base/timestamp.h"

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
    say("%s", error->message);
    return EXIT_FAILURE;
}

static void attach(struct record *record, const json_t *line)
{
    const char *name = field_text(line, "name"), *text = field_text(line, "text");
    record_attach(record, name, json_pack("{s:s, s:s}", "role", "code", "path", name), text,
                  strlen(text));
}

int main(int count, char **words)
{
    static struct events events;
    static struct record record;
    static struct alerts alerts;
    static struct loop loop;
    struct error error = {.message = "usage: recorder ID TENANT [ALERT]"};
    const struct record_tags tags = {.tenant = count > 2 ? words[2] : NULL};
    if (count < 3 || !record_open(&record, words[1], &tags, &events, &error) ||
        (count > 3 &&
         !alerts_open(&alerts, words[3], record_describe(words[1], &tags), &events, &loop, &error)))
        return give_up(&error);

    json_t *line;
    while ((line = json_loadf(stdin, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, NULL)) &&
           !field_is(line, "type", "close")) {
        if (field_is(line, "type", "attach"))
            attach(&record, line);
        else
            events_raise(&events, field_is(line, "source", "guest") ? SOURCE_GUEST : SOURCE_HOST,
                         field_text(line, "type"), json_incref(line));
        json_decref(line);
    }
    alerts_close(&alerts);
    bool sync = json_is_true(json_object_get(line, "sync"));
    return record_close(&record, line ? line : json_object(), sync, &error) ? EXIT_SUCCESS
                                                                            : give_up(&error);
}
