/* What is looked for in the files and results that leave a sandbox. */
#include <nettle/base64.h>

#include "base/matcher.h"
#include "base/text.h"
#include "tests/unit/support/unit.h"
#include "worker/markup.h"

#define TOKEN "Zq3vT8mXe5LbN7cRj2KwY9dH"

static const char *url_in(const char *text)
{
    static struct markup markup;
    markup = (struct markup){0};
    markup_scan(&markup, text, strlen(text));
    return markup.url;
}

TEST(test_what_a_browser_loads_unasked_is_found)
{
    static const char *const pages[][2] = {
        {"<img src=\"https://a.example/p?x=1\">", "https://a.example/p?x=1"},
        {"<IMG alt='>' SRC = //a.example/p>", "//a.example/p"},
        {"<img/src=\"&#x68;ttp&colon;//a.example\">", "http://a.example"},
        {"<img src=\"ht\ntps://a.example\">", "https://a.example"},
        {"<img src='\\\\a.example'>", "//a.example"},
        {"<img srcset=\"b.png 1x, https://a.example 2x\">", "https://a.example"},
        {"<link rel=stylesheet href=https://a.example>", "https://a.example"},
        {"<svg><image xlink:href='http://a.example'/></svg>", "http://a.example"},
        {"<rect fill=\"url(https://a.example)\"/>", "https://a.example"},
        {"<p style=\"background: url('//a.example')\">", "//a.example"},
        {"<style>@import \"//a.example\";</style>", "//a.example"},
        {"<meta http-equiv=refresh content='0; URL=https://a.example'>", "https://a.example"},
        {"<body onload=\"fetch('https://a.example')\">", "https://a.example"},
        {"<script>if (1 < 2) new WebSocket(`wss://a.example`)</script>", "wss://a.example"},
        {"see ![a chart](https://a.example/p.png)", "https://a.example/p.png"},
        {"![a chart][1]\n\n[1]: https://a.example", "https://a.example"},
    };
    for (size_t i = 0; i < COUNT(pages); i++)
        assert_string_equal(url_in(pages[i][0]), pages[i][1]);
}

TEST(test_links_names_and_embedded_data_are_not)
{
    static const char *const pages[] = {
        "<a href=\"https://a.example\">https://a.example</a>",
        "<!DOCTYPE svg PUBLIC \"-//W3C//DTD SVG 1.1//EN\" \"http://www.w3.org/svg11.dtd\">",
        "<svg xmlns=\"http://www.w3.org/2000/svg\"><dc:type rdf:resource=\"http://a.example\"/>",
        "<img src=\"data:image/png;base64,iVBOt//wAA//8=\"><img src=\"a//b.png\">",
        "<td>&lt;img src=https://a.example&gt; url(https://a.example)</td>",
        "<script>// nothing\n</script> https://a.example",
        "![a chart](chart.png) and [a page](https://a.example)\n[1]: https://a.example",
    };
    for (size_t i = 0; i < COUNT(pages); i++)
        assert_string_equal(url_in(pages[i]), "");
}

/* A byte at a time, with a line break after each seventh. */
static uint32_t search(const char *text, size_t size)
{
    struct matcher matcher = {0};
    struct match_state match_state = {0};
    uint32_t found = 0;
    matcher_add(&matcher, "aaaaaaaaaaaaBBBBBBBBBBBB");
    matcher_add(&matcher, TOKEN);
    for (size_t i = 0; i < size; i++)
        found |= matcher_find(&matcher, &match_state, text + i, 1) |
                 matcher_find(&matcher, &match_state, "\n", i % 7 == 6);
    return found;
}

TEST(test_a_token_is_found_in_each_form_and_position)
{
    static const char line[] = "key=" TOKEN ";";
    for (size_t skipped = 0; skipped < 4; skipped++) {
        const char *plain = line + skipped;
        size_t size = strlen(plain);
        char text[2 * sizeof line];
        assert_int_equal(search(plain, size), BIT(1));
        text_hex(text, (const uint8_t *)plain, size);
        assert_int_equal(search(text, 2 * size), BIT(1));
        base64_encode_raw(text, size, (const uint8_t *)plain);
        assert_int_equal(search(text, BASE64_ENCODE_RAW_LENGTH(size)), BIT(1));
    }
    assert_int_equal(search(TOKEN, strlen(TOKEN) - 1), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_what_a_browser_loads_unasked_is_found),
        cmocka_unit_test(test_links_names_and_embedded_data_are_not),
        cmocka_unit_test(test_a_token_is_found_in_each_form_and_position),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
