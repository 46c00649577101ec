/* Sends the worker's messages to the broker. Unit tests and fuzz targets link their own version. */
#pragma once

#include "proto/worker.h"

/* May wait for the broker. Ends the process if the broker has gone. */
void send_to_broker(const struct message *message, const void *data, size_t size);
