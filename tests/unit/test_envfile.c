/* The syntax of --env-file. */
#include "config/envfile.h"
#include "tests/unit/support/unit.h"

static struct error error;

/* Joins the variables, each followed by "|". */
static bool parse(const char *text, size_t size, struct buffer *joined)
{
    autobuffer struct buffer copy = {0};
    autobuffer struct buffer variables = {0};
    buffer_append(&copy, text, size);
    bool parsed = envfile_parse(&copy, "test.env", &variables, &error);
    for (size_t i = 0; i < variables.size / sizeof(char *); i++) {
        autofree char *variable = ((char **)buffer_data(&variables))[i];
        buffer_append(joined, variable, strlen(variable));
        buffer_append(joined, "|", 1);
    }
    return parsed;
}

static void assert_gives(const char *text, const char *expected)
{
    autobuffer struct buffer joined = {0};
    assert_true(parse(text, strlen(text), &joined));
    assert_buffer(joined, expected);
}

static void assert_refused(const char *text, const char *words)
{
    autobuffer struct buffer joined = {0};
    assert_false(parse(text, strlen(text), &joined));
    assert_error(error, ERROR_INPUT, words);
    assert_null(strstr(error.message, "secret"));
}

TEST(test_blanks_comments_and_export_are_passed_over)
{
    assert_gives("", "");
    assert_gives("# note\n\n  A = 1 2 \t# note\nexport B=\nexport=3", "A=1 2|B=|export=3|");
}

TEST(test_hash_begins_a_comment_only_after_a_blank)
{
    assert_gives("A=x#y\nB=#z\nC= #z\nD='x #y' #z", "A=x#y|B=#z|C=|D=x #y|");
}

TEST(test_only_double_quotes_have_escapes)
{
    assert_gives("A=\"\\n\\t\\\"\\\\\\$\\q\"", "A=\n\t\"\\$\\q|");
    assert_gives("A='\\n\\'\nB=\\n", "A=\\n\\|B=\\n|");
}

TEST(test_nothing_is_expanded)
{
    assert_gives("A=1\nB=$A\nC=\"${A}=`x`\"", "A=1|B=$A|C=${A}=`x`|");
}

TEST(test_quoted_value_may_span_lines)
{
    assert_gives("A=\"1\n2\"\nB=3\n", "A=1\n2|B=3|");
}

TEST(test_file_from_windows_reads_the_same)
{
    assert_gives("\xef\xbb\xbfX=1\r\nY='2\r\n3'\rZ=4\r\n", "X=1|Y=2\n3|Z=4|");
}

TEST(test_error_names_the_line_and_never_the_value)
{
    assert_refused("A=1\n\nsecret\n", "'test.env', line 3: expected NAME=VALUE");
    assert_refused("=secret", "line 1: expected NAME=VALUE");
    assert_refused("A=1\nB=\"secret\n\n\\", "line 2: a quote is never closed");
    assert_refused("A='\n'secret", "line 2: there is text after");
}

TEST(test_other_encodings_are_refused)
{
    autobuffer struct buffer joined = {0};
    assert_false(parse("A\0=\0", 4, &joined));
    assert_error(error, ERROR_INPUT, "not UTF-8");
    assert_refused("A=secret\xe9", "not UTF-8");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_blanks_comments_and_export_are_passed_over),
        cmocka_unit_test(test_hash_begins_a_comment_only_after_a_blank),
        cmocka_unit_test(test_only_double_quotes_have_escapes),
        cmocka_unit_test(test_nothing_is_expanded),
        cmocka_unit_test(test_quoted_value_may_span_lines),
        cmocka_unit_test(test_file_from_windows_reads_the_same),
        cmocka_unit_test(test_error_names_the_line_and_never_the_value),
        cmocka_unit_test(test_other_encodings_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
