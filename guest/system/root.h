/* The file systems that the task sees. */
#pragma once

#include "guest/system/system.h"

#define OWN_FOLDER "/.mvbox"

/* Mounts the image, its overlay and the writable folders, and changes root to the result. Opens
 * system->writable and system->hosts. */
bool root_mount(struct system *system, struct error *error);

/* Makes one mount writable, or read-only again. "/" and OWN_FOLDER start read-only. False with
 * errno. */
bool root_set_writable(const char *mount_point, bool writable);
