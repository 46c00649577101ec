/* What a returned tree can and cannot do to the host's files. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "base/text.h"
#include "tests/unit/support/entries.h"
#include "tests/unit/support/pattern.h"
#include "tests/unit/support/scratch.h"
#include "tests/unit/support/sent.h"
#include "tests/unit/support/unit.h"
#include "worker/receiver.h"

static struct scratch scratch; /* holds "secret", "beside/" and "out/" */
static int out;
static struct receiver receiver;
static struct error error;

static int set_up(void **state UNUSED)
{
    scratch_open(&scratch);
    scratch_write(scratch.fd, "secret", "old", 0644);
    assert_int_equal(mkdirat(scratch.fd, "out", 0777) | mkdirat(scratch.fd, "beside", 0777), 0);
    out = openat(scratch.fd, "out", O_RDONLY | O_DIRECTORY);
    return out < 0;
}

/* No test may change what is outside. */
static int tear_down(void **state UNUSED)
{
    bool untouched = scratch_holds(scratch.fd, "secret", "old") &&
                     scratch_count(scratch.fd, "beside") == 0 &&
                     scratch_count(scratch.fd, ".") == 3;
    close_fd(&out);
    scratch_close(&scratch);
    sent_forget();
    return !untouched;
}

static bool feed(const char *data, size_t size)
{
    return unpack_write(&receiver.unpack, data, size, &error);
}

static bool receive(bool overwrite, enum tree_kind kind, const char *path, const char *text)
{
    autobuffer struct buffer tree = {0};
    entries_add(&tree, kind, path, text);
    sent_forget();
    receiver_begin(&receiver, 1, out, overwrite, 100);
    bool received = feed(buffer_data(&tree), tree.size);
    receiver_end(&receiver);
    return received;
}

static void assert_refused(bool overwrite, enum tree_kind kind, const char *path,
                           enum refusal refusal)
{
    assert_true(receive(overwrite, kind, path, kind == TREE_FOLDER ? "" : "new"));
    assert_int_equal(sent_count(), 1);
    assert_int_equal(sent_at(0)->message.type, MESSAGE_REFUSED);
    assert_int_equal(sent_at(0)->message.refusal, refusal);
    assert_string_equal(sent_at(0)->data, path);
}

static void begin_file(uint64_t size)
{
    autobuffer struct buffer tree = {0};
    entries_add_header(&tree, (struct tree_entry){size}, "file");
    receiver_begin(&receiver, 1, out, true, size);
    assert_true(feed(buffer_data(&tree), tree.size));
}

