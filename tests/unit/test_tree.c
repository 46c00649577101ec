/* Trees: their paths, their limits, and the way from files to entries. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file/io.h"
#include "proto/tree/pack.h"
#include "proto/tree/unpack.h"
#include "tests/unit/support/entries.h"
#include "tests/unit/support/scratch.h"
#include "tests/unit/support/unit.h"

static struct scratch scratch;
static struct error error;
static struct buffer tree;
static struct buffer listing; /* a line "KIND PATH=BYTES" for each entry */
static struct tree_entry last_entry;

static bool list_begin(void *owner, const struct tree_entry *entry, const char *path,
                       struct error *failure UNUSED)
{
    static const char *const kinds[] = {"file", "program", "folder", "link"};
    const char *kind =
        entry->kind == TREE_REFUSED ? refusal_name(entry->refusal) : kinds[entry->kind];
    char line[TREE_MAX_PATH + 32];
    buffer_append(owner, line, (size_t)snprintf(line, sizeof line, "%s %s=", kind, path));
    return true;
}

static bool list_bytes(void *owner, const char *data, size_t size, struct error *failure UNUSED)
{
    buffer_append(owner, data, size);
    return true;
}

static bool list_end(void *owner, const struct tree_entry *entry, const char *path,
                     struct error *failure UNUSED)
{
    assert_int_equal(strlen(path), entry->path_size);
    buffer_append(owner, "\n", 1);
    last_entry = *entry;
    return true;
}

/* Unpacks the tree in pieces, into the listing. */
static bool list(uint64_t max_bytes, size_t piece)
{
    static const struct unpack_sink sink = {list_begin, list_bytes, list_end};
    struct unpack unpack;
    buffer_free(&listing);
    unpack_begin(&unpack, max_bytes, &sink, &listing);
    for (size_t at = 0; at < tree.size; at += piece)
        if (!unpack_write(&unpack, buffer_data(&tree) + at, MIN(piece, tree.size - at), &error))
            return false;
    return unpack_end(&unpack, &error);
}

static bool listed(const char *line)
{
    return memmem(buffer_data(&listing), listing.size, line, strlen(line));
}

/* Packs the scratch folder's contents in small pieces, and lists them. */
static void round_trip(struct pack_options options)
{
    const struct pack_source source = {scratch.path, ""};
    struct pack pack;
    options.sources = &source;
    options.source_count = 1;
    pack_begin(&pack, &options);
    buffer_free(&tree);
    for (size_t size = 7; size == 7; tree.size += size)
        assert_true(pack_read(&pack, buffer_reserve(&tree, 7), 7, &size, &error));
    pack_end(&pack);
    assert_true(list(UINT64_MAX, 5));
}

static int set_up(void **state UNUSED)
{
    scratch_open(&scratch);
    buffer_free(&tree);
    return 0;
}

static int tear_down(void **state UNUSED)
{
    scratch_close(&scratch);
    return 0;
}

TEST(test_path_must_stay_beneath_its_folder)
{
    static const char *const good[] = {"a", "a/b", "...", ".a", "..a/b..", "a b/\\"};
    static const char *const bad[] = {"",     ".",    "..",     "/",    "/a",  "a/",
                                      "a//b", "../a", "a/../b", "a/..", "./a", "a/."};
    for (size_t i = 0; i < COUNT(good); i++)
        assert_true(tree_path_is_valid(good[i], strlen(good[i])));
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_false(tree_path_is_valid(bad[i], strlen(bad[i])));
    assert_false(tree_path_is_valid("..\0a", 4));
}

TEST(test_path_is_limited_in_name_length_and_depth)
{
    char path[TREE_MAX_PATH + 1];
    memset(path, 'a', sizeof path);
    assert_true(tree_path_is_valid(path, NAME_MAX));
    assert_false(tree_path_is_valid(path, NAME_MAX + 1));
    for (size_t i = 150; i < TREE_MAX_PATH; i += 150)
        path[i] = '/';
    assert_true(tree_path_is_valid(path, TREE_MAX_PATH));
    assert_false(tree_path_is_valid(path, TREE_MAX_PATH + 1));
    for (size_t i = 1; i < 2 * TREE_MAX_DEPTH; i += 2)
        path[i] = '/';
    assert_true(tree_path_is_valid(path, 2 * TREE_MAX_DEPTH - 1));
    assert_false(tree_path_is_valid(path, 2 * TREE_MAX_DEPTH + 1));
}

TEST(test_files_keep_their_kind_contents_and_time)
{
    assert_int_equal(mkdirat(scratch.fd, "d", 0777), 0);
    scratch_write(scratch.fd, "d/run", "longer than one piece", 0755);
    assert_int_equal(utimensat(scratch.fd, "d/run", (struct timespec[]){{0}, {1234, 56}}, 0), 0);
    round_trip((struct pack_options){.max_bytes = 100});
    assert_buffer(listing, "folder d=\nprogram d/run=longer than one piece\n");
    assert_int_equal(last_entry.seconds, 1234);
}

TEST(test_links_are_never_followed_and_special_files_never_opened)
{
    assert_int_equal(symlinkat(".", scratch.fd, "loop"), 0);
    assert_int_equal(mkfifoat(scratch.fd, "fifo", 0666), 0);
    round_trip((struct pack_options){.max_bytes = 100});
    assert_true(listed("symlink loop=\n") && listed("special fifo=\n") && !listed("loop/"));
    round_trip((struct pack_options){.max_bytes = 100, .keep_symlinks = true});
    assert_true(listed("link loop=.\n"));
}

