/* A tenant's private copy of an image. VMs that map the same file share its pages on the host, so
 * one VM can tell by timing which pages another reads. The cache therefore holds a copy for each
 * owner and image name. */
#pragma once

#include "vm/resources.h"

/* Replaces resources->image.fd by the owner's copy. Makes the copy first if it is missing or out
 * of date. */
bool private_image_open(struct resources *resources, struct error *error);
