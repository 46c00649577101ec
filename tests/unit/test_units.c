/* Numbers as people type them. */
#include "base/units.h"
#include "tests/unit/support/unit.h"

#define assert_parses(parse, text, expected)                                                       \
    do {                                                                                           \
        uint64_t parsed;                                                                           \
        assert_true(parse(text, &parsed));                                                         \
        assert_int_equal(parsed, expected);                                                        \
    } while (0)

TEST(test_sizes_are_in_powers_of_1024_however_they_are_spelt)
{
    assert_parses(units_parse_size, "100", 100);
    assert_parses(units_parse_size, "512M", 512 * MIB);
    assert_parses(units_parse_size, "1.5g", 1536 * MIB);
    assert_parses(units_parse_size, "2GB", 2 * GIB);
    assert_parses(units_parse_size, "2 GiB", 2 * GIB);
    assert_parses(units_parse_size, ".5Ki", 512);
}

TEST(test_bare_time_is_in_seconds)
{
    assert_parses(units_parse_time, "2", 2000);
    assert_parses(units_parse_time, "1.001s", 1001);
    assert_parses(units_parse_time, "500ms", 500);
    assert_parses(units_parse_time, "2m", 120000);
    assert_parses(units_parse_time, "0.5h", 1800000);
}

TEST(test_leading_zero_is_not_octal)
{
    assert_parses(units_parse_count, "010", 10);
}

TEST(test_what_only_strtod_would_take_is_refused)
{
    static const char *const texts[] = {"",    ".",  "-1", "+1",    "1e3", "0x10", "inf",
                                        "nan", " 1", "1 ", "1.2.3", "1.",  "M",    "1,5"};
    uint64_t value;
    for (size_t i = 0; i < COUNT(texts); i++)
        assert_false(units_parse_count(texts[i], &value) || units_parse_size(texts[i], &value) ||
                     units_parse_time(texts[i], &value));
}

TEST(test_wrong_unit_or_a_part_of_the_smallest_is_refused)
{
    uint64_t value;
    assert_false(units_parse_count("1K", &value) || units_parse_count("1.5", &value));
    assert_false(units_parse_size("1s", &value) || units_parse_size("1.5", &value));
    assert_false(units_parse_time("1G", &value) || units_parse_time("0.5ms", &value));
}

TEST(test_huge_number_does_not_wrap)
{
    uint64_t value;
    assert_false(units_parse_count("18446744073709551617", &value));
    assert_false(units_parse_size("16777216T", &value));
    assert_false(units_parse_time("9999999999999h", &value));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_sizes_are_in_powers_of_1024_however_they_are_spelt),
        cmocka_unit_test(test_bare_time_is_in_seconds),
        cmocka_unit_test(test_leading_zero_is_not_octal),
        cmocka_unit_test(test_what_only_strtod_would_take_is_refused),
        cmocka_unit_test(test_wrong_unit_or_a_part_of_the_smallest_is_refused),
        cmocka_unit_test(test_huge_number_does_not_wrap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
