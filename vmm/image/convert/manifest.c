/* Each format is first reduced to a list of candidates, each of which is
 * {"names": [...], "config": PART, "layers": [PART]}, where a PART is {"path", "digest"}. */
#include "image/convert/manifest.h"

#include <string.h>

#include "image/convert/tar.h"
#include "image/identity.h"

#define OCI_MARK "oci-layout"
#define OCI_INDEX "index.json"
#define OCI_BLOBS "blobs/sha256/"
#define MANIFEST "manifest.json"
#define MAX_NESTING 4
#define MAX_MANIFESTS 1024
#define MAX_LAYERS 512

struct search {
    const struct source *source;
    const char *blobs; /* what comes before a digest's digits in a path */
    json_t *candidates;
    json_t *platforms; /* those that were passed over, as keys */
    unsigned manifests;
};

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static bool is_ours(const json_t *platform, json_t *others)
{
    const char *system = text_of(platform, "os"), *processor = text_of(platform, "architecture");
    if ((!system || strcmp(system, "linux") == 0) && (!processor || !strcmp(processor, "amd64")))
        return true;
    char name[64];
    snprintf(name, sizeof name, "%s/%s", system ? system : "", processor ? processor : "");
    json_object_set_new(others, name, json_null());
    return false;
}

static bool refuse_with_keys(const char *text, json_t *keys, struct error *error)
{
    const char *key, *separator = ": ";
    json_t *value;
    error_set(error, ERROR_IMAGE, 0, "%s", text);
    json_object_foreach (keys, key, value) {
        error_set(error, ERROR_IMAGE, 0, "%s%s%s", error->message, separator, key);
        separator = ", ";
    }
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

static bool add_manifest(struct search *search, const json_t *manifest, json_t *names,
                         struct error *error)
{
    json_auto_t *config = part_of(search, json_object_get(manifest, "config"), error);
    json_auto_t *layers = must(json_array());
    json_t *descriptor;
    size_t index;
    json_array_foreach (json_object_get(manifest, "layers"), index, descriptor)
        if (json_array_append_new(layers, part_of(search, descriptor, error)) < 0)
            return false;
    if (config)
        json_push(search->candidates,
                  json_pack("{s:O, s:O, s:O}", "names", names, "config", config, "layers", layers));
    return config != NULL;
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

/* The images of one nested index are variants of one, and the first that suits is taken. */
static bool search_index(struct search *search, const json_t *index, json_t *inherited,
                         unsigned depth, struct error *error)
{
    size_t position, before = json_array_size(search->candidates);
    json_t *descriptor;
    json_array_foreach (json_object_get(index, "manifests"), position, descriptor) {
        json_auto_t *names = names_of(descriptor, inherited);
        json_t *platform = json_object_get(descriptor, "platform");
        bool is_variant = depth > 0 || (platform && json_array_size(names) == 0);
        if (!is_ours(platform, search->platforms) ||
            (is_variant && json_array_size(search->candidates) > before))
            continue;
        if (depth == MAX_NESTING || ++search->manifests > MAX_MANIFESTS)
            return bad_image(error, "its indexes are too many, or nested too deeply");
        json_auto_t *part = part_of(search, descriptor, error);
        if (part && platform && !source_has(search->source, text_of(part, "path")))
            return bad_image(error, "it lists an image for linux/amd64, and does not hold it: "
                                    "'docker pull --platform linux/amd64' first");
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
    snprintf(digest, sizeof digest, ID_PREFIX "%s", name);
    bool named = identity_digits(digest) && (is_config || strstr(path, OCI_BLOBS));
    return must(json_pack("{s:s, s:s*}", "path", path, "digest", named ? digest : NULL));
}

static bool search_docker(struct search *search, const json_t *manifest, struct error *error)
{
    size_t index, position;
    json_t *image, *path;
    json_array_foreach (manifest, index, image) {
        json_auto_t *layers = must(json_array());
        json_array_foreach (json_object_get(image, "Layers"), position, path)
            json_push(layers,
                      docker_part(json_is_string(path) ? json_string_value(path) : "", false));
        if (!text_of(image, "Config"))
            return bad_image(error, "an image in its " MANIFEST " has no \"Config\"");
        json_push(search->candidates,
                  json_pack("{s:O?, s:o, s:O}", "names", json_object_get(image, "RepoTags"),
                            "config", docker_part(text_of(image, "Config"), true), "layers",
                            layers));
    }
    return true;
}

/* Since version 25 Docker writes both, and its index may be empty. */
static bool search_source(struct search *search, struct error *error)
{
    const struct source *source = search->source;
    json_auto_t *no_names = must(json_array());
    if (source_has(source, OCI_MARK)) {
        json_auto_t *index = source_json(source, OCI_INDEX, NULL, error);
        if (json_array_size(json_object_get(index, "manifests")) || !source_has(source, MANIFEST))
            return index && search_index(search, index, no_names, 0, error);
    }
    json_auto_t *top = source_json(source, MANIFEST, NULL, error);
    search->blobs = "";
    return top && (json_is_array(top) ? search_docker(search, top, error)
                                      : add_manifest(search, top, no_names, error));
}

/* "node:22" also means "docker.io/library/node:22", and "22" does too. */
static bool is_meant(const char *name, const char *ref)
{
    size_t extra = strlen(name) - strlen(ref);
    return strlen(name) >= strlen(ref) && strcmp(name + extra, ref) == 0 &&
           (extra == 0 || name[extra - 1] == '/' || name[extra - 1] == ':');
}

static json_t *choose(const struct search *search, const char *ref, struct error *error)
{
    json_auto_t *known = must(json_object());
    json_t *chosen = NULL, *candidate, *value;
    size_t index, position;
    bool ambiguous = false;
    json_array_foreach (search->candidates, index, candidate) {
        bool meant = !ref;
        json_array_foreach (json_object_get(candidate, "names"), position, value) {
            const char *name = json_is_string(value) ? json_string_value(value) : "";
            if (ref && strcmp(name, ref) == 0)
                return candidate;
            json_object_set_new(known, name, json_null());
            meant = meant || is_meant(name, ref);
        }
        ambiguous |=
            meant && chosen &&
            !json_equal(json_object_get(chosen, "config"), json_object_get(candidate, "config"));
        chosen = meant ? candidate : chosen;
    }
    if (json_array_size(search->candidates) == 0)
        refuse_with_keys(json_object_size(search->platforms)
                             ? "it has no image for linux/amd64, only for"
                             : "it holds no image",
                         search->platforms, error);
    else if (ambiguous)
        refuse_with_keys("it holds several images; choose one with --ref", known, error);
    else if (!chosen)
        refuse_with_keys("--ref names none of its images for linux/amd64", known, error);
    return ambiguous ? NULL : chosen;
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
    json_auto_t *platform = must(json_object());
    if (!all)
        return false;
    if (!is_ours(all, platform))
        return refuse_with_keys("it has no image for linux/amd64, only for", platform, error);
    const json_t *layers = json_object_get(image, "layers");
    const json_t *digests = json_object_get(json_object_get(all, "rootfs"), "diff_ids");
    size_t count = json_array_size(layers);
    if (count != json_array_size(digests) || count > MAX_LAYERS)
        return bad_image(error,
                         "it has %zu layers, its configuration lists %zu, and %d are allowed",
                         count, json_array_size(digests), MAX_LAYERS);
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
    /* A root may have a manifest.json of its own. */
    struct error unused;
    json_auto_t *manifest = source_json(source, MANIFEST, NULL, &unused);
    return source_has(source, OCI_MARK) || json_object_get(json_array_get(manifest, 0), "Layers") ||
           json_object_get(manifest, "schemaVersion");
}

bool manifest_apply(const struct source *source, struct rootfs *rootfs, json_t **config,
                    struct error *error)
{
    json_auto_t *candidates = must(json_array()), *platforms = must(json_object());
    struct search search = {source, OCI_BLOBS, candidates, platforms};
    const json_t *image =
        search_source(&search, error) ? choose(&search, rootfs->job->ref, error) : NULL;
    return image && apply_image(&search, image, rootfs, config, error);
}
