/* A cell's results, on their way from the link to the broker. */
#include <sys/socket.h>

#include "base/file/io.h"
#include "proto/results.h"
#include "tests/unit/support/pattern.h"
#include "tests/unit/support/sent.h"
#include "tests/unit/support/unit.h"
#include "worker/json_form.h"
#include "worker/parts.h"

#define OPERATION 3

static struct buffer results;

static void add(uint32_t kind, uint32_t claimed, size_t size)
{
    buffer_append(&results, &(struct part_header){kind, claimed}, sizeof(struct part_header));
    buffer_append(&results, pattern_at(0), size);
}

/* Sends the results in frames of `piece` bytes. Returns the last message. */
static const struct message *send_results(size_t piece)
{
    struct loop loop = {0};
    struct link link;
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    sent_forget();
    link_open(&link, &loop, ends[0], NULL, NULL);
    parts_attach(&link, OPERATION, NULL);
    for (size_t size = 1; size > 0; buffer_consume(&results, size)) {
        char header[sizeof(struct frame)];
        size = MIN(piece, results.size);
        frame_encode(header, size ? FRAME_DATA : FRAME_END, OPERATION, STREAM_RESULTS, size);
        assert_true(io_write_all(ends[1], header, sizeof header));
        assert_true(io_write_all(ends[1], buffer_data(&results), size));
        loop_once(&loop, 0);
    }
    /* Whatever the task wrote, the guest is not blamed and the channel is not reset. */
    assert_true(!link.failed && !link.channels && link.out.size == 0);
    link_close(&link);
    loop_free(&loop);
    close(ends[1]);
    const struct message *last = &sent_at(sent_count() - 1)->message;
    assert_int_equal(last->type, MESSAGE_PARTS_END);
    return last;
}

static void assert_ending(const struct message *last, size_t before, bool cut_short)
{
    assert_int_equal(sent_count() - 1, before);
    assert_int_equal(last->cut_short, cut_short);
}

TEST(test_parts_arrive_whole_however_they_are_cut)
{
    static const size_t pieces[] = {1, 7, 5000, FRAME_MAX_PAYLOAD};
    for (size_t i = 0; i < COUNT(pieces); i++) {
        add(PART_READY, 0, 0);
        add(PART_PNG, 10000, 10000);
        assert_false(send_results(pieces[i])->cut_short);
        uint64_t position = 0;
        for (size_t j = 0; j + 1 < sent_count(); j++) {
            const struct sent_message *sent = sent_at(j);
            assert_int_equal(sent->message.operation, OPERATION);
            assert_int_equal(sent->message.part.kind, j == 0 ? PART_READY : PART_PNG);
            assert_int_equal(sent->message.part.begins, j < 2);
            assert_true(pattern_follows(&position, sent->data, sent->size));
        }
        assert_int_equal(position, 10000);
    }
}

TEST(test_part_that_stops_early_cuts_the_results_short)
{
    add(PART_VALUE, 10, 9);
    assert_ending(send_results(100), 1, true);
}

TEST(test_half_a_header_cuts_the_results_short)
{
    add(PART_VALUE, 1, 1);
    buffer_append(&results, "x", 1);
    assert_ending(send_results(100), 1, true);
}

TEST(test_unknown_kind_drops_the_rest)
{
    add(PART_KINDS, 1, 1);
    add(PART_VALUE, 1, 1);
    assert_ending(send_results(3), 0, true);
}

TEST(test_part_over_the_byte_limit_is_not_begun)
{
    add(PART_VALUE, 1, 1);
    add(PART_PNG, RESULTS_MAX_BYTES, 10);
    assert_ending(send_results(100), 1, true);
}

TEST(test_parts_beyond_the_most_are_dropped)
{
    for (int extra = 0; extra <= 1; extra++) {
        for (int i = 0; i < RESULTS_MAX_PARTS + extra; i++)
            add(PART_VALUE, 0, 0);
        assert_ending(send_results(1000), RESULTS_MAX_PARTS, extra);
    }
}

static void add_bytes(uint32_t kind, const void *data, size_t size)
{
    buffer_append(&results, &(struct part_header){kind, (uint32_t)size},
                  sizeof(struct part_header));
    buffer_append(&results, data, size);
}

