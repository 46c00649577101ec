/* mvbox image import and export. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file/staged.h"
#include "cli/image/image.h"

#define REGISTRY "docker://"

static bool names_transport(const char *source)
{
    static const char *const transports[] = {REGISTRY,
                                             "docker-daemon:",
                                             "containers-storage:",
                                             "docker-archive:",
                                             "oci-archive:",
                                             "oci:",
                                             "dir:"};
    for (size_t i = 0; i < COUNT(transports); i++)
        if (strncmp(source, transports[i], strlen(transports[i])) == 0)
            return true;
    return false;
}

static bool looks_like_archive(const char *source)
{
    static const char *const endings[] = {".tar", ".tgz", ".gz", ".zst", ".xz", ".bz2", ".bundle"};
    const char *ending = strrchr(source, '.');
    for (size_t i = 0; ending && i < COUNT(endings); i++)
        if (strcmp(ending, endings[i]) == 0)
            return true;
    return false;
}

/* A misspelt file name must not be sent to a registry, so a reference needs a tag or a host. */
static bool looks_like_reference(const char *source)
{
    char first[NAME_MAX + 1];
    snprintf(first, sizeof first, "%.*s", (int)strcspn(source, "/"), source);
    return *first && *first != '.' && access(first, F_OK) < 0 && !looks_like_archive(source) &&
           (strchr(source, ':') || (strchr(first, '.') && strchr(source, '/')));
}

/* Sets either *fd to the opened source, or *reference to what skopeo is to pull. */
static bool open_source(const char *source, int *fd, char **reference, struct error *error)
{
    *fd = strcmp(source, "-") == 0 ? dup(STDIN_FILENO) : open(source, O_RDONLY | O_CLOEXEC);
    if (*fd >= 0)
        return !isatty(*fd) || misused(error, "the source is a terminal: pipe an archive in");
    if (errno != ENOENT)
        return fail_errno_as(error, ERROR_INPUT, "cannot open '%s'", source);
    if (!names_transport(source) && strstr(source, "://"))
        return fail_as(
            error, ERROR_INPUT,
            "'%.150s' is a URL: download it first, or for a registry begin with " REGISTRY, source);
    if (!names_transport(source) && !looks_like_reference(source))
        return fail_as(error, ERROR_INPUT,
                       "there is no file '%.150s'; to pull from a registry, add a tag, as in "
                       "node:22, or begin with " REGISTRY,
                       source);
    if (asprintf(reference, "%s%s", names_transport(source) ? "" : REGISTRY, source) < 0)
        abort();
    return true;
}

bool image_import(struct image_work *work, struct error *error)
{
    const char *source = work->options->line.operands[0], *name = work->options->line.operands[1];
    autoclose int fd = -1;
    autofree char *reference = NULL;
    /* The source is opened before signals are blocked, so that one can end the wait for a pipe's
     * writer. */
    if (!open_source(source, &fd, &reference, error) || !work_begin(work, name, error))
        return false;
    if (reference)
        fd = work_pull(work, reference, error);
    source = strcmp(source, "-") == 0 ? "standard input" : source;
    return (fd >= 0 && work_convert(work, "import", source, fd, NULL, error) &&
            work_publish(work, name, error)) ||
           fail_as(error, error->code, "cannot import '%.100s': %s", source, error->message);
}

static bool write_bundle(struct image_work *work, const struct image *image, int fd,
                         struct error *error)
{
    if (!work_convert(work, "export", work->options->line.operands[0], fd, image, error))
        return false;
    if (fd == STDOUT_FILENO)
        progress_step(&work->progress, "done; its id is %s", work->options->image.id);
    return true;
}

/* Writes the bundle to `path`, where it appears only once it is complete. */
static bool export_to(struct image_work *work, const struct image *image, const char *path,
                      struct error *error)
{
    struct stat status;
    if (strcmp(path, "-") == 0)
        return isatty(STDOUT_FILENO) ? misused(error, "standard output is a terminal: name a file")
                                     : write_bundle(work, image, STDOUT_FILENO, error);
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return misused(error, "'%s' is not a plain file: name one, or - for standard output", path);

    const char *name = basename(path);
    char place[PATH_MAX];
    snprintf(place, sizeof place, "%.*s.", (int)(name - path), path);
    autoclose int folder = open(place, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct staged file;
    if (folder < 0 || !staged_open(&file, folder, O_WRONLY, 0666))
        return fail_errno_as(error, ERROR_OUTPUT, "cannot write '%s'", path);
    bool written = write_bundle(work, image, file.fd, error) &&
                   (staged_commit(&file, name, STAGED_SWAP) ||
                    fail_errno_as(error, ERROR_OUTPUT, "cannot write '%s'", path));
    staged_discard(&file);
    if (written)
        puts(work->options->image.id);
    return written;
}

bool image_export(struct image_work *work, struct error *error)
{
    struct supervisor *supervisor = &work->supervisor;
    struct image image = {.fd = -1};
    char id[IMAGE_ID_TEXT];
    work->options->image.id = id;
    bool exported = supervisor_open(supervisor, error) &&
                    image_open(&image, work->options->line.operands[0],
                               SUPERVISOR_PATH(supervisor, PATH_IMAGES), error) &&
                    identity_of(&image, id, error) &&
                    export_to(work, &image, work->options->line.operands[1], error);
    work->options->image.id = NULL;
    image_close(&image);
    return exported;
}
