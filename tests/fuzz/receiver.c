/* Any tree, received into a folder that already holds a file, a hard link to a file outside, and
 * symbolic links to what is outside. Nothing outside may change, only plain files and folders
 * may appear, and each file must be one that the broker was told of. An autorun file may appear
 * only if the policy permits it. Covers: vmm/worker/receiver.c vmm/proto/tree/unpack.c
 * vmm/proto/tree/beneath.c vmm/proto/tree/tree.c vmm/proto/tree/autorun.c
 * vmm/proto/tree/git_config.c */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/text.h"
#include "proto/tree/git_config.h"
#include "tests/fuzz/support/fuzz.h"
#include "tests/unit/support/entries.h"
#include "tests/unit/support/scratch.h"
#include "tests/unit/support/sent.h"
#include "worker/receiver.h"

/* The input is this, and then the tree. */
struct setup {
    uint8_t overwrite : 1, writes_autorun : 1, piece_size;
    uint16_t max_bytes;
};

struct survey {
    char path[TREE_MAX_PATH + 2];
    uint64_t bytes;
    bool writes_autorun;
};

static struct scratch scratch = {.fd = -1};

static void remove_scratch(void)
{
    scratch_close(&scratch);
}

static int prepare(void)
{
    if (scratch.fd < 0) {
        scratch_open(&scratch);
        atexit(remove_scratch);
        require(mkdirat(scratch.fd, "out", 0777) == 0 && mkdirat(scratch.fd, "beside", 0777) == 0);
        scratch_write(scratch.fd, "secret", "old", 0644);
    }
    int out = openat(scratch.fd, "out", O_RDONLY | O_DIRECTORY);
    require(linkat(scratch.fd, "secret", out, "hard", 0) == 0);
    require(symlinkat("../beside", out, "dir") == 0 && symlinkat("../secret", out, "link") == 0);
    require(symlinkat("../beside/new", out, "dangling") == 0);
    return out;
}

/* The last report of a file with this path, or NULL. */
static const struct message *find_report(const char *path)
{
    for (size_t i = sent_count(); i-- > 0;)
        if (sent_at(i)->message.type == MESSAGE_FILE && strcmp(sent_at(i)->data, path) == 0)
            return &sent_at(i)->message;
    return NULL;
}

static void check_file(struct survey *survey, int parent, const char *name)
{
    const struct message *report = find_report(survey->path);
    autoclose int fd = openat(parent, name, O_RDONLY);
    autobuffer struct buffer contents = {0};
    require(report && fd >= 0 && buffer_read_file(&contents, fd, MIB));
    uint8_t digest[SHA256_SIZE];
    digest_bytes_of(buffer_data(&contents), contents.size, digest);
    require(contents.size == report->file.size);
    require(memcmp(digest, report->file.sha256, sizeof digest) == 0);
    survey->bytes += contents.size;

    struct autorun_check check;
    autorun_begin(&check, "", survey->path);
    autorun_feed(&check, buffer_data(&contents), contents.size);
    require(!autorun_end(&check).row || survey->writes_autorun);
}

static bool is_planted(const char *path, mode_t mode)
{
    if (S_ISLNK(mode))
        return !strcmp(path, "dir") || !strcmp(path, "link") || !strcmp(path, "dangling");
    return strcmp(path, "hard") == 0 && !find_report(path);
}

static void check_entry(void *owner, int parent, const char *name)
{
    struct survey *survey = owner;
    size_t start = strlen(survey->path);
    require(start + strlen(name) <= TREE_MAX_PATH && !text_has_controls(name, strlen(name)));
    char *end = stpcpy(survey->path + start, name);
    mode_t mode = scratch_mode(parent, name);
    require(!(mode & (S_ISUID | S_ISVTX)));
    if (S_ISDIR(mode)) {
        memcpy(end, "/", 2);
        scratch_list(parent, name, check_entry, survey);
    } else if (!is_planted(survey->path, mode)) {
        require(S_ISREG(mode) && !(mode & S_ISGID));
        check_file(survey, parent, name);
    }
    survey->path[start] = '\0';
}

