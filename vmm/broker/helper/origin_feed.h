/* The helper's part in a search for origins. mvbox-origin can open no file, so a child of the
 * helper reads the files for it, and parses none of them. */
#pragma once

#include "broker/sandbox.h"

/* Runs mvbox-origin, feeds it, and exits with 0 if that has. `records` is the home's folder of
 * them; `items` and `answer` are the broker's descriptors of proto/origin.h. */
_Noreturn void origin_feed_main(struct sandbox *sandbox, int records, int items, int answer);