TEST(test_file_over_the_byte_limit_is_refused_by_name)
{
    scratch_write(scratch.fd, "a", "12345", 0644);
    round_trip((struct pack_options){.max_bytes = 5});
    assert_buffer(listing, "file a=12345\n");
    round_trip((struct pack_options){.max_bytes = 4});
    assert_buffer(listing, "too_large a=\n");
    scratch_write(scratch.fd, "b", "12345", 0644);
    round_trip((struct pack_options){.max_bytes = 9});
    assert_true(listed("=12345\n") && listed("too_large"));
}

TEST(test_deep_folder_is_cut_off_where_a_tree_still_holds_it)
{
    char path[PATH_MAX + 256], *end = stpcpy(path, scratch.path);
    for (int i = 0; i < TREE_MAX_DEPTH + 5; i++)
        end = stpcpy(end, "/d");
    assert_true(io_make_folders(path, 0777));
    round_trip((struct pack_options){0});
    assert_true(listed("too_deep d/"));
    assert_int_equal(last_entry.path_size, 2 * TREE_MAX_DEPTH - 1);
}

TEST(test_file_that_shrinks_while_it_is_packed_is_an_error)
{
    struct pack pack;
    char data[sizeof(struct tree_entry) + 2];
    size_t size;
    scratch_write(scratch.fd, "a", "12345", 0644);
    const struct pack_source source = {scratch.path, ""};
    pack_begin(&pack, &(struct pack_options){&source, 1, 100});
    assert_true(pack_read(&pack, data, sizeof data, &size, &error));
    close(openat(scratch.fd, "a", O_WRONLY | O_TRUNC));
    assert_false(pack_read(&pack, data, sizeof data, &size, &error));
    assert_error(error, ERROR_INPUT, "shrank");
    pack_end(&pack);
}

TEST(test_pieces_of_any_size_give_the_same_entries)
{
    entries_add(&tree, TREE_FILE, "empty", "");
    entries_add(&tree, TREE_FILE, "a", "text");
    for (size_t piece = 1; piece <= tree.size; piece++) {
        assert_true(list(4, piece));
        assert_buffer(listing, "file empty=\nfile a=text\n");
    }
}

TEST(test_tree_that_stops_within_an_entry_is_refused)
{
    entries_add(&tree, TREE_FILE, "name", "text");
    while (--tree.size > 0) {
        assert_false(list(100, 100));
        assert_error(error, ERROR_GUEST, "in the middle");
    }
}

TEST(test_malformed_entry_never_reaches_the_sink)
{
    static const struct {
        struct tree_entry entry;
        const char *path, *words;
    } cases[] = {
        {{.kind = TREE_KINDS}, "a", "no known kind"},
        {{.kind = TREE_REFUSED, .refusal = REFUSALS}, "a", "no known kind"},
        {{1, .kind = TREE_FOLDER}, "a", "no known kind"},
        {{0}, "", "0 bytes"},
        {{0}, "../a", "bad path"},
        {{11}, "a", "more bytes"},
        {{UINT64_MAX}, "a", "more bytes"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        buffer_free(&tree);
        entries_add_header(&tree, cases[i].entry, cases[i].path);
        assert_false(list(10, 100));
        assert_error(error, ERROR_GUEST, cases[i].words);
        assert_int_equal(listing.size, 0);
    }
}

TEST(test_only_one_refusal_may_follow_the_most_entries)
{
    for (int i = 0; i < TREE_MAX_ENTRIES; i++)
        entries_add(&tree, TREE_FOLDER, "a", "");
    size_t full = tree.size;
    entries_add(&tree, TREE_REFUSED, "a", "");
    assert_true(list(0, MIB));
    entries_add(&tree, TREE_REFUSED, "a", "");
    assert_false(list(0, MIB));
    tree.size = full;
    entries_add(&tree, TREE_FOLDER, "a", "");
    assert_false(list(0, MIB));
    assert_error(error, ERROR_GUEST, "more than");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_WITH_FIXTURE(test_path_must_stay_beneath_its_folder),
        UNIT_WITH_FIXTURE(test_path_is_limited_in_name_length_and_depth),
        UNIT_WITH_FIXTURE(test_files_keep_their_kind_contents_and_time),
        UNIT_WITH_FIXTURE(test_links_are_never_followed_and_special_files_never_opened),
        UNIT_WITH_FIXTURE(test_file_over_the_byte_limit_is_refused_by_name),
        UNIT_WITH_FIXTURE(test_deep_folder_is_cut_off_where_a_tree_still_holds_it),
        UNIT_WITH_FIXTURE(test_file_that_shrinks_while_it_is_packed_is_an_error),
        UNIT_WITH_FIXTURE(test_pieces_of_any_size_give_the_same_entries),
        UNIT_WITH_FIXTURE(test_tree_that_stops_within_an_entry_is_refused),
        UNIT_WITH_FIXTURE(test_malformed_entry_never_reaches_the_sink),
        UNIT_WITH_FIXTURE(test_only_one_refusal_may_follow_the_most_entries),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
