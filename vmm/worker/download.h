/* The worker of one "mvbox cp" out of a sandbox. It has no guest: WORKER_FD_STREAM is a pipe with
 * one tree, which it writes beneath WORKER_FD_OUT. */
#pragma once

#include "proto/worker.h"

/* The data of `start` is the name that the user asked for, and the only one that the tree may have
 * at its top; or it is empty, for the contents of a folder. Waits for MESSAGE_OUT_PATH and
 * MESSAGE_COLLECT, and reads the tree to its end. */
bool download_receive(const struct packet *start, struct error *error);
