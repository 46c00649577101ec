/* An image's id: the SHA-256 of what "sha256sum image.json root.erofs" prints for it. */
#pragma once

#include "base/digest.h"
#include "image/image.h"

#define ID_PREFIX "sha256:"
#define IMAGE_ID_TEXT (sizeof ID_PREFIX - 1 + DIGEST_TEXT)

/* Reads the whole image. */
bool identity_of(const struct image *image, char id[IMAGE_ID_TEXT], struct error *error);

/* The digits of "sha256:" and 64 digits; NULL for any other text, and for NULL. */
const char *identity_digits(const char *text);
