/* What the converter gives up before it reads its input. It all holds for mkfs.erofs too. */
#pragma once

#include "image/convert/job.h"

/* Enters the draft, if there is one. From now on nothing else can be written, and memory and
 * processor time are in proportion to the job's limits. */
bool confine_converter(const struct job *job, struct error *error);
