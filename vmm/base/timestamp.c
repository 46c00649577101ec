#include "base/timestamp.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

#define SECOND 1000000
#define DAY 86400 /* seconds */
#define DAYS_WITHOUT_FEBRUARY 337

int64_t timestamp_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000;
}

bool timestamp_parse(const char *text, int64_t *timestamp)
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
    *timestamp = timegm(&date) * SECOND + fraction;
    return date.tm_mday == day && (!*text || strcmp(text, "Z") == 0);
}

int64_t timestamp_of(const char *text)
{
    int64_t timestamp;
    return timestamp_parse(text, &timestamp) ? timestamp : 0;
}

static int days_of_month(int year, int month)
{
    static const int days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    return days[month] + (month == 1 && year % 4 == 0 && (year % 100 != 0 || year % 400 == 0));
}

void timestamp_split(int64_t timestamp, struct tm *date)
{
    int64_t seconds = timestamp / SECOND;
    int day = (int)(seconds / DAY), time = (int)(seconds % DAY), year = 1970;
    for (int length; day >= (length = DAYS_WITHOUT_FEBRUARY + days_of_month(year, 1)); year++)
        day -= length;
    int month = 0;
    for (; day >= days_of_month(year, month); month++)
        day -= days_of_month(year, month);
    *date = (struct tm){time % 60, time / 60 % 60, time / 3600, day + 1, month, year - 1900};
}

const char *timestamp_text(char text[TIMESTAMP_TEXT_MAX], int64_t timestamp)
{
    struct tm date;
    gmtime_r(&(time_t){timestamp / SECOND}, &date);
    strftime(text, TIMESTAMP_TEXT_MAX, "%Y-%m-%d %H:%M:%S", &date);
    return text;
}
