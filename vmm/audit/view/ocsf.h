/* Turns the lines of "mvbox audit follow" into events of the Open Cybersecurity Schema Framework.
 */
#pragma once

#include "base/json.h"

#define OCSF_VERSION "1.8.0"

/* Returns a new event. A line that fits none of OCSF's classes becomes a Base Event. The line
 * itself is always in "unmapped", so nothing is lost. */
json_t *ocsf_describe(json_t *line);
