/* An owner's own copy of an image. VMs that map one file share its host pages, and can time each
 * other's use of them. The copies are in the cache, one for each owner and name of an image. */
#pragma once

#include "vm/resources.h"

/* Replaces the resources's image by its owner's copy, which is first made if it is missing or
 * stale. */
bool private_image_open(struct resources *resources, struct error *error);
