#include "broker/files/changes.h"

#include "broker/run.h"

#define KEPT_OUTPUT (4 * KIB)
/* The timeout assumes this rate, which is far below what even an emulated guest reaches. */
#define LEAST_BYTES_PER_MS KIB

bool changes_collect(struct sandbox *sandbox, int fd, struct error *error)
{
    const struct settings *settings = &sandbox->resources.settings;
    __attribute__((cleanup(capture_free))) struct capture capture = {0};
    __attribute__((cleanup(foreground_close))) struct foreground foreground;
    foreground_open(&foreground, sandbox, (struct foreground_streams){-1, {fd, -1}}, &capture,
                    KEPT_OUTPUT);
    /* Each name takes memory in the guest, and about as much in the archive. */
    foreground.options.max_output = 2 * settings->memory;
    foreground.options.timeout_ms =
        settings->start_timeout_ms + foreground.options.max_output / LEAST_BYTES_PER_MS;
    task_start_job(&foreground, &(struct program){(char *[]){BUILD_PACKER, NULL},
                                                  .no_entrypoint = true, .builds = true});
    if (!foreground_wait(&foreground, error) || !foreground_flush(&foreground, true, error))
        return false;
    if (foreground.status == STATUS_TIMEOUT || foreground.status == STATUS_OUTPUT_LIMIT)
        return bad_image(error, "the changes are too large for --memory, or came too slowly");
    const struct buffer *complaint = &capture.copies[1];
    return (!capture.exit.code && !capture.exit.signal) ||
           bad_image(error, "cannot collect the changes: %.*s%s", (int)complaint->size,
                     buffer_data(complaint), complaint->size ? "" : "raise --memory");
}
