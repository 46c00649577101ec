#include "broker/save/saved.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>

#include "audit/judge/judge.h"
#include "base/arch.h"
#include "base/text.h"
#include "broker/record/input_audit.h"
#include "proto/frame.h"
#include "vm/cache.h"

#define MAX_STATE (256 * MIB)

#define damaged(saved, error, what)                                                                \
    fail_as(error, ERROR_INPUT,                                                                    \
            "the save %s is damaged in its %s, and was kept: 'mvbox kill' removes it",             \
            (saved)->id, what)

/* The folder may have been removed while this waited, and a later save may have its name. */
static bool lock(struct saved *saved, const char *id, int how, struct error *error)
{
    *saved = (struct saved){.forks = how == LOCK_SH,
                            .folder = -1,
                            .parts = {[0 ... SAVE_PARTS - 1] = -1},
                            .snapshot = -1};
    snprintf(saved->id, sizeof saved->id, "%s", id);
    if (!saves_open(&saved->saves, false, error))
        return false;
    snprintf(saved->path, sizeof saved->path, "%s/" HOME_SAVES "/%s", saved->saves.home.path,
             saved->id);
    struct stat named, held;
    do {
        close_fd(&saved->folder);
        if (record_name_is_valid(id) && saved->saves.folder >= 0)
            saved->folder = folder_open(saved->saves.folder, id, false);
        if (saved->folder < 0)
            return misused(error,
                           "there is no save '%.100s': 'mvbox ps' lists the paused sandboxes", id);
        if (flock(saved->folder, how) < 0 || fstat(saved->folder, &held) < 0)
            return fail_errno(error, "cannot lock the save %s", id);
    } while (fstatat(saved->saves.folder, id, &named, 0) < 0 || named.st_ino != held.st_ino);
    return true;
}

static bool is_untouched(int fd, bool is_linked, const json_t *stamp)
{
    json_auto_t *now = saves_stamp(fd, is_linked);
    return json_equal(now, stamp);
}

static bool open_part(struct saved *saved, enum save_part part, struct error *error)
{
    const char *name = save_part_names[part];
    const json_t *entry = json_object_get(json_object_get(saved->manifest, "parts"), name);
    char checksum[CHECKSUM_TEXT];
    if (!entry && part > SAVE_STATE)
        return true;
    int fd = saved->parts[part] = folder_read(saved->folder, name);
    if (fd < 0 && errno != ENOENT)
        return fail_errno(error, "cannot open %s/%s", saved->path, name);
    return (fd >= 0 && (is_untouched(fd, false, json_object_get(entry, "stamp")) ||
                        (saves_checksum(fd, checksum) && field_is(entry, "checksum", checksum)))) ||
           damaged(saved, error, name);
}

static bool open_state(struct saved *saved, struct error *error)
{
    autobuffer struct buffer text = {0};
    if (!open_part(saved, SAVE_STATE, error))
        return false;
    if (lseek(saved->parts[SAVE_STATE], 0, SEEK_SET) == 0 &&
        buffer_read_file(&text, saved->parts[SAVE_STATE], MAX_STATE))
        saved->state = json_loadb(buffer_data(&text), text.size, JSON_ALLOW_NUL, NULL);
    return json_is_object(saved->state) || damaged(saved, error, save_part_names[SAVE_STATE]);
}

static bool open_snapshot(struct saved *saved, struct error *error)
{
    const char *digest = field_text(saved->manifest, "snapshot");
    if (!*digest)
        return true;
    int fd = saved->snapshot = saves_open_base(&saved->saves, digest);
    return (fd >= 0 &&
            (is_untouched(fd, true, json_object_get(saved->manifest, "snapshot_stamp")) ||
             cache_check(fd))) ||
           damaged(saved, error, "snapshot");
}

static bool has_expired(const json_t *manifest)
{
    return json_object_get(manifest, "expires") &&
           field_count(manifest, "expires") <= (uint64_t)time(NULL);
}

