#include "image/convert/bundle.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <string.h>

#include "base/file/io.h"
#include "image/convert/finish.h"
#include "image/settings.h"
#include "image/store.h"

#define LABEL "bundle.json"
#define CHUNK MIB

static bool has_label(const struct source *source)
{
    struct error unused;
    json_auto_t *label = source_json(source, LABEL, NULL, &unused);
    return json_object_get(label, "mvbox_bundle") != NULL;
}

bool bundle_is_present(const struct source *source)
{
    return source_has(source, IMAGE_ROOT) || has_label(source);
}

static bool read_label(const struct source *source, json_t **label, struct error *error)
{
    json_int_t format = 0;
    if (!source_has(source, LABEL))
        return true;
    if (!(*label = source_json(source, LABEL, NULL, error)))
        return false;
    json_unpack(*label, "{s:I}", "mvbox_bundle", &format);
    return format == BUNDLE_FORMAT ||
           bad_image(error, "it is a bundle of format %lld, and this mvbox reads format %d", format,
                     BUNDLE_FORMAT);
}

static bool copy_image(const struct source *source, struct image *image, struct job *job,
                       struct error *error)
{
    autoclose int settings = source_open(source, IMAGE_SETTINGS);
    if (!settings_read(image, settings, job->name, error))
        return false;
    autoclose int root = source_open_checked(source, IMAGE_ROOT, NULL, job, error);
    if (root < 0 || !finish_settings(job, image->settings, error) || !finish_copy(job, root, error))
        return false;
    image->fd = folder_read(AT_FDCWD, DRAFT_IMAGE "/" IMAGE_ROOT);
    return true;
}

static bool check_id(const struct image *image, const json_t *label, struct error *error)
{
    const char *expected = json_string_value(json_object_get(label, "id"));
    char id[IMAGE_ID_TEXT];
    return identity_of(image, id, error) &&
           ((expected && strcmp(id, expected) == 0) ||
            bad_image(error, "it does not match its digest: it is damaged or was altered"));
}

bool bundle_import(const struct source *source, struct job *job, struct error *error)
{
    json_auto_t *label = NULL;
    struct image image = {.fd = -1};
    progress_step(&job->progress, "checking the image");
    bool imported = read_label(source, &label, error) && copy_image(source, &image, job, error) &&
                    (!label || check_id(&image, label, error));
    image_close(&image);
    return imported;
}

static bool write_header(struct archive *writer, const char *name, uint64_t size)
{
    struct archive_entry *header = must(archive_entry_new());
    archive_entry_set_pathname(header, name);
    archive_entry_set_mode(header, S_IFREG | 0644);
    archive_entry_set_size(header, (la_int64_t)size);
    int status = archive_write_header(writer, header);
    archive_entry_free(header);
    return status == ARCHIVE_OK;
}

static bool write_json(struct archive *writer, const char *name, const json_t *value)
{
    autofree char *text = settings_text(value);
    return write_header(writer, name, strlen(text)) &&
           archive_write_data(writer, text, strlen(text)) > 0;
}

static bool write_root(struct archive *writer, const struct image *image, struct job *job)
{
    static char chunk[CHUNK];
    bool written = write_header(writer, IMAGE_ROOT, image->size);
    for (uint64_t offset = 0; written && offset < image->size; offset += CHUNK) {
        size_t size = MIN(image->size - offset, CHUNK);
        written = io_read_at(image->fd, chunk, size, offset) &&
                  archive_write_data(writer, chunk, size) > 0;
        progress_count(&job->progress, offset, image->size);
    }
    return written;
}

bool bundle_export(const struct image *image, int fd, struct job *job, struct error *error)
{
    json_auto_t *label = json_pack("{s:i, s:s}", "mvbox_bundle", BUNDLE_FORMAT, "id", job->id);
    struct archive *writer = must(archive_write_new());
    progress_step(&job->progress, "packing the image");
    bool written = archive_write_set_format_pax_restricted(writer) == ARCHIVE_OK &&
                   archive_write_add_filter_zstd(writer) == ARCHIVE_OK &&
                   archive_write_set_bytes_in_last_block(writer, 1) == ARCHIVE_OK &&
                   archive_write_open_fd(writer, fd) == ARCHIVE_OK &&
                   write_json(writer, LABEL, label) &&
                   write_json(writer, IMAGE_SETTINGS, image->settings) &&
                   write_root(writer, image, job) && archive_write_close(writer) == ARCHIVE_OK;
    if (!written)
        error_set(error, ERROR_OUTPUT, archive_errno(writer) > 0 ? archive_errno(writer) : errno,
                  "cannot write the bundle");
    archive_write_free(writer);
    return written;
}
