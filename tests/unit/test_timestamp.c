/* The dates of events are those that libc would give. */
#include <time.h>

#include "base/timestamp.h"
#include "tests/unit/support/unit.h"

TEST(test_every_day_until_2401_has_the_date_that_gmtime_gives)
{
    for (time_t seconds = 0; seconds < INT64_C(431) * 366 * 86400; seconds += 86399) {
        struct tm ours, theirs;
        timestamp_split(seconds * 1000000 + 999999, &ours);
        assert_non_null(gmtime_r(&seconds, &theirs));
        assert_memory_equal(&ours, &theirs, offsetof(struct tm, tm_wday));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_day_until_2401_has_the_date_that_gmtime_gives),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
