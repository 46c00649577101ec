/* Each format is first read into a list of candidates. One of them is then chosen and applied. */
#include "image/convert/manifest.h"

#include <string.h>

#include "base/arch.h"
#include "image/convert/catalog.h"
#include "image/convert/tar.h"
#include "image/store.h"

#define OCI_MARK "oci-layout"
#define OCI_INDEX "index.json"
#define OCI_BLOBS "blobs/sha256/"
#define MANIFEST "manifest.json"
#define DOCKER_TAGS "repositories"
#define MAX_NESTING 4
#define MAX_MANIFESTS 1024
#define MAX_LAYERS 512

struct search {
    const struct source *source;
    const char *blobs; /* what comes before a digest's digits in a path */
    struct catalog catalog;
    unsigned manifests;
};

static const char *const manifest_types[] = {
    "application/vnd.oci.image.manifest.v1+json", "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json", NULL};
static const char *const config_types[] = {"application/vnd.oci.image.config.v1+json",
                                           "application/vnd.docker.container.image.v1+json",
                                           "application/octet-stream", NULL};

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

/* An index also lists signatures and the like. The OCI specification says that an unknown media
 * type "MUST NOT generate an error". */
static bool has_type(const json_t *descriptor, const char *const *types)
{
    const char *type = text_of(descriptor, "mediaType");
    while (type && *types && strcmp(type, *types) != 0)
        types++;
    return *types != NULL;
}

static bool is_ours(const json_t *platform, json_t *others)
{
    const char *system = text_of(platform, "os"), *processor = text_of(platform, "architecture");
    if ((!system || strcmp(system, "linux") == 0) && (!processor || !strcmp(processor, arch_name)))
        return true;
    char name[64];
    snprintf(name, sizeof name, "%s/%s", system ? system : "", processor ? processor : "");
    /* The system of an attestation is "unknown", and that of a signature is empty. */
    if (system && *system && strcmp(system, "unknown") != 0)
        json_object_set_new(others, name, json_null());
    return false;
}

static json_t *part_of(const struct search *search, const json_t *descriptor, struct error *error)
{
    const char *digest = text_of(descriptor, "digest"), *digits = identity_digits(digest);
    if (digits)
        return must(json_pack("{s:s+, s:s}", "path", search->blobs, digits, "digest", digest));
    error_set(error, ERROR_IMAGE, 0, "a manifest has '%.80s' in place of a SHA-256 digest",
              digest ? digest : "");
    return NULL;
}

static json_t *read_part(const struct source *source, const json_t *part, struct error *error)
{
    return source_json(source, text_of(part, "path"), text_of(part, "digest"), error);
}

/* A layout may lack blobs, and Docker saves only the platforms that it has pulled. */
static bool is_absent(struct search *search, const json_t *part)
{
    return !source_has(search->source, text_of(part, "path")) &&
           json_object_set_new(search->catalog.absent, text_of(part, "path"), json_null()) == 0;
}

static bool count_manifest(struct search *search, const json_t *layers, struct error *error)
{
    if (++search->manifests > MAX_MANIFESTS)
        return bad_image(error, "it has more than %d manifests", MAX_MANIFESTS);
    return json_array_size(layers) <= MAX_LAYERS ||
           bad_image(error, "it has %zu layers, and %d are allowed", json_array_size(layers),
                     MAX_LAYERS);
}

/* The platform comes from the image's configuration, since an index need not give it. An image with
 * no name is listed by the short id that Docker shows. */
static bool add_candidate(struct search *search, json_t *names, json_t *config, json_t *layers,
                          struct error *error)
{
    if (is_absent(search, config))
        return true;
    json_auto_t *content = read_part(search->source, config, error);
    if (!content || !is_ours(content, search->catalog.platforms))
        return content != NULL;
    const char *id = identity_digits(text_of(config, "digest"));
    names =
        json_array_size(names) || !id ? json_incref(names) : json_pack("[s#]", id, STORE_SHORT_ID);
    json_push(search->catalog.candidates,
              json_pack("{s:o?, s:O, s:O}", "names", names, "config", config, "layers", layers));
    return true;
}

