/* Writes the files of --decoys. */
#pragma once

#include "base/error.h"
#include "guest/system/system.h"
#include "proto/decoys.h"

/* Under a server, the folders of the decoys can be reached from the user's home too. */
bool decoys_write(const struct frame_plant *plant, const struct system *system,
                  struct error *error);
