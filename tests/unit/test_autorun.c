/* Which returned files the user's tools would run unasked. */
#include <stdio.h>

#include "proto/tree/autorun.h"
#include "proto/tree/git_config.h"
#include "proto/tree/walk.h"
#include "tests/unit/support/scratch.h"
#include "tests/unit/support/unit.h"

static struct autorun_cause check_bytes(const char *path, const char *data, size_t size)
{
    struct autorun_check check;
    autorun_begin(&check, "/home/me/project", path);
    autorun_feed(&check, data, size);
    return autorun_end(&check);
}

/* A failure shows the file. */
static void assert_autorun(bool expected, const char *path, const char *text)
{
    if ((check_bytes(path, text, strlen(text)).row != 0) != expected)
        assert_string_equal(path, text);
}

static const char *key_in(const char *path, const char *data, size_t size)
{
    return git_config_key_name(check_bytes(path, data, size).git_key) ?: "none";
}

TEST(test_hooks_and_settings_are_known_by_name_at_any_depth)
{
    static const char *const paths[] = {".git/hooks/pre-commit",
                                        ".git/hooks/pre-commit.d/lint",
                                        "a/b/.git/hooks/future-hook",
                                        ".git/modules/a/b/hooks/post-checkout",
                                        "bare.git/hooks/update",
                                        "any/hooks/pre-push",
                                        ".git/rebase-merge/git-rebase-todo",
                                        ".husky/pre-commit",
                                        ".envrc",
                                        "a/.envrc",
                                        ".vscode/tasks.json",
                                        "a:b.code-workspace",
                                        ".gitconfig.code-workspace",
                                        ".idea/a/b.xml",
                                        ".claude/settings.local.json",
                                        ".cursor/mcp.json",
                                        ".mcp.json",
                                        ".bashrc",
                                        ".config/fish/conf.d/a.fish",
                                        ".ssh/config",
                                        ".bashrc.d/a.sample"};
    for (size_t i = 0; i < COUNT(paths); i++)
        assert_autorun(true, paths[i], "");
}

TEST(test_ordinary_names_are_not)
{
    static const char *const paths[] = {".git/hooks/pre-commit.sample",
                                        ".git/HEAD",
                                        ".git/refs/heads/config",
                                        ".gitignore",
                                        ".gitmodules",
                                        "src/hooks/update.js",
                                        "hooks/update/index.js",
                                        "Makefile",
                                        "tasks.json",
                                        ".vscode/extensions.json",
                                        ".envrc.example",
                                        "a.envrc",
                                        "config/a",
                                        "report~1/tasks.json"};
    for (size_t i = 0; i < COUNT(paths); i++)
        assert_autorun(false, paths[i], "");
}

TEST(test_each_spelling_that_a_file_system_takes_for_the_name_counts)
{
    static const char *const paths[] = {".GIT/Hooks/x",       ".EnvRC",
                                        ".envrc. .",          ".git./hooks /x",
                                        ".g\u200cit/hooks/x", ".git/hoo\u212a\u017f/x",
                                        ".pro\ufb01le",       "GIT~1/hooks/x",
                                        "VSCODE~2/tasks.json"};
    for (size_t i = 0; i < COUNT(paths); i++)
        assert_autorun(true, paths[i], "");
    assert_autorun(true, ".git/CON\ufb01G", "[core]\npager = x");
}

