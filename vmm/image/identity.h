/* An image's id: the SHA-256 of what "sha256sum image.json root.erofs" prints for it. */
#pragma once

#include "base/digest.h"
#include "image/image.h"

#define ID_PREFIX "sha256:"
#define IMAGE_ID_TEXT (sizeof ID_PREFIX - 1 + DIGEST_TEXT)

/* Computes the id, which means reading the whole image. */
bool identity_of(const struct image *image, char id[IMAGE_ID_TEXT], struct error *error);

/* Returns the digits of a text that is "sha256:" and 64 digits; NULL for any other, and for
 * NULL. */
const char *identity_digits(const char *text);
