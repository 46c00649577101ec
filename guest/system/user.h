/* Programs that were written for E2B's sandboxes expect to run as "user", with /home/user as both
 * their home and their working folder. A guest is arranged so after it has been restored, and so
 * needs no snapshot of its own. The user has the task's ids. */
#pragma once

#include "base/error.h"

/* Moves the task's folder to USER_FOLDER, and leaves a link in its old place. What the image has in
 * USER_FOLDER is copied there first. No task may have run yet. */
bool user_adopt(struct error *error);

/* Makes `name` in the user's home a link to the same name in the task's home, unless it exists.
 * False with errno. */
bool user_link_to_task_home(const char *name);