TEST(test_git_keys_that_name_programs_are_found_however_they_are_written)
{
    static const char *const cases[][2] = {
        {"[core]\n\tfsmonitor = ./x\n", "core.fsmonitor"},
        {"\xef\xbb\xbf[CORE]HooksPath=x", "core.hookspath"},
        {"[user][core]\r\n\r sshCommand\t= x\r\n", "core.sshcommand"},
        {"[core]\na = b\\\n[user]\npager = x\n", "core.pager"},
        {"[core]\na = b\\\r\n[user]\npager = x\n", "core.pager"},
        {"[core]\na = b # \\\npager = x\n", "core.pager"},
        {"[core]\na = b\\\\\npager = x\n", "core.pager"},
        {"[core]\na = \"#\"\\\n[user]\npager = x\n", "core.pager"},
        {"[core]\n# [user]\n; \\\npager = x\n", "core.pager"},
        {"[core]\nfsmonitor = true\\\n\";x\"\n", "core.fsmonitor"},
        {"[filter \"a\\\"] b\"] clean = x\n", "filter.clean"},
        {"[diff.a.b]\ntextconv = x\n", "diff.textconv"},
        {"[includeIf \"gitdir:/\"]\npath = ../x\n", "includeif.path"},
        {"[submodule \"a\"]\nupdate = \"\" \\\n \"!x\"\n", "submodule.update"},
        {"[core]\nworktree = ../..\n", "core.worktree"},
        {"a bad line\n[alias]\nst = !x\n", "alias.*"},

        {"[core]\nfsmonitor = \"true\" ; x\n[submodule \"a\"]\nupdate = rebase\n", "none"},
        {"[user]\npager = x\n[core]\n# pager = x\na = b\\\npager = x\n", "none"},
        {"[default]\nregion = eu-west-1\n", "none"},
        {"#!/bin/sh\n[ -n \"$a\" ] && pager=less\n", "none"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_string_equal(key_in("any/config", cases[i][0], strlen(cases[i][0])), cases[i][1]);
    assert_autorun(true, ".git/worktrees/a/config.worktree", cases[0][0]);
    assert_autorun(false, "notes.txt", cases[0][0]);
}

TEST(test_git_key_cannot_hide_behind_a_nul_or_padding)
{
    static const char nul[] = "[core \"fsmonitor\0\"]\na = ./x\n";
    assert_string_equal(key_in("config", nul, sizeof nul - 1), "a key that cannot be read");

    static char large[AUTORUN_MAX_CONTENTS + 1];
    memset(large, '\n', sizeof large);
    assert_string_equal(key_in("config", large, sizeof large - 1), "none");
    assert_string_equal(key_in("config", large, sizeof large), "a key that cannot be read");
    large[AUTORUN_MAX_CONTENTS - 1] = '[';
    assert_string_equal(key_in("config", large, sizeof large), "a key that cannot be read");
    /* Git reads nothing after a bad line, so a large file of another kind is ordinary. */
    *large = '{';
    assert_string_equal(key_in("config", large, sizeof large), "none");
}

TEST(test_pointers_count_unless_they_are_as_git_writes_them)
{
    assert_autorun(true, ".git", "gitdir: elsewhere\n");
    assert_autorun(true, ".git", "gitdir: ../.git/modules/a\n");
    assert_autorun(true, "a/.git", "gitdir: ../.git/modules/../../../x\n");
    assert_autorun(true, "a/.git", "gitdir: /home/me/.git/worktrees/a\n");
    assert_autorun(true, "a/.git", "gitdir: /task/../x/.git/worktrees/a\n");
    assert_autorun(true, ".git/commondir", "../x\n");
    assert_autorun(true, ".git/commondir", "../..\n");
    assert_autorun(true, ".git/modules/a/config", "[core]\nworktree = ../../../../a\n");
    assert_autorun(true, ".git/modules/a/config", "[core]\nworktree = ../../hooks\n");
    assert_autorun(true, ".git/modules/a/config", "[core]\nworktree = /home/me\n");
    assert_autorun(true, "bare/config", "[core]\nworktree = hooks\n");
    assert_autorun(false, "a/.git", "gitdir: /task/.git/worktrees/a\n");
}

TEST(test_all_that_git_writes_by_itself_is_ordinary)
{
    static const char script[] =
        "cd \"$SCRATCH\" && export HOME=\"$SCRATCH\" && exec >/dev/null 2>&1 && set -e\n"
        "git() { command git -c protocol.file.allow=always -c user.name=a -c user.email=b \"$@\"; "
        "}\n"
        "for name in inner middle outer; do\n"
        "    git init $name; git -C $name commit --allow-empty -m first\n"
        "done\n"
        "git -C middle submodule add ../inner in/ner; git -C middle commit -m second\n"
        "git -C outer submodule add ../middle; git -C outer commit -m second\n"
        "git clone --recurse-submodules outer clone; git -C clone config user.name a\n"
        "git clone --mirror outer mirror.git; git clone --sparse outer sparse\n"
        "git -C clone worktree add ../tree; git -C clone gc\n"
        "sed -i 's|: .*/clone/|: /task/clone/|' tree/.git\n"
        "test -f clone/middle/in/ner/.git\n";
    struct scratch scratch;
    scratch_open(&scratch);
    setenv("SCRATCH", scratch.path, 1);
    assert_int_equal(system(script), 0); // NOLINT(cert-env33-c)

    struct walk walk;
    struct error error;
    unsigned files = 0;
    bool done = false;
    assert_true(walk_begin(&walk, scratch.path, "", &error));
    while (walk_next(&walk, &done, &error) && !done) {
        if (!S_ISREG(walk.status.st_mode))
            continue;
        autoclose int fd = walk_open(&walk);
        autobuffer struct buffer text = {0};
        assert_true(buffer_read_file(&text, fd, MIB));
        buffer_append(&text, "", 1);
        assert_autorun(false, walk.path, buffer_data(&text));
        files++;
    }
    assert_true(done && files > 100);
    walk_end(&walk);
    scratch_close(&scratch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_hooks_and_settings_are_known_by_name_at_any_depth),
        cmocka_unit_test(test_ordinary_names_are_not),
        cmocka_unit_test(test_each_spelling_that_a_file_system_takes_for_the_name_counts),
        cmocka_unit_test(test_git_keys_that_name_programs_are_found_however_they_are_written),
        cmocka_unit_test(test_git_key_cannot_hide_behind_a_nul_or_padding),
        cmocka_unit_test(test_pointers_count_unless_they_are_as_git_writes_them),
        cmocka_unit_test(test_all_that_git_writes_by_itself_is_ordinary),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
