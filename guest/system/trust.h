/* Makes the task's programs trust the certificates that the host sends, beside the image's. */
#pragma once

#include "proto/link.h"

void trust_receive(struct link *link, uint32_t operation);
