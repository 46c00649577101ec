#include "image/progress.h"

#include <stdarg.h>

#include "base/loop.h"
#include "base/text.h"

#define TERMINAL_MS 200
#define LOG_MS 10000

static void postpone(struct progress *progress)
{
    progress->due = now_ms() + (isatty(STDERR_FILENO) ? TERMINAL_MS : LOG_MS);
}

void progress_end(struct progress *progress)
{
    if (progress->unfinished_line)
        fputs("\r\033[K", stderr);
    progress->unfinished_line = false;
}

void progress_step(struct progress *progress, const char *format, ...)
{
    if (!progress->shown)
        return;
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    progress_end(progress);
    log_line("%s", text);
    postpone(progress);
}

void progress_count(struct progress *progress, uint64_t done, uint64_t total)
{
    if (!progress->shown || now_ms() < progress->due)
        return;
    progress_end(progress);
    progress->unfinished_line = isatty(STDERR_FILENO);
    fprintf(stderr, "mvbox:   %s%s%s%s", SIZE_TEXT(done), total ? " of " : "",
            total ? SIZE_TEXT(total) : "", progress->unfinished_line ? "" : "\n");
    postpone(progress);
}