static void check_reports(int out, bool overwrite)
{
    for (size_t i = 0; i < sent_count(); i++) {
        const struct sent_message *sent = sent_at(i);
        require(tree_path_is_valid(sent->data, sent->size));
        if (sent->message.type == MESSAGE_REFUSED) {
            require(sent->message.refusal < REFUSALS);
            continue;
        }
        if (sent->message.type == MESSAGE_AUTORUN) {
            const struct autorun_cause *cause = &sent->message.autorun;
            require(autorun_reason(cause->row));
            require(!cause->git_key || git_config_key_name(cause->git_key));
            continue;
        }
        if (sent->message.type == MESSAGE_FOLDER) {
            require(S_ISDIR(scratch_mode(out, sent->data)));
            continue;
        }
        require(sent->message.type == MESSAGE_FILE && S_ISREG(scratch_mode(out, sent->data)));
        require(overwrite || find_report(sent->data) == &sent->message);
    }
    require(overwrite || (scratch_holds(out, "hard", "old") && S_ISLNK(scratch_mode(out, "link"))));
}

void fuzz_one(struct input input)
{
    struct setup setup;
    struct receiver receiver;
    struct error error;
    input_copy(&input, &setup, sizeof setup);
    autoclose int out = prepare();

    bool healthy = true;
    receiver_begin(&receiver, 1, out, setup.overwrite, setup.max_bytes);
    receiver.autorun_policy = setup.writes_autorun ? AUTORUN_WRITE_WITHIN : AUTORUN_WRITE_NONE;
    while (healthy && input.size > 0) {
        const struct input piece = input_take(&input, setup.piece_size + 1U);
        healthy = unpack_write(&receiver.unpack, (const char *)piece.data, piece.size, &error);
    }
    require((healthy && unpack_end(&receiver.unpack, &error)) || error.code == ERROR_GUEST);
    receiver_end(&receiver);

    struct survey survey = {.writes_autorun = setup.writes_autorun};
    scratch_list(out, ".", check_entry, &survey);
    check_reports(out, setup.overwrite);
    require(survey.bytes <= setup.max_bytes);
    require(scratch_count(scratch.fd, ".") == 3 && scratch_count(scratch.fd, "beside") == 0);
    require(scratch_holds(scratch.fd, "secret", "old"));
    scratch_empty(out, ".");
    sent_forget();
}

static void seed_autorun_files(void)
{
    static const char *const files[][2] = {
        {"GIT~1/hoo\u212as/x.", "x"},
        {"a/.git", "gitdir: ../.git/modules/a\n"},
        {"a/.git", "gitdir: /task/.git/worktrees/a\n"},
        {".git/worktrees/a/commondir", "../..\n"},
        {".git/modules/a/config", "[core]\n\tworktree = ../../../a\n\tfsmonitor = true # b\n"},
        {"config", "\xef\xbb\xbf[a.b]\r\nc = \"\\\n\\t\"\n!\n[submodule \"\\\"\"] update = !d"},
    };
    for (size_t i = 0; i < COUNT(files); i++) {
        struct buffer seed = {0};
        buffer_append(&seed, &(struct setup){1, i % 2, 200, 1000}, sizeof(struct setup));
        entries_add(&seed, TREE_FILE, files[i][0], files[i][1]);
        fuzz_save(&seed);
    }
}

void fuzz_seeds(void)
{
    seed_autorun_files();
    static const char *const paths[] = {"a/b/c",     "a",       "dir/x",   "link",
                                        "dangling",  "hard",    "hard/x",  "../x",
                                        "a/../../x", "\033[2J", "\xc3\xa9"};
    for (uint8_t overwrite = 0; overwrite <= 1; overwrite++) {
        for (size_t i = 0; i < COUNT(paths); i++) {
            struct buffer seed = {0};
            buffer_append(&seed, &(struct setup){overwrite, 0, 200, 1000}, sizeof(struct setup));
            entries_add(&seed, TREE_FOLDER, "a", "");
            entries_add(&seed, TREE_FILE, paths[i], "new");
            entries_add(&seed, (enum tree_kind)(i % TREE_KINDS), paths[i], "");
            fuzz_save(&seed);
        }
    }
}
