/* Feeds what the worker reads for evidence: the witness's records, listings of files, and
 * returned markup, whose
 * finding must not depend on how it was cut up.
 * Covers: vmm/worker/witness_decode.c vmm/worker/entries.c vmm/worker/markup.c */
#include "tests/fuzz/support/fuzz.h"
#include "tests/unit/support/sent.h"
#include "worker/entries.h"
#include "worker/markup.h"
#include "worker/witness_decode.h"

void fuzz_one(struct input input)
{
    const char *data = (const char *)input.data;
    struct markup whole = {0}, split = {0};
    markup_scan(&whole, data, input.size);
    for (size_t at = 0; at < input.size; at += 3)
        markup_scan(&split, data + at, MIN(3, input.size - at));
    require(strcmp(whole.url, split.url) == 0);

    struct error error;
    sent_forget();
    require(witness_decode(data, input.size, &error) || error.code == ERROR_GUEST);
    sent_forget();
    entries_decode(1, data, input.size);
    require(sent_count() <= input.size / sizeof(struct builtin_entry) + 1);
}

void fuzz_seeds(void)
{
    static const char *const pages[] = {
        "<p class=a><a href='https://a.example'>x</a><img alt=b src=\"&#104;ttps://b.example/c\">",
        "<style>p { color: red }</style><script>// x\nfetch(`https://a.example`)</script>",
        "<meta content='0; url=//a.example'><style>@import '//b.example';</style>",
        "[a](https://a.example) ![b][c]\n\n[c]: https://b.example",
    };
    struct buffer seed = {0};
    for (size_t i = 0; i < COUNT(pages); i++) {
        buffer_append(&seed, pages[i], strlen(pages[i]));
        fuzz_save(&seed);
    }
    for (int i = 0; i < 2; i++) {
        buffer_append(&seed, &(struct witness_record){.path_size = 2, .detail_size = 1},
                      sizeof(struct witness_record));
        buffer_append(&seed, "/aa", 3);
    }
    fuzz_save(&seed);
    buffer_append(&seed, &(struct builtin_entry){.path_size = 4, .target_size = 1},
                  sizeof(struct builtin_entry));
    buffer_append(&seed, "/a/bc", strlen("/a/bc"));
    fuzz_save(&seed);
}
