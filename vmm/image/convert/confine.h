/* Confines the converter before it reads its input. mkfs.erofs inherits the confinement. */
#pragma once

#include "image/convert/job.h"

/* Makes the draft, if there is one, the current folder and the only one that can be written. Limits
 * memory and processor time in proportion to the job's size and number of files. */
bool confine_converter(const struct job *job, struct error *error);
