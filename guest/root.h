/* The file systems that the task sees. */
#pragma once

#include "guest/system.h"

/* Mounts the image and what lies on top of it, and makes that the root. Opens
 * system->writable and system->hosts. */
bool root_mount(struct system *system, struct error *error);
