/* What a guest may write to a terminal. */
#include "tests/unit/support/unit.h"
#include "worker/escape_filter.h"

#define CSI "\033["

/* The text goes in byte by byte, between two brackets. */
static void assert_filtered(const char *text, const char *expected)
{
    struct escape_filter filter = {0};
    autobuffer struct buffer out = {0};
    escape_filter_pass(&filter, "<", 1, &out);
    for (; *text; text++)
        escape_filter_pass(&filter, text, 1, &out);
    escape_filter_pass(&filter, ">", 1, &out);
    assert_int_equal(buffer_data(&out)[out.size - 1], '>');
    buffer_data(&out)[out.size - 1] = '\0';
    assert_string_equal(buffer_data(&out) + 1, expected);
}

static void assert_dropped(const char *const *texts)
{
    for (; *texts; texts++)
        assert_filtered(*texts, "");
}

TEST(test_what_only_draws_passes_unchanged)
{
    static const char *const texts[] = {
        "plain\t\xc3\x9b \xe2\x82\xac \xf0\x9f\x98\x80\r\n\a\b",
        CSI "H" CSI "2J" CSI "24;80H" CSI "K" CSI "3L" CSI "1;23r" CSI "4h" CSI "5 q",
        CSI "m" CSI "1;38;5;11m" CSI "48;2;11;12;255m" CSI "4:3m",
        CSI "?1049h" CSI "?1h\033=" CSI "?1006;1000h" CSI "?2004h" CSI "?25l",
        "\033(0lqk\033(B\0337\033M\0338",
    };
    for (size_t i = 0; i < COUNT(texts); i++)
        assert_filtered(texts[i], texts[i]);
}

TEST(test_no_query_passes)
{
    assert_dropped((const char *[]){"\005",
                                    "\033Z",
                                    CSI "c",
                                    CSI ">c",
                                    CSI "6n",
                                    CSI "?6n",
                                    CSI "21t",
                                    CSI ">q",
                                    CSI "?u",
                                    CSI "?4m",
                                    CSI "x",
                                    CSI "?2004$p",
                                    CSI "?1;1S",
                                    CSI "?1004h",
                                    CSI "?25;1004h",
                                    CSI "1;1;1;1;1T",
                                    "\033]11;?\a",
                                    "\033P$qm\033\\",
                                    "\033P+q544e\033\\",
                                    NULL});
}

TEST(test_nothing_passes_that_acts_on_the_host)
{
    assert_dropped((const char *[]){
        "\033]52;c;YQ==\a", "\033]1337;File=name=YQ==:YQ==\a", "\033]5113;ac=send\033\\",
        "\033_Gt=f;L2V0Yw==\033\\", "\033]8;;file:///etc\033\\", "\033]0;title\a",
        "\033ktitle\033\\", "\033Ptmux;\033\033]52;c;YQ==\a\033\\", CSI "5i", CSI "8;1;1t",
        CSI "3J", CSI "?3h", "\033c", CSI "99999b", NULL});
    assert_filtered("**\030B00", "**B00");
}

TEST(test_terminal_cannot_be_led_to_decode_otherwise)
{
    assert_dropped((const char *[]){"\016", "\033%@", "\033 G", CSI "11m", CSI "38;012m",
                                    CSI "38;7;11m", CSI "3h", "\xc2\x9b", NULL});
    assert_filtered("\x9b"
                    "6n \xe0\x82\x9b \xe2\x82",
                    "?6n ?? ?");
}

TEST(test_dropping_joins_no_parts_into_a_sequence)
{
    assert_filtered("\033" CSI "c[6n", "[6n");
    assert_filtered(CSI "6" CSI "cn", "n");
    assert_filtered(CSI "6\005n", "");
    assert_filtered(CSI "1\n;2H", "\n" CSI "1;2H");
    char overlong[4 * MAX_SEQUENCE] = CSI;
    memset(overlong + 2, '0', sizeof overlong - 4);
    overlong[sizeof overlong - 2] = 'm';
    assert_filtered(overlong, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_what_only_draws_passes_unchanged),
        cmocka_unit_test(test_no_query_passes),
        cmocka_unit_test(test_nothing_passes_that_acts_on_the_host),
        cmocka_unit_test(test_terminal_cannot_be_led_to_decode_otherwise),
        cmocka_unit_test(test_dropping_joins_no_parts_into_a_sequence),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
