/* The codec of frames. */
#include "proto/frame.h"
#include "tests/unit/support/unit.h"

static char bytes[64 * KIB];
static struct frame frame;

TEST(test_frame_is_partial_until_its_last_byte)
{
    frame_encode(bytes + 1, FRAME_DATA, 70000, STREAM_STDERR, 5);
    for (size_t size = 0; size < sizeof frame + 5; size++)
        assert_int_equal(frame_decode(bytes + 1, size, &frame), FRAME_PARTIAL);
    assert_int_equal(frame_decode(bytes + 1, sizeof frame + 5, &frame), FRAME_WHOLE);
    const struct frame expected = {5, 70000, FRAME_DATA, STREAM_STDERR};
    assert_memory_equal(&frame, &expected, sizeof frame);
}

TEST(test_oversized_frame_is_known_by_its_header)
{
    frame_encode(bytes, FRAME_DATA, 1, 0, FRAME_MAX_PAYLOAD);
    assert_int_equal(frame_decode(bytes, sizeof bytes, &frame), FRAME_WHOLE);
    frame_encode(bytes, FRAME_DATA, 1, 0, FRAME_MAX_PAYLOAD + 1);
    assert_int_equal(frame_decode(bytes, sizeof frame, &frame), FRAME_OVERSIZED);
    frame_encode(bytes, FRAME_DATA, 1, 0, UINT32_MAX);
    assert_int_equal(frame_decode(bytes, sizeof frame, &frame), FRAME_OVERSIZED);
}

TEST(test_payload_must_have_exactly_its_size)
{
    char out[4] = "---";
    assert_false(frame_unpack(&(struct frame){2}, "ab", out, 3));
    assert_false(frame_unpack(&(struct frame){4}, "abcd", out, 3));
    assert_string_equal(out, "---");
    assert_true(frame_unpack(&(struct frame){3}, "abc", out, 3));
    assert_string_equal(out, "abc");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_frame_is_partial_until_its_last_byte),
        cmocka_unit_test(test_oversized_frame_is_known_by_its_header),
        cmocka_unit_test(test_payload_must_have_exactly_its_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
