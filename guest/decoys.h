/* Writes the files of --decoys. */
#pragma once

#include "base/error.h"
#include "proto/decoys.h"

bool decoys_write(const struct frame_plant *plant, struct error *error);
