/* Connections from the host to the task's own servers. */
#pragma once

#include "proto/link.h"

/* Performs a FRAME_DIAL. */
void ports_dial(struct link *link, uint32_t operation, uint16_t port);
