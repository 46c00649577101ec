#include "proto/tree/autorun.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "proto/tree/git_config.h"

#define GUEST_ROOT "/task/"
#define PATTERNS(...) ((const char *const[]){__VA_ARGS__, NULL})

enum test {
    FILE_NAME,
    FOLDER,      /* every file beneath it */
    HOOK_FOLDER, /* the same, but for the samples that "git init" writes */
    /* These depend on the file's contents. */
    GIT_CONFIG,
    GIT_FILE,
    GIT_COMMONDIR,
};

/* A pattern is in lower case, and matches at any depth. Files that run only when the user asks for
 * a build or a test, such as a Makefile, do not belong here.
 *
 * Git takes any folder with a HEAD for a repository, so the rows for its hooks and its settings
 * do not ask for ".git". That covers submodules, worktrees and bare repositories. */
// clang-format off
static const struct row {
    const char *reason;
    enum test test;
    const char *const *patterns;
} rows[] = {
    [1] =
    {"a hook that git runs", HOOK_FOLDER, PATTERNS(".git/hooks", ".githooks", ".husky")},
    {"a hook that git runs", FILE_NAME,
     PATTERNS("hooks/applypatch-msg", "hooks/commit-msg", "hooks/fsmonitor-watchman",
              "hooks/p4-*changelist", "hooks/p4-pre-submit", "hooks/post-applypatch",
              "hooks/post-checkout", "hooks/post-commit", "hooks/post-index-change",
              "hooks/post-merge", "hooks/post-receive", "hooks/post-rewrite", "hooks/post-update",
              "hooks/pre-applypatch", "hooks/pre-auto-gc", "hooks/pre-commit",
              "hooks/pre-merge-commit", "hooks/pre-push", "hooks/pre-rebase", "hooks/pre-receive",
              "hooks/prepare-commit-msg", "hooks/proc-receive", "hooks/push-to-checkout",
              "hooks/reference-transaction", "hooks/sendemail-validate", "hooks/update")},
    {"commands that a hook manager runs at each commit", FILE_NAME,
     PATTERNS(".pre-commit-config.yaml", "lefthook*.yml", "lefthook*.yaml", "lefthook*.toml",
              "lefthook*.json", ".lefthook*.*")},
    {"steps that git runs when a rebase continues", FILE_NAME,
     PATTERNS("rebase-merge/git-rebase-todo")},
    {"settings that name Mercurial's hooks", FILE_NAME, PATTERNS(".hg/hgrc", ".hgrc")},

    {"a script that direnv or mise runs on entering the folder", FILE_NAME,
     PATTERNS(".envrc", "mise.toml", "mise.*.toml", ".mise*.toml", ".config/mise.toml")},

    {"tasks or programs that an editor starts", FILE_NAME,
     PATTERNS(".vscode/tasks.json", ".vscode/settings.json", ".vscode/launch.json",
              "*.code-workspace", ".zed/tasks.json", ".zed/settings.json", ".zed/debug.json",
              ".helix/config.toml", ".helix/languages.toml")},
    {"tasks or programs that an editor starts", FOLDER, PATTERNS(".idea")},
    {"commands that an editor runs on the host before it opens a container", FILE_NAME,
     PATTERNS(".devcontainer.json", "devcontainer.json")},
    {"a script that Vim or Emacs runs", FILE_NAME,
     PATTERNS(".exrc", ".vimrc", ".[gln]vimrc", ".nvim.lua", ".lazy.lua", ".dir-locals*.el",
              ".emacs", ".emacs.el")},
    {"a script that Vim or Emacs runs", FOLDER,
     PATTERNS(".vim", ".config/nvim", ".emacs.d", ".config/emacs")},

    {"hooks or MCP servers that a coding agent starts", FILE_NAME,
     PATTERNS(".mcp.json", ".*/mcp.json", ".*/hooks.json", ".claude.json", ".claude/settings*.json",
              "claude_desktop_config.json", ".codex/config.toml", ".gemini/settings.json",
              ".kiro/settings/mcp.json", "opencode.json", "opencode.jsonc", ".aider.conf.yml")},
    {"a coding agent's hook or plugin, or a file that can declare one", FOLDER,
     PATTERNS(".claude/hooks", ".claude/agents", ".claude/commands", ".claude/skills",
              ".claude/plugins", ".cursor/hooks", ".github/hooks", ".kiro/hooks",
              ".clinerules/hooks", ".opencode/plugin*", ".opencode/tool*")},

    {"a script that a shell runs when it starts or ends", FILE_NAME,
     PATTERNS(".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout",
              ".bash_aliases", ".zshenv", ".zprofile", ".zshrc", ".zlogin", ".zlogout", ".kshrc",
              ".mkshrc", ".cshrc", ".tcshrc", ".login", ".logout", ".tmux.conf")},
    {"a script that a shell runs when it starts or ends", FOLDER,
     PATTERNS(".bashrc.d", ".config/fish")},
    {"a file that a login runs", FILE_NAME,
     PATTERNS(".xinitrc", ".xprofile", ".xsession", ".xsessionrc", ".pam_environment", ".ssh/rc")},
    {"a file that a login runs", FOLDER,
     PATTERNS(".config/autostart", ".config/systemd", ".config/environment.d")},
    {"settings that make SSH run a program or admit a key", FILE_NAME,
     PATTERNS(".ssh/config", ".ssh/authorized_keys*")},

    {"a script that an interpreter or a debugger runs when it starts", FILE_NAME,
     PATTERNS("sitecustomize.py", "usercustomize.py", ".ipython/*/startup/*", ".rprofile",
              ".gdbinit", ".lldbinit")},
    {"settings that make a package manager run a program at any command", FILE_NAME,
     PATTERNS(".cargo/config", ".cargo/config.toml", ".yarnrc", ".yarnrc.yml", ".pnpmfile.cjs")},

    /* The first row that matches decides, so those that may find a file harmless come last. */
    {"settings that make git run a program", GIT_CONFIG,
     PATTERNS("config", "config.worktree", "*.gitconfig", ".gitconfig.*")},
    {"a pointer to another repository's hooks and settings", GIT_FILE, PATTERNS(".git")},
    {"a pointer to another repository's hooks and settings", GIT_COMMONDIR, PATTERNS("commondir")},
};

