/* Filters made from tables, each tried on a child with calls that do nothing. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/confine/seccomp.h"
#include "tests/unit/support/unit.h"

#define KILLED (-SIGSYS)

static const struct syscall_rule first[] = {
    {SYS_exit_group, "end"},
    {SYS_getpid, "one value", ARGUMENT_IS(0, 5)},
    {SYS_getpid, "or another", ARGUMENT_IS(0, -1)},
    {SYS_getuid, "none of some bits", ARGUMENT_LACKS(1, 6)},
};
static const struct syscall_rule second[] = {
    {SYS_getppid, "any arguments"},
    {SYS_getgid, "an error", .refuse_with = EXDEV},
    {500, "a range", .through = 502, .refuse_with = EDOM},
    {SYS_getegid, "a rule after the range"},
};
static const struct syscall_table tables[] = {{first, COUNT(first)}, {second, COUNT(second)}};

/* Returns the call's errno, 0 if it succeeded, or minus the signal that ended the child. */
static int try_call(uint32_t otherwise, long number, long a, long b)
{
    pid_t child = fork();
    if (child == 0) {
        struct error error;
        prctl(PR_SET_DUMPABLE, 0);
        if (!seccomp_install(tables, COUNT(tables), otherwise, &error))
            _exit(255);
        /* Before _exit(), the sanitiser would make calls of its own. */
        syscall(SYS_exit_group, syscall(number, a, b) < 0 ? errno : 0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

static int call(long number, long a, long b)
{
    return try_call(SECCOMP_RET_KILL_PROCESS, number, a, b);
}

TEST(test_call_in_any_table_is_permitted)
{
    assert_int_equal(call(SYS_getppid, 1, 2), 0);
}

TEST(test_other_calls_get_the_default_action)
{
    assert_int_equal(call(SYS_gettid, 0, 0), KILLED);
    assert_int_equal(try_call(SECCOMP_RET_ERRNO | EPERM, SYS_gettid, 0, 0), EPERM);
}

TEST(test_rules_for_one_call_are_alternatives)
{
    assert_int_equal(call(SYS_getpid, 5, 0), 0);
    assert_int_equal(call(SYS_getpid, -1, 0), 0);
    assert_int_equal(call(SYS_getpid, 4, 5), KILLED);
}

TEST(test_refused_argument_is_not_taken_for_a_calls_number)
{
    assert_int_equal(call(SYS_getpid, SYS_getppid, 0), KILLED);
}

TEST(test_any_forbidden_bit_is_refused)
{
    assert_int_equal(call(SYS_getuid, 6, 9), 0);
    assert_int_equal(call(SYS_getuid, 0, 2), KILLED);
    assert_int_equal(call(SYS_getuid, 0, 4), KILLED);
}

TEST(test_rule_can_fail_a_call_with_an_errno)
{
    assert_int_equal(call(SYS_getgid, 0, 0), EXDEV);
}

TEST(test_rule_can_cover_a_range_of_calls)
{
    assert_int_equal(call(499, 0, 0), KILLED);
    assert_int_equal(call(500, 0, 0), EDOM);
    assert_int_equal(call(502, 0, 0), EDOM);
    assert_int_equal(call(503, 0, 0), KILLED);
    assert_int_equal(call(__X32_SYSCALL_BIT | 501, 0, 0), KILLED);
    assert_int_equal(call(SYS_getegid, 0, 0), 0);
}

TEST(test_x32_number_of_a_permitted_call_is_refused)
{
    assert_int_equal(call(__X32_SYSCALL_BIT | SYS_getppid, 0, 0), KILLED);
}

TEST(test_too_many_rules_are_an_error)
{
    static const struct syscall_rule many[1000];
    const struct syscall_table table = {many, COUNT(many)};
    struct error error;
    assert_false(seccomp_install(&table, 1, SECCOMP_RET_ALLOW, &error));
    assert_error(error, ERROR_HOST, "more than");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_call_in_any_table_is_permitted),
        cmocka_unit_test(test_other_calls_get_the_default_action),
        cmocka_unit_test(test_rules_for_one_call_are_alternatives),
        cmocka_unit_test(test_refused_argument_is_not_taken_for_a_calls_number),
        cmocka_unit_test(test_any_forbidden_bit_is_refused),
        cmocka_unit_test(test_rule_can_fail_a_call_with_an_errno),
        cmocka_unit_test(test_rule_can_cover_a_range_of_calls),
        cmocka_unit_test(test_x32_number_of_a_permitted_call_is_refused),
        cmocka_unit_test(test_too_many_rules_are_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
