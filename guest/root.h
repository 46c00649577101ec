/* The file systems that the task sees. */
#pragma once

#include "guest/system.h"

/* Mounts the image, its overlay and the writable folders, and changes root to the result. Opens
 * system->writable, system->changes and system->hosts. */
bool root_mount(struct system *system, struct error *error);