TEST(test_file_is_written_and_reported_with_its_hash)
{
    char hash[2 * SHA256_SIZE + 1];
    assert_true(receive(false, TREE_FILE, "a/b/c", "abc"));
    assert_true(scratch_holds(out, "a/b/c", "abc"));
    assert_int_equal(sent_at(1)->message.type, MESSAGE_FOLDER);
    assert_string_equal(sent_at(0)->data, "a");
    assert_string_equal(sent_at(1)->data, "a/b");
    assert_int_equal(sent_at(2)->message.type, MESSAGE_FILE);
    assert_int_equal(sent_at(2)->message.file.size, 3);
    text_hex(hash, sent_at(2)->message.file.sha256, SHA256_SIZE);
    assert_string_equal(hash, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST(test_mode_follows_the_umask_and_is_never_setuid)
{
    scratch_write(out, "program", "old", 06777);
    assert_true(receive(true, TREE_PROGRAM, "program", "new"));
    assert_true(receive(true, TREE_FILE, "file", "new"));
    assert_int_equal(scratch_mode(out, "program"), S_IFREG | 0750);
    assert_int_equal(scratch_mode(out, "file"), S_IFREG | 0640);
}

TEST(test_link_in_the_way_of_a_folder_is_not_followed)
{
    assert_int_equal(symlinkat("../beside", out, "dir"), 0);
    for (int overwrite = 0; overwrite <= 1; overwrite++) {
        assert_refused(overwrite, TREE_FILE, "dir/file", REFUSED_IN_THE_WAY);
        assert_refused(overwrite, TREE_FOLDER, "dir/folder", REFUSED_IN_THE_WAY);
    }
}

TEST(test_nothing_is_replaced_without_overwrite)
{
    scratch_write(out, "file", "old", 0644);
    assert_int_equal(symlinkat("../beside/new", out, "dangling"), 0);
    assert_refused(false, TREE_FILE, "file", REFUSED_IN_THE_WAY);
    assert_refused(false, TREE_FILE, "dangling", REFUSED_IN_THE_WAY);
    assert_true(scratch_holds(out, "file", "old"));
    assert_int_equal(scratch_count(out, "."), 2);
}

TEST(test_overwrite_replaces_a_link_and_not_its_target)
{
    assert_int_equal(symlinkat("../secret", out, "soft"), 0);
    assert_int_equal(linkat(scratch.fd, "secret", out, "hard", 0), 0);
    assert_true(receive(true, TREE_FILE, "soft", "new") && receive(true, TREE_FILE, "hard", "new"));
    assert_true(scratch_holds(out, "soft", "new") && scratch_holds(out, "hard", "new"));
}

TEST(test_overwrite_spares_a_folder_and_leaves_no_hidden_file)
{
    assert_true(receive(true, TREE_FOLDER, "folder", ""));
    assert_refused(true, TREE_FILE, "folder", REFUSED_IN_THE_WAY);
    assert_true(S_ISDIR(scratch_mode(out, "folder")));
    assert_int_equal(scratch_count(out, "."), 1);
}

TEST(test_overwrite_makes_no_other_name_that_a_kill_could_leave)
{
    char path[32];
    _Alignas(struct inotify_event) char events[4096];
    const struct inotify_event *first = (const void *)events;
    scratch_write(out, "file", "old", 0644);
    snprintf(path, sizeof path, "/proc/self/fd/%d", out);
    autoclose int watch = inotify_init1(IN_NONBLOCK);
    assert_true(inotify_add_watch(watch, path, IN_CREATE | IN_MOVED_TO) >= 0);
    assert_true(receive(true, TREE_FILE, "file", "new"));
    ssize_t size = read(watch, events, sizeof events);
    assert_int_equal(size, sizeof *first + first->len);
    assert_string_equal(first->name, "file");
    assert_true(scratch_holds(out, "file", "new"));
}

TEST(test_links_and_names_with_controls_are_refused)
{
    assert_refused(true, TREE_SYMLINK, "link", REFUSED_SYMLINK);
    assert_refused(true, TREE_FILE, "two\nlines", REFUSED_NAME);
    assert_refused(true, TREE_FILE, "\033[2J/file", REFUSED_NAME);
    assert_int_equal(scratch_count(out, "."), 0);
}

TEST(test_path_that_climbs_is_the_guests_fault)
{
    assert_false(receive(true, TREE_FILE, "../secret", "new"));
    assert_error(error, ERROR_GUEST, "bad path");
}

TEST(test_torn_file_is_removed_and_spares_the_old_one)
{
    scratch_write(out, "file", "old", 0644);
    begin_file(4);
    assert_true(feed("new", 3));
    receiver_end(&receiver);
    assert_true(scratch_holds(out, "file", "old"));
    assert_int_equal(scratch_count(out, "."), 1);
    assert_int_equal(sent_count(), 0);
}

TEST(test_progress_is_told_for_each_whole_mib)
{
    begin_file(3 * MIB);
    for (size_t i = 1; i <= 5; i++) {
        assert_true(feed(pattern_at(0), MIB / 2));
        assert_int_equal(sent_count(), i / 2);
    }
    assert_int_equal(sent_at(1)->message.type, MESSAGE_PROGRESS);
    receiver_end(&receiver);
}

/* Receives one autorun file, and returns the last message about it. */
static const struct message *receive_autorun(enum autorun_policy policy, const char *out_path,
                                             enum tree_kind kind, const char *path,
                                             const char *text)
{
    autobuffer struct buffer tree = {0};
    entries_add(&tree, kind, path, text);
    sent_forget();
    receiver_begin(&receiver, 1, out, true, 100);
    receiver.autorun_policy = policy;
    receiver.out_path = out_path;
    for (size_t i = 0; i < tree.size; i++)
        assert_true(feed(buffer_data(&tree) + i, 1));
    receiver_end(&receiver);

    size_t reports = 0;
    for (size_t i = 0; i < sent_count(); i++)
        reports += sent_at(i)->message.type == MESSAGE_AUTORUN && !strcmp(sent_at(i)->data, path);
    assert_int_equal(reports, 1);
    return &sent_at(sent_count() - 1)->message;
}

static void assert_held(enum autorun_policy policy, const char *out_path, const char *path,
                        const char *text)
{
    const struct message *last = receive_autorun(policy, out_path, TREE_PROGRAM, path, text);
    assert_int_equal(last->type, MESSAGE_REFUSED);
    assert_int_equal(last->refusal, REFUSED_AUTORUN);
}

TEST(test_autorun_file_is_kept_out_of_an_old_folder_and_its_new_subfolders)
{
    assert_true(receive(true, TREE_FILE, ".git/config", "[core]\n"));
    assert_held(AUTORUN_WRITE_NONE, "/out", ".git/config", "[core]\nfsmonitor = ./x\n");
    assert_held(AUTORUN_WRITE_NONE, "/out", ".git/hooks/pre-commit", "x");
    assert_true(scratch_holds(out, ".git/config", "[core]\n"));
    assert_int_equal(scratch_count(out, ".git/hooks"), 0);
    assert_int_equal(scratch_count(out, ".git"), 2);
}

TEST(test_autorun_file_is_reported_and_written_into_a_new_folder)
{
    assert_int_equal(receive_autorun(AUTORUN_WRITE_WITHIN, "/out", TREE_FILE, ".envrc", "x")->type,
                     MESSAGE_FILE);
    assert_true(scratch_holds(out, ".envrc", "x"));
}

TEST(test_new_folder_whose_own_name_makes_a_file_run_counts_as_old)
{
    assert_held(AUTORUN_WRITE_WITHIN, "/project/.vscode", "tasks.json", "x");
    assert_held(AUTORUN_WRITE_WITHIN, "/home/me/.bashrc.d", "a.code-workspace", "x");
    assert_int_equal(scratch_count(out, "."), 0);
    receive_autorun(AUTORUN_WRITE_ALL, "/project/.vscode", TREE_FILE, "tasks.json", "x");
    assert_true(scratch_holds(out, "tasks.json", "x"));
}

TEST(test_link_with_the_name_of_an_autorun_file_is_reported_too)
{
    receive_autorun(AUTORUN_WRITE_NONE, "/out", TREE_SYMLINK, ".envrc", "x");
    assert_int_equal(sent_count(), 2);
    assert_int_equal(sent_at(0)->message.refusal, REFUSED_SYMLINK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_WITH_FIXTURE(test_file_is_written_and_reported_with_its_hash),
        UNIT_WITH_FIXTURE(test_mode_follows_the_umask_and_is_never_setuid),
        UNIT_WITH_FIXTURE(test_link_in_the_way_of_a_folder_is_not_followed),
        UNIT_WITH_FIXTURE(test_nothing_is_replaced_without_overwrite),
        UNIT_WITH_FIXTURE(test_overwrite_replaces_a_link_and_not_its_target),
        UNIT_WITH_FIXTURE(test_overwrite_spares_a_folder_and_leaves_no_hidden_file),
        UNIT_WITH_FIXTURE(test_overwrite_makes_no_other_name_that_a_kill_could_leave),
        UNIT_WITH_FIXTURE(test_links_and_names_with_controls_are_refused),
        UNIT_WITH_FIXTURE(test_path_that_climbs_is_the_guests_fault),
        UNIT_WITH_FIXTURE(test_torn_file_is_removed_and_spares_the_old_one),
        UNIT_WITH_FIXTURE(test_progress_is_told_for_each_whole_mib),
        UNIT_WITH_FIXTURE(test_autorun_file_is_kept_out_of_an_old_folder_and_its_new_subfolders),
        UNIT_WITH_FIXTURE(test_autorun_file_is_reported_and_written_into_a_new_folder),
        UNIT_WITH_FIXTURE(test_new_folder_whose_own_name_makes_a_file_run_counts_as_old),
        UNIT_WITH_FIXTURE(test_link_with_the_name_of_an_autorun_file_is_reported_too),
    };
    umask(027);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
