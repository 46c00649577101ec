/* The worker's confinement, applied before it reads a byte from the guest. */
#pragma once

#include "proto/worker.h"

/* Adds to *missing each layer that the host does not allow. */
bool worker_confine(const struct message *start, uint32_t *missing, struct error *error);