static bool add_manifest(struct search *search, const json_t *manifest, json_t *names,
                         struct error *error)
{
    const json_t *descriptors = json_object_get(manifest, "layers");
    if (!count_manifest(search, descriptors, error))
        return false;
    if (json_object_get(manifest, "artifactType") ||
        !has_type(json_object_get(manifest, "config"), config_types))
        return true;
    json_auto_t *layers = must(json_array());
    json_t *descriptor;
    size_t index;
    json_array_foreach (descriptors, index, descriptor)
        if (json_array_append_new(layers, part_of(search, descriptor, error)) < 0)
            return false;
    json_auto_t *config = part_of(search, json_object_get(manifest, "config"), error);
    return config && add_candidate(search, names, config, layers, error);
}

static json_t *names_of(const json_t *descriptor, json_t *inherited)
{
    static const char *const keys[] = {"org.opencontainers.image.ref.name",
                                       "io.containerd.image.name"};
    json_t *names = must(json_copy(inherited));
    for (size_t i = 0; i < COUNT(keys); i++) {
        json_t *name = json_object_get(json_object_get(descriptor, "annotations"), keys[i]);
        if (json_is_string(name))
            json_array_append(names, name);
    }
    return names;
}

/* A nested index holds variants of one image, and the first that suits is taken. */
static bool search_index(struct search *search, const json_t *index, json_t *inherited,
                         unsigned depth, struct error *error)
{
    size_t position, before = json_array_size(search->catalog.candidates);
    json_t *descriptor;
    if (depth == MAX_NESTING)
        return bad_image(error, "its indexes are nested too deeply");
    if (!count_manifest(search, NULL, error))
        return false;
    json_array_foreach (json_object_get(index, "manifests"), position, descriptor) {
        json_auto_t *names = names_of(descriptor, inherited);
        json_t *platform = json_object_get(descriptor, "platform");
        bool is_variant = depth > 0 || (platform && json_array_size(names) == 0);
        if (!has_type(descriptor, manifest_types) ||
            !is_ours(platform, search->catalog.platforms) ||
            (is_variant && json_array_size(search->catalog.candidates) > before))
            continue;
        json_auto_t *part = part_of(search, descriptor, error);
        if (part && is_absent(search, part))
            continue;
        json_auto_t *manifest = part ? read_part(search->source, part, error) : NULL;
        if (!manifest || !(json_object_get(manifest, "manifests")
                               ? search_index(search, manifest, names, depth + 1, error)
                               : add_manifest(search, manifest, names, error)))
            return false;
    }
    return true;
}

/* Docker names a file by its digest: "DIGITS.json" before version 25, and as in OCI since. */
static json_t *docker_part(const char *path, bool is_config)
{
    char digest[IMAGE_ID_TEXT];
    const char *name = basename(path);
    name += strncmp(name, ID_PREFIX, strlen(ID_PREFIX)) == 0 ? strlen(ID_PREFIX) : 0;
    snprintf(digest, sizeof digest, ID_PREFIX "%.*s", (int)strcspn(name, "."), name);
    bool named = identity_digits(digest) && (is_config || strstr(path, OCI_BLOBS));
    return must(json_pack("{s:s, s:s*}", "path", path, "digest", named ? digest : NULL));
}

static bool search_docker(struct search *search, const json_t *manifest, struct error *error)
{
    size_t index, position;
    json_t *image, *path;
    json_array_foreach (manifest, index, image) {
        const json_t *paths = json_object_get(image, "Layers");
        if (!count_manifest(search, paths, error))
            return false;
        if (!text_of(image, "Config"))
            return bad_image(error, "an image in its " MANIFEST " has no \"Config\"");
        json_auto_t *config = docker_part(text_of(image, "Config"), true);
        json_auto_t *layers = must(json_array());
        json_array_foreach (paths, position, path)
            json_push(layers,
                      docker_part(json_is_string(path) ? json_string_value(path) : "", false));
        if (!add_candidate(search, json_object_get(image, "RepoTags"), config, layers, error))
            return false;
    }
    return true;
}

