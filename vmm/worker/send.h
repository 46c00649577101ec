/* The worker's way to the broker. The fuzz targets put their own in its place. */
#pragma once

#include "proto/worker.h"

/* May wait for the broker. Ends the process if the broker has gone. */
void send_to_broker(const struct message *message, const void *data, size_t size);