TEST(test_exception_reaches_the_broker_as_three_strings)
{
    add_bytes(PART_ERROR, "Name", 4);
    add_bytes(PART_ERROR, "a\0b\0c\0d", 7);
    assert_ending(send_results(3), 2, false);
    assert_int_equal(sent_at(0)->size, 7);
    assert_memory_equal(sent_at(0)->data, "Name\0\0", 7);
    assert_int_equal(sent_at(1)->size, 6);
    assert_memory_equal(sent_at(1)->data, "a\0b\0c", 6);
}

TEST(test_listing_is_decoded_whole_or_not_at_all)
{
    const struct {
        struct builtin_entry entry;
        char text[8];
    } listing[] = {{{.size = 7, .path_size = 5, .target_size = 3}, "/a/bcto!"},
                   {{.path_size = 8}, "/a\0bcdef"}};
    add_bytes(PART_ENTRIES, listing, sizeof listing);
    add_bytes(PART_ENTRIES, listing, sizeof *listing);
    assert_ending(send_results(5), 2, false);
    assert_int_equal(sent_at(0)->message.part.entry.size, 7);
    assert_memory_equal(sent_at(0)->data, "/a/bc\0to!", 10);
    assert_int_equal(sent_at(1)->message.part.kind, PART_ENTRIES);
}

static void add_text(uint32_t kind, const char *text)
{
    add_bytes(kind, text, strlen(text));
}

/* Whether "[[[0,0,0]]]" or the like passes, after `earlier` values. */
static bool json_passes(size_t depth, size_t zeros, size_t earlier)
{
    autobuffer struct buffer text = {0};
    for (size_t i = 0; i < depth; i++)
        buffer_append(&text, "[", 1);
    for (size_t i = 0; i < zeros; i++)
        buffer_append(&text, "0,", i + 1 < zeros ? 2 : 1);
    for (size_t i = 0; i < depth; i++)
        buffer_append(&text, "]", 1);
    return json_form_rewrite(&text, &earlier);
}

TEST(test_json_is_written_anew_or_dropped)
{
    add_text(PART_JSON, "{\"a\": ");
    add_text(PART_DATA, "{} {}");
    add_text(PART_CHART, "\"\xff\"");
    add_text(PART_JSON, "");
    add_text(PART_JSON, " { \"\\u0061\": [1, \"]\"] } ");
    assert_ending(send_results(3), 1, false);
    assert_int_equal(sent_at(0)->size, strlen("{\"a\":[1,\"]\"]}"));
    assert_memory_equal(sent_at(0)->data, "{\"a\":[1,\"]\"]}", sent_at(0)->size);
}

TEST(test_json_is_bounded_in_depth_and_values)
{
    for (size_t extra = 0; extra <= 1; extra++) {
        assert_int_equal(json_passes(RESULTS_MAX_JSON_DEPTH + extra, 1, 0), !extra);
        assert_int_equal(json_passes(1, RESULTS_MAX_FORM_VALUES - 1 + extra, 0), !extra);
        assert_int_equal(json_passes(1, 1 + extra, RESULTS_MAX_VALUES - 2), !extra);
    }
}

TEST(test_url_is_found_in_each_active_form)
{
    static const struct {
        uint32_t kind;
        const char *text;
    } cases[] = {
        {PART_SVG, "<image href='https://a.example'/>"},
        {PART_MARKDOWN, "![](https://a.example)"},
        {PART_JAVASCRIPT, "'</script>'; fetch('https://a.example')"},
        {PART_EXTRA, "{\"source\": \"\\u0068ttps:\\/\\/a.example\"}"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        add_text(cases[i].kind, cases[i].text);
        assert_ending(send_results(100), 2, false);
        assert_int_equal(sent_at(1)->message.type, MESSAGE_LEAK);
        assert_memory_equal(sent_at(1)->data, "\0https://a.example", sent_at(1)->size);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_parts_arrive_whole_however_they_are_cut),
        cmocka_unit_test(test_part_that_stops_early_cuts_the_results_short),
        cmocka_unit_test(test_half_a_header_cuts_the_results_short),
        cmocka_unit_test(test_unknown_kind_drops_the_rest),
        cmocka_unit_test(test_part_over_the_byte_limit_is_not_begun),
        cmocka_unit_test(test_exception_reaches_the_broker_as_three_strings),
        cmocka_unit_test(test_listing_is_decoded_whole_or_not_at_all),
        cmocka_unit_test(test_parts_beyond_the_most_are_dropped),
        cmocka_unit_test(test_json_is_written_anew_or_dropped),
        cmocka_unit_test(test_json_is_bounded_in_depth_and_values),
        cmocka_unit_test(test_url_is_found_in_each_active_form),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
