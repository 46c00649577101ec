#include "base/moment.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

#define SECOND 1000000

int64_t moment_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000;
}

bool moment_parse(const char *text, int64_t *moment)
{
    struct tm date = {0};
    int64_t fraction = 0;
    text = strspn(text, "0123456789") == 4 ? strptime(text, "%Y-%m-%d", &date) : NULL;
    if (text && (*text == 'T' || *text == ' '))
        text = strptime(text + 1, "%H:%M", &date);
    if (text && *text == ':')
        text = strptime(text + 1, "%S", &date);
    if (!text)
        return false;
    if (*text == '.')
        for (int64_t unit = SECOND / 10; isdigit((unsigned char)*++text); unit /= 10)
            fraction += (*text - '0') * unit;
    /* timegm() would take 31 February for a day in March. */
    int day = date.tm_mday;
    *moment = timegm(&date) * SECOND + fraction;
    return date.tm_mday == day && (!*text || strcmp(text, "Z") == 0);
}

int64_t moment_of(const char *text)
{
    int64_t moment;
    return moment_parse(text, &moment) ? moment : 0;
}

const char *moment_text(char text[MOMENT_TEXT_MAX], int64_t moment)
{
    struct tm date;
    gmtime_r(&(time_t){moment / SECOND}, &date);
    strftime(text, MOMENT_TEXT_MAX, "%Y-%m-%d %H:%M:%S", &date);
    return text;
}
