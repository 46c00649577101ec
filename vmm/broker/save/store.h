/* The folder of saves in MVBOX_HOME, for the processes that may open it. docs/pausing.md gives the
 * format, which every later release must read.
 *
 *   ID/            a save. Whoever uses or removes it holds a flock() on this folder
 *     save.json    the manifest, which a helper wrote, and its checksum as a second line
 *     image.json   with the link root.erofs, the image as it was
 *     ...          the parts, which a broker chose
 *   .draft-ID/     one that is being written; abandoned unless it is locked
 *   .bases/DIGEST/ an image or a snapshot that saves depend on */
#pragma once

#include "base/file/home.h"

#define SAVE_FORMAT 1
#define SAVE_MANIFEST "save.json"
#define SAVE_DRAFT ".draft-"
#define SAVE_BASES ".bases"
#define SAVE_BASE_FILE "data"
#define CHECKSUM_TEXT 17

#define SAVE_QUOTA_IS_FULL                                                                         \
    "the saves would take more than their --save-quota of %s: resume or end some paused sandboxes"

enum save_kind {
    SAVE_PAUSE,    /* it has its sandbox's id, and that sandbox goes on only from it */
    SAVE_TEMPLATE, /* its sandbox went on; forks can be made from it until it expires */
    SAVE_FORK,     /* the same for forks that are made at once, so it need not reach the disk */
    SAVE_KINDS,
};

enum save_part {
    SAVE_MEMORY, /* see monitor/save.h */
    SAVE_STATE,  /* see state.h */
    SAVE_WORKSPACE,
    SAVE_DISK,
    SAVE_INPUTS, /* see record/held_inputs.h */
    SAVE_PARTS,
};

extern const char *const save_kind_names[SAVE_KINDS], *const save_part_names[SAVE_PARTS];

struct saves {
    struct home home;
    int folder; /* -1 if there is none, and `create` was false */
};

/* Call saves_close() in any case. */
bool saves_open(struct saves *saves, bool create, struct error *error);
void saves_close(struct saves *saves);
#define autosaves __attribute__((cleanup(saves_close)))

/* Returns the manifest in a save's folder; NULL with an error. */
json_t *saves_read_manifest(int folder, const char *id, struct error *error);

/* False with errno. */
bool saves_write_manifest(int folder, const json_t *manifest);

/* Returns an array of the manifests. Of one that cannot be read there is only "id" and "damaged".
 */
json_t *saves_list(const struct saves *saves);

/* Removes a save or a draft, whose lock the caller holds. False with errno. */
bool saves_remove(const struct saves *saves, const char *name);

/* Removes abandoned drafts, and the bases that no save has needed for a day. */
void saves_tidy(const struct saves *saves);

/* A checksum finds damage, and is no defence against whoever can write the file. False with errno.
 */
bool saves_checksum(int fd, char text[CHECKSUM_TEXT]);

/* Returns a string that stays the same until the file is written or the host restarts. Until then
 * the file need not be read to know that it is whole. A file that `is_linked` has other names. */
json_t *saves_stamp(int fd, bool is_linked);

/* Opens an image or a snapshot by its digest; -1 with errno. */
int saves_open_base(const struct saves *saves, const char *digest);
