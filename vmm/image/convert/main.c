/* mvbox-image: turns what a user brings into an image, and an image into a bundle. */
#include <signal.h>
#include <string.h>

#include "base/file/io.h"
#include "base/text.h"
#include "image/convert/adapt.h"
#include "image/convert/bundle.h"
#include "image/convert/confine.h"
#include "image/convert/erofs_unpack.h"
#include "image/convert/finish.h"
#include "image/convert/manifest.h"
#include "image/convert/protocol.h"
#include "image/convert/tar.h"
#include "image/settings.h"

static bool import_container(const struct source *source, struct job *job, struct error *error)
{
    autorootfs struct rootfs rootfs = ROOTFS_CLOSED;
    json_auto_t *config = NULL;
    if (!rootfs_open(&rootfs, job, "layers", error) ||
        !manifest_apply(source, &rootfs, &config, error))
        return false;
    json_auto_t *settings = adapt_settings(&rootfs, config);
    return finish_settings(job, settings, error) && adapt_workdir(&rootfs, config, error) &&
           finish_root(&rootfs, error);
}

/* "tar -cf root.tar rootfs" puts everything beneath one folder. That is a valid root, but no
 * program would be found in it. */
static void warn_if_wrapped(struct rootfs *rootfs)
{
    static const char *const signs[] = {"etc", "oci-layout", "manifest.json"};
    const struct node *only = rootfs_only_child(&rootfs->root);
    for (size_t i = 0; only && i < COUNT(signs); i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s", only->name, signs[i]);
        if (!rootfs_find(rootfs, path, false))
            continue;
        progress_end(&rootfs->job->progress);
        log_line(
            "warning: all of it is in the folder '%s': if that is the image, import what is in it",
            only->name);
        return;
    }
}

/* An archive is unpacked before its format is known, so that it can be read from a pipe. */
static bool import(struct job *job, struct error *error)
{
    autorootfs struct rootfs unpacked = ROOTFS_CLOSED;
    struct stat status;
    bool is_folder = fstat(CONVERT_FD_DATA, &status) == 0 && S_ISDIR(status.st_mode);
    const struct source source = {is_folder ? CONVERT_FD_DATA : -1, &unpacked};
    progress_step(&job->progress, "reading %s", job->name);
    if (!rootfs_open(&unpacked, job, "source", error) ||
        (!is_folder && !tar_unpack(&unpacked, CONVERT_FD_DATA, error)))
        return false;

    if (manifest_is_present(&source))
        return import_container(&source, job, error);
    if (job->ref)
        return bad_image(error, "it is no container image, so --ref has nothing to choose from");
    if (bundle_is_present(&source))
        return bundle_import(&source, job, error);
    if (is_folder && !tar_copy_folder(&unpacked, CONVERT_FD_DATA, error))
        return false;
    warn_if_wrapped(&unpacked);
    json_auto_t *settings = adapt_settings(&unpacked, NULL);
    return finish_settings(job, settings, error) && finish_root(&unpacked, error);
}

static bool derive(const struct image *base, struct job *job, struct error *error)
{
    autorootfs struct rootfs rootfs = ROOTFS_CLOSED;
    progress_step(&job->progress, "reading %s", job->name);
    return rootfs_open(&rootfs, job, "layers", error) && erofs_unpack(&rootfs, base->fd, error) &&
           tar_apply_layer(&rootfs, CONVERT_FD_DATA, NULL, error) &&
           finish_settings(job, base->settings, error) && finish_root(&rootfs, error);
}

static bool work(struct job *job, struct error *error)
{
    if (strcmp(job->action, "import") == 0)
        return import(job, error);
    struct image image = {.fd = CONVERT_FD_ROOT};
    bool done =
        settings_read(&image, CONVERT_FD_SETTINGS, job->name, error) &&
        (io_size(image.fd, &image.size) || fail_errno(error, "cannot read the image")) &&
        (strcmp(job->action, "derive") == 0 ? derive(&image, job, error)
                                            : bundle_export(&image, CONVERT_FD_DATA, job, error));
    image_close(&image);
    return done;
}

int main(int count, char **words)
{
    struct job job = {0};
    struct error error;
    json_int_t max_size, max_files;
    int shown;
    json_auto_t *order = count == 2 ? json_loads(words[1], 0, NULL) : NULL;
    if (json_unpack(order, "{s:s, s:s, s:b, s:I, s:I, s?s, s?s, s?s}", "action", &job.action,
                    "name", &job.name, "progress", &shown, "max_size", &max_size, "max_files",
                    &max_files, "mkfs", &job.mkfs, "ref", &job.ref, "id", &job.id) < 0) {
        log_line("this program is a part of 'mvbox image'");
        return EXIT_FAILURE;
    }
    job.max_size = (uint64_t)max_size;
    job.max_files = (uint64_t)max_files;
    job.progress.shown = shown;
    umask(077);
    signal(SIGPIPE, SIG_IGN);

    bool done = confine_converter(&job, &error) && work(&job, &error);
    progress_end(&job.progress);
    if (!done)
        fputs(error.message, stdout);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