/* The characters beyond ASCII that some file system takes for ASCII letters. */
static const char *const foldings[][2] = {
    {"\u00df", "ss"}, {"\u1e9e", "ss"}, {"\u0130", "i"}, {"\u0131", "i"}, {"\u017f", "s"},
    {"\u212a", "k"}, {"\ufb00", "ff"}, {"\ufb01", "fi"}, {"\ufb02", "fl"}, {"\ufb03", "ffi"},
    {"\ufb04", "ffl"}, {"\ufb05", "st"}, {"\ufb06", "st"},
};
// clang-format on

const char *autorun_reason(uint32_t row)
{
    return row < COUNT(rows) ? rows[row].reason : NULL;
}

/* FAT and NTFS also know ".vscode" as "vscode~1". Returns the pattern that begins with the long
 * form of such a name, or NULL. */
static const char *find_long_name(const char *name)
{
    size_t size = strcspn(name, "~");
    if (size > 6 || fnmatch("~[1-9]", name + size, 0) != 0)
        return NULL;
    for (size_t row = 1; row < COUNT(rows); row++)
        for (const char *const *pattern = rows[row].patterns; *pattern; pattern++)
            if (**pattern == '.' && MIN(strcspn(*pattern + 1, "/"), 6) == size &&
                strncmp(*pattern + 1, name, size) == 0)
                return *pattern;
    return NULL;
}

/* Rewrites one name in place, in the form that it has for the laxest file system: in lower case,
 * and with no dots or spaces at its end. Some file systems ignore invisible
 * characters; it is simpler, and no less safe, to ignore all that are not ASCII. */
static void fold_name(char *name)
{
    char *end = name;
    for (const char *next = name; *next; next++) {
        if (isascii(*next)) {
            *end++ = (char)tolower(*next);
            continue;
        }
        for (size_t i = 0; i < COUNT(foldings); i++) {
            if (strncmp(next, foldings[i][0], strlen(foldings[i][0])) == 0) {
                end = mempcpy(end, foldings[i][1], strlen(foldings[i][1]));
                next += strlen(foldings[i][0]) - 1;
                break;
            }
        }
    }
    while (end > name && (end[-1] == '.' || end[-1] == ' '))
        end--;
    *end = '\0';
}

/* Appends each name of `path`, folded, after a slash. */
static void fold_path(struct buffer *folded, const char *path)
{
    autofree char *copy = must(strdup(path));
    for (char *rest = copy, *name; (name = strsep(&rest, "/"));) {
        fold_name(name);
        const char *long_name = find_long_name(name);
        buffer_append(folded, "/", 1);
        buffer_append(folded, long_name ?: name, strcspn(long_name ?: name, "/"));
    }
}

char *autorun_fold(const char *path)
{
    autobuffer struct buffer folded = {0};
    fold_path(&folded, path);
    buffer_append(&folded, "/", 2);
    return must(strdup(buffer_data(&folded)));
}