/* Since version 25, Docker writes both its own manifest.json and an OCI index. With containerd's
 * image store, only the index has all platforms. With Docker's own store, the index lacks untagged
 * images, and in 25.0.0 has the layers out of order. An archive from Docker's own store is
 * recognised by DOCKER_TAGS, or by an empty index. */
static bool search_source(struct search *search, struct error *error)
{
    const struct source *source = search->source;
    json_auto_t *no_names = must(json_array());
    if (source_has(source, OCI_MARK)) {
        json_auto_t *index = source_json(source, OCI_INDEX, NULL, error);
        bool is_dockers = source_has(source, DOCKER_TAGS) ||
                          json_array_size(json_object_get(index, "manifests")) == 0;
        if (!is_dockers || !source_has(source, MANIFEST))
            return index && search_index(search, index, no_names, 0, error);
    }
    json_auto_t *top = source_json(source, MANIFEST, NULL, error);
    search->blobs = "";
    return top && (json_is_array(top) ? search_docker(search, top, error)
                                      : add_manifest(search, top, no_names, error));
}

static bool apply_layer(const struct source *source, struct rootfs *rootfs, const json_t *part,
                        const char *plain_digest, struct error *error)
{
    const char *expected = identity_digits(plain_digest);
    char found[DIGEST_TEXT];
    struct digest plain;
    digest_begin(&plain);
    autoclose int fd = source_open_checked(source, text_of(part, "path"), text_of(part, "digest"),
                                           rootfs->job, error);
    if (fd < 0 || !tar_apply_layer(rootfs, fd, &plain, error))
        return false;
    digest_text(&plain, found);
    return (expected && strcmp(expected, found) == 0) ||
           bad_image(error, "it does not match its digest in the image's configuration: it is "
                            "damaged or was altered");
}

static bool apply_image(const struct search *search, const json_t *image, struct rootfs *rootfs,
                        json_t **config, struct error *error)
{
    json_auto_t *all = read_part(search->source, json_object_get(image, "config"), error);
    if (!all)
        return false;
    const json_t *layers = json_object_get(image, "layers");
    const json_t *digests = json_object_get(json_object_get(all, "rootfs"), "diff_ids");
    size_t count = json_array_size(layers);
    if (count != json_array_size(digests))
        return bad_image(error, "it has %zu layers, its configuration lists %zu", count,
                         json_array_size(digests));
    for (size_t i = 0; i < count; i++) {
        progress_step(&rootfs->job->progress, "unpacking layer %zu of %zu", i + 1, count);
        if (!apply_layer(search->source, rootfs, json_array_get(layers, i),
                         json_string_value(json_array_get(digests, i)), error))
            return fail_as(error, error->code, "layer %zu: %s", i + 1, error->message);
    }
    *config = json_incref(json_object_get(all, "config"));
    return true;
}

bool manifest_is_present(const struct source *source)
{
    /* A plain root may happen to hold a manifest.json, so the file's contents are checked too. */
    struct error unused;
    json_auto_t *manifest = source_json(source, MANIFEST, NULL, &unused);
    return source_has(source, OCI_MARK) || json_object_get(json_array_get(manifest, 0), "Layers") ||
           json_object_get(manifest, "schemaVersion");
}

bool manifest_apply(const struct source *source, struct rootfs *rootfs, json_t **config,
                    struct error *error)
{
    json_auto_t *candidates = must(json_array()), *platforms = must(json_object());
    json_auto_t *absent = must(json_object());
    struct search search = {source, OCI_BLOBS, {candidates, platforms, absent}};
    const json_t *image = search_source(&search, error)
                              ? catalog_choose(&search.catalog, rootfs->job->ref, error)
                              : NULL;
    return image && apply_image(&search, image, rootfs, config, error);
}
