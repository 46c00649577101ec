/* Large JSON is parsed and written in slices, and comes out the same. */
#include "base/fiber.h"
#include "base/json.h"
#include "tests/unit/support/unit.h"

struct work {
    struct fiber fiber;
    struct buffer text;
    json_t *value;
};

static void write_value(void *argument)
{
    struct work *work = argument;
    json_append(&work->text, work->value, 0);
}

static void parse_text(void *argument)
{
    struct work *work = argument;
    work->value = json_parse(buffer_data(&work->text), work->text.size, 0, NULL);
}

/* Runs both fibers in turn until they have ended, and returns how often both were paused. */
static size_t run_both(struct work works[2], void (*function)(void *))
{
    size_t pauses = 0;
    for (size_t i = 0; i < 2; i++)
        fiber_run(&works[i].fiber, function, &works[i]);
    while (fiber_is_paused(&works[0].fiber) || fiber_is_paused(&works[1].fiber)) {
        pauses += fiber_is_paused(&works[0].fiber) && fiber_is_paused(&works[1].fiber);
        for (size_t i = 0; i < 2; i++)
            if (fiber_is_paused(&works[i].fiber))
                fiber_run(&works[i].fiber, function, &works[i]);
    }
    return pauses;
}

/* No machine gets through these in one slice, and a slower one only pauses more often. */
TEST(test_two_fibers_take_turns_with_large_json)
{
    struct work works[2] = {{.value = json_array()}, {.value = json_array()}};
    json_t *originals[] = {works[0].value, works[1].value};
    for (int i = 0; i < 200000; i++)
        json_push(works[i % 2].value, json_sprintf("the value numbered\n%d", i));
    assert_true(run_both(works, write_value) > 0);
    assert_true(run_both(works, parse_text) > 0);
    for (size_t i = 0; i < 2; i++) {
        assert_true(json_equal(works[i].value, originals[i]));
        json_decref(originals[i]);
        json_decref(works[i].value);
        buffer_free(&works[i].text);
    }
}

static void write_after_the_slice(void *argument)
{
    usleep(10000);
    write_value(argument);
    json_decref(((struct work *)argument)->value);
    parse_text(argument);
}

TEST(test_small_json_never_pauses)
{
    struct work work = {.value = json_pack("{s:s}", "type", "call")};
    fiber_run(&work.fiber, write_after_the_slice, &work);
    assert_false(fiber_is_paused(&work.fiber));
    assert_true(field_is(work.value, "type", "call"));
    json_decref(work.value);
    buffer_free(&work.text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_two_fibers_take_turns_with_large_json),
        cmocka_unit_test(test_small_json_never_pauses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
