/* The file systems that the task sees. */
#pragma once

#include "guest/system.h"

/* Mounts the image, its overlay and the writable folders, and changes root to the result. Opens
 * system->writable and system->hosts. */
bool root_mount(struct system *system, struct error *error);

/* Lets the image be changed, or makes it read-only again. False with errno. */
bool root_set_writable(bool writable);