static bool row_matches(const struct row *row, const char *path)
{
    bool is_folder = row->test == FOLDER || row->test == HOOK_FOLDER;
    int flags = FNM_PATHNAME | (is_folder ? FNM_LEADING_DIR : 0);
    for (const char *const *pattern = row->patterns; *pattern; pattern++)
        if ((**pattern == '*' || **pattern == *path) && fnmatch(*pattern, path, flags) == 0)
            return row->test != HOOK_FOLDER || fnmatch("*.sample", path, 0) != 0;
    return false;
}

void autorun_begin(struct autorun_check *check, const char *root, const char *path)
{
    *check = (struct autorun_check){path};
    autobuffer struct buffer folded = {0};
    fold_path(&folded, root);
    size_t root_size = folded.size;
    fold_path(&folded, path);
    buffer_append(&folded, "", 1);

    /* The match that begins nearest to the top decides. */
    const char *whole = buffer_data(&folded);
    for (const char *slash = whole; slash; slash = strchr(slash + 1, '/')) {
        for (uint32_t row = 1; row < COUNT(rows); row++) {
            if (row_matches(&rows[row], slash + 1)) {
                check->row = row;
                check->begins_above = slash < whole + root_size;
                return;
            }
        }
    }
}

void autorun_feed(struct autorun_check *check, const char *data, size_t size)
{
    if (rows[check->row].test < GIT_CONFIG)
        return;
    size_t room = AUTORUN_MAX_CONTENTS - check->contents.size;
    check->truncated |= size > room;
    buffer_append(&check->contents, data, MIN(size, room));
}

/* Where `target` leads from the folder of the file `path`, as a folded path beneath the root, to
 * be freed. NULL if it leaves the root, or has a ".." that does not come first. */
static char *resolve(const char *path, const char *target)
{
    const char *slash = strrchr(path, '/');
    size_t size = slash ? (size_t)(slash - path) : 0;
    for (; strncmp(target, "../", 3) == 0; target += 3) {
        if (size == 0)
            return NULL;
        slash = memrchr(path, '/', size);
        size = slash ? (size_t)(slash - path) : 0;
    }
    if (*target == '/' || strstr(target, ".."))
        return NULL;
    autofree char *base = must(strndup(path, size));
    autobuffer struct buffer folded = {0};
    fold_path(&folded, base);
    fold_path(&folded, target);
    buffer_append(&folded, "/", 2);
    return must(strdup(buffer_data(&folded)));
}

/* A submodule's files lie within the root, and in no folder of git's own. */
static bool is_submodule_worktree(const void *path, const char *value)
{
    autofree char *repository = resolve(path, "");
    autofree char *worktree = resolve(path, value);
    return worktree && strstr(repository, "/.git/modules/") && !strstr(worktree, "/.git/");
}

/* Whether a ".git" file is as git writes it for a submodule or a worktree. Such a file leads to
 * a folder within the root, whose hooks and settings are checked in their own right. */
static bool is_plain_git_file(const char *path, const char *line)
{
    static const char start[] = "gitdir: ", absolute[] = "gitdir: " GUEST_ROOT;
    autofree char *target = NULL;
    if (strncmp(line, absolute, strlen(absolute)) == 0)
        target = resolve("", line + strlen(absolute));
    else if (strncmp(line, start, strlen(start)) == 0)
        target = resolve(path, line + strlen(start));
    return target && (strstr(target, ".git/modules/") || strstr(target, ".git/worktrees/"));
}

/* A worktree's "commondir" leads to the repository two levels up. */
static bool is_plain_commondir(const char *path, const char *line)
{
    autofree char *target = resolve(path, "../../");
    return target && strcmp(line, "../..") == 0;
}

struct autorun_cause autorun_end(struct autorun_check *check)
{
    struct autorun_cause cause = {check->row};
    enum test test = rows[check->row].test;
    const char *text = buffer_data(&check->contents);
    size_t size = check->contents.size;
    bool is_plain = false;
    if (test == GIT_CONFIG) {
        cause.git_key = git_config_find_program(
            &(struct git_config){text, size, check->truncated, is_submodule_worktree, check->path});
        is_plain = cause.git_key == GIT_KEY_NONE;
    } else if ((test == GIT_FILE || test == GIT_COMMONDIR) && !check->truncated) {
        autofree char *line = must(strndup(text, size - (size > 0 && text[size - 1] == '\n')));
        is_plain = (test == GIT_FILE ? is_plain_git_file : is_plain_commondir)(check->path, line);
    }
    autorun_discard(check);
    return is_plain ? (struct autorun_cause){0} : cause;
}

void autorun_discard(struct autorun_check *check)
{
    buffer_free(&check->contents);
}
