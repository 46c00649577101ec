/* Making bytes safe to show. */
#include "base/text.h"
#include "tests/unit/support/unit.h"

#define REPLACEMENT "\xef\xbf\xbd"
#define ORDINARY "a \\ \xc3\xa9 \xe2\x82\xac \xf0\x9f\x98\x80 \xf4\x8f\xbf\xbf"

static void assert_repaired(const char *text, const char *expected)
{
    autobuffer struct buffer out = {0};
    assert_int_equal(text_repair(&out, text, strlen(text)), strcmp(text, expected) == 0);
    assert_buffer(out, expected);
}

static void assert_escaped(const char *text, const char *expected, bool has_controls)
{
    autobuffer struct buffer out = {0};
    text_escape(&out, text, strlen(text));
    assert_buffer(out, expected);
    assert_int_equal(text_has_controls(text, strlen(text)), has_controls);
}

TEST(test_ordinary_text_is_left_alone)
{
    assert_repaired(ORDINARY "\n\033", ORDINARY "\n\033");
    assert_escaped(ORDINARY, ORDINARY, false);
}

TEST(test_each_invalid_byte_is_replaced)
{
    assert_repaired("x\xffy\x80z", "x" REPLACEMENT "y" REPLACEMENT "z");
    assert_repaired("\xc3(", REPLACEMENT "(");
}

TEST(test_overlong_forms_surrogates_and_points_beyond_unicode_are_invalid)
{
    assert_repaired("\xc0\xaf", REPLACEMENT REPLACEMENT);
    assert_repaired("\xe0\x9f\xbf", REPLACEMENT REPLACEMENT REPLACEMENT);
    assert_repaired("\xed\xa0\x80", REPLACEMENT REPLACEMENT REPLACEMENT);
    assert_repaired("\xf4\x90\x80\x80", REPLACEMENT REPLACEMENT REPLACEMENT REPLACEMENT);
}

TEST(test_character_is_not_read_beyond_the_size)
{
    autobuffer struct buffer out = {0};
    assert_false(text_repair(&out, "\xe2\x82\xac", 2));
    assert_buffer(out, REPLACEMENT REPLACEMENT);
}

TEST(test_what_a_terminal_would_obey_is_escaped)
{
    assert_escaped("\033[2J\r\n\x7f", "\\x1b[2J\\x0d\\x0a\\x7f", true);
    assert_escaped("\xc2\x9b", "\\xc2\\x9b", true);
    assert_escaped("\xe2\x80\xae\xe2\x80\xac", "\\xe2\\x80\\xae\\xe2\\x80\\xac", true);
    assert_escaped("\xe2\x81\xa6\xe2\x81\xa9", "\\xe2\\x81\\xa6\\xe2\\x81\\xa9", true);
}

TEST(test_invalid_byte_is_escaped_but_is_no_control)
{
    assert_escaped("caf\xe9", "caf\\xe9", false);
}

TEST(test_size_is_shown_in_its_largest_unit)
{
    assert_string_equal(SIZE_TEXT(1023), "1023 bytes");
    assert_string_equal(SIZE_TEXT(KIB), "1 KiB");
    assert_string_equal(SIZE_TEXT(1536 * MIB), "1.5 GiB");
}

TEST(test_path_is_within_a_folder_by_whole_names)
{
    assert_true(text_is_within("a/b", "a/b"));
    assert_true(text_is_within("a/b/c", "a/b/"));
    assert_true(text_is_within("/a", "/"));
    assert_false(text_is_within("a/bc", "a/b"));
    assert_false(text_is_within("a", "a/b"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_ordinary_text_is_left_alone),
        cmocka_unit_test(test_each_invalid_byte_is_replaced),
        cmocka_unit_test(test_overlong_forms_surrogates_and_points_beyond_unicode_are_invalid),
        cmocka_unit_test(test_character_is_not_read_beyond_the_size),
        cmocka_unit_test(test_what_a_terminal_would_obey_is_escaped),
        cmocka_unit_test(test_invalid_byte_is_escaped_but_is_no_control),
        cmocka_unit_test(test_size_is_shown_in_its_largest_unit),
        cmocka_unit_test(test_path_is_within_a_folder_by_whole_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
