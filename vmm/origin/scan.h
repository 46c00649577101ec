/* Finds hosts and paths in a text: in any case of ASCII's letters, and also within a run of base64,
 * of percent-encoding or of UTF-16, up to two of them deep. */
#pragma once

#include <signal.h>

#include "base/json.h"
#include "origin/span.h"
#include "proto/origin.h"

struct scanner {
    const volatile sig_atomic_t *is_late; /* once it is set, scans end early */
    size_t count, shortest;
    size_t least_ascii; /* every needle begins with so many printable letters of ASCII */
    char needles[ORIGIN_MAX_SUBJECTS][ORIGIN_MAX_SUBJECT + 1];
};

/* The first place of a subject. A plain one is preferred to an encoded one. */
struct hit {
    bool found;
    size_t position;      /* within a run, it is only near the place */
    const char *encoding; /* of the outermost run, or NULL */
    json_t *excerpt;      /* of a run's decoded text, for the caller to free; otherwise NULL */
};

/* The scanner must not be full, and `subject` has at most ORIGIN_MAX_SUBJECT bytes. */
void scan_add_subject(struct scanner *scanner, const char *subject);

/* `hits` is zeroed, and has one for each subject. */
void scan_text(const struct scanner *scanner, struct span text, struct hit *hits);

/* A new string of about ORIGIN_MAX_EXCERPT bytes around `position`, all on one line. */
json_t *scan_excerpt(struct span text, size_t position);