bool saved_open(struct saved *saved, const char *id, bool forks, struct error *error)
{
    if (!lock(saved, id, forks ? LOCK_SH : LOCK_EX, error))
        return false;
    const json_t *manifest = saved->manifest = saves_read_manifest(saved->folder, id, error);
    if (!manifest)
        return false;
    if (field_count(manifest, "format") > SAVE_FORMAT ||
        field_count(manifest, "agent") > FRAME_VERSION)
        return fail_as(error, ERROR_INPUT,
                       "the save %s is from mvbox %.20s: resume it with that or a later one", id,
                       field_text(manifest, "mvbox"));
    const char *architecture =
        json_string_value(json_object_get(manifest, "architecture")) ?: ARCH_UNNAMED;
    if (strcmp(architecture, arch_name) != 0)
        return fail_as(error, ERROR_INPUT,
                       "the save %s is for %.16s, and this host is %s: resume it on such a host",
                       id, architecture, arch_name);
    if (has_expired(manifest))
        return misused(error, "the save %s has expired", id);
    if (!forks && !field_is(manifest, "kind", save_kind_names[SAVE_PAUSE]))
        return misused(error, "%s is no paused sandbox", id);
    return open_state(saved, error) && open_part(saved, SAVE_MEMORY, error) &&
           open_part(saved, SAVE_WORKSPACE, error) && open_part(saved, SAVE_DISK, error) &&
           open_part(saved, SAVE_INPUTS, error) && open_snapshot(saved, error);
}

void saved_close(struct saved *saved)
{
    for (size_t i = 0; i < SAVE_PARTS; i++)
        close_fd(&saved->parts[i]);
    close_fd(&saved->snapshot);
    close_fd(&saved->folder);
    json_decref(saved->manifest);
    json_decref(saved->state);
    saved->manifest = saved->state = NULL;
    saves_close(&saved->saves);
}

/* The verdict rests on the record's own events, so a damaged state changes nothing in it. */
static bool seal_record(const struct saved *saved, const char *reason, struct error *error)
{
    const struct home *home = &saved->saves.home;
    json_auto_t *findings = must(json_array());
    struct events events = {0};
    struct record record;
    struct record_files files;
    if (!signer_reopen_record(home, saved->id, &files, error) ||
        !record_continue(&record, saved->id, &files, NULL, &events, findings, error))
        return false;
    json_auto_t *result = must(json_object());
    json_object_update(result, json_object_get(saved->state, "result"));
    json_object_update_new(result,
                           json_pack("{s:s, s:s, s:s, s:O}", "status", "cancelled", "host_verdict",
                                     judge_host_verdict(findings), "verdict",
                                     judge_verdict(findings), "findings", findings));
    struct input_audit inputs = {0};
    input_audit_load(&inputs, &record, json_object_get(saved->state, "inputs"), true);
    input_audit_end(&inputs, inputs.keep == KEEP_ALWAYS || json_array_size(findings) > 0);
    events_raise(&events, SOURCE_HOST, "sandbox.end",
                 json_pack("{s:o}", "reason", json_text(reason)));
    events_raise(&events, SOURCE_HOST, "task.end", json_pack("{s:O}", "result", result));
    struct seal_request request;
    bool sealed = record_request_seal(&record, result, &request, error) &&
                  signer_seal_record(home, saved->id, &request, true, error);
    record_release(&record);
    return sealed;
}

/* The guest's memory is removed even if the record cannot be sealed. */
static bool discard(const char *id, const char *reason, int how, struct error *error)
{
    __attribute__((cleanup(saved_close))) struct saved saved;
    struct error ignored;
    if (!lock(&saved, id, how, error))
        return false;
    saved.manifest = saves_read_manifest(saved.folder, id, &ignored);
    if (how & LOCK_NB && !has_expired(saved.manifest))
        return true;
    open_state(&saved, &ignored);
    bool has_record = faccessat(saved.saves.home.records, id, F_OK, 0) == 0;
    if (has_record && !seal_record(&saved, reason, &ignored))
        log_line("warning: %s", ignored.message);
    return saves_remove(&saved.saves, id) || fail_errno(error, "cannot remove %s", saved.path);
}

bool saved_discard(const char *id, const char *reason, struct error *error)
{
    return discard(id, reason, LOCK_EX, error);
}

json_t *saved_list(struct error *error)
{
    autosaves struct saves saves;
    struct error ignored;
    if (!saves_open(&saves, false, error))
        return NULL;
    json_t *manifests = saves_list(&saves);
    for (size_t i = json_array_size(manifests); i-- > 0;) {
        const json_t *manifest = json_array_get(manifests, i);
        if (!has_expired(manifest))
            continue;
        discard(field_text(manifest, "id"), "it stayed paused until its --save-expiry",
                LOCK_EX | LOCK_NB, &ignored);
        json_array_remove(manifests, i);
    }
    saves_tidy(&saves);
    return manifests;
}
