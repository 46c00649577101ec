#include "image/convert/catalog.h"

#include <string.h>

#include "base/arch.h"

static const char *skip_prefix(const char *text, const char *prefix)
{
    return text + (strncmp(text, prefix, strlen(prefix)) == 0 ? strlen(prefix) : 0);
}

enum match {
    MATCH_NONE,
    MATCH_END,   /* "22" or "node:22" for "example.com/node:22" */
    MATCH_WHOLE, /* "node:22" and "docker.io/library/node:22" are one name */
};

static enum match match_name(const char *name, const char *ref)
{
    name = skip_prefix(skip_prefix(name, "docker.io/"), "library/");
    ref = skip_prefix(skip_prefix(ref, "docker.io/"), "library/");
    size_t extra = strlen(name) - strlen(ref);
    if (strlen(name) < strlen(ref) || strcmp(name + extra, ref) != 0)
        return MATCH_NONE;
    return extra == 0 ? MATCH_WHOLE : strchr("/:", name[extra - 1]) ? MATCH_END : MATCH_NONE;
}

/* Returns how well `ref` matches the candidate, and adds the candidate's names to `known`. */
static enum match match_candidate(const json_t *candidate, const char *ref, json_t *known)
{
    enum match best = ref ? MATCH_NONE : MATCH_WHOLE;
    size_t index;
    json_t *value;
    json_array_foreach (json_object_get(candidate, "names"), index, value) {
        const char *name = json_is_string(value) ? json_string_value(value) : "";
        enum match match = ref ? match_name(name, ref) : MATCH_NONE;
        best = MAX(best, match);
        json_object_set_new(known, name, json_null());
    }
    return best;
}

static bool same_field(const json_t *one, const json_t *other, const char *key)
{
    return json_equal(json_object_get(one, key), json_object_get(other, key));
}

static void append_keys(json_t *keys, struct error *error)
{
    const char *key, *separator = ": ";
    json_t *value;
    json_object_foreach (keys, key, value) {
        error_set(error, ERROR_IMAGE, 0, "%s%s%s", error->message, separator, key);
        separator = ", ";
    }
}

json_t *catalog_choose(const struct catalog *catalog, const char *ref, struct error *error)
{
    json_auto_t *known = must(json_object());
    json_t *chosen = NULL, *candidate;
    enum match best = MATCH_NONE;
    size_t index;
    bool ambiguous = false;
    json_array_foreach (catalog->candidates, index, candidate) {
        enum match match = match_candidate(candidate, ref, known);
        if (match > best) {
            best = match;
            chosen = candidate;
            ambiguous = false;
        } else if (chosen && match == best) {
            ambiguous |=
                !same_field(chosen, candidate, "config") && !same_field(chosen, candidate, "names");
        }
    }
    if (chosen && !ambiguous)
        return chosen;
    json_t *keys = known;
    if (ambiguous) {
        error_set(error, ERROR_IMAGE, 0, "it holds several images; choose one with --ref");
    } else if (json_array_size(catalog->candidates) > 0) {
        error_set(error, ERROR_IMAGE, 0, "--ref names none of its images for linux/%s", arch_name);
    } else if (json_object_size(catalog->absent) > 0) {
        error_set(
            error, ERROR_IMAGE, 0,
            "copy it again, with Docker after 'docker pull --platform linux/%s', because it lacks",
            arch_name);
        keys = catalog->absent;
    } else if (json_object_size(catalog->platforms) > 0) {
        error_set(error, ERROR_IMAGE, 0, "it has no image for linux/%s, only for", arch_name);
        keys = catalog->platforms;
    } else {
        error_set(error, ERROR_IMAGE, 0, "it holds no image");
    }
    append_keys(keys, error);
    return NULL;
}
