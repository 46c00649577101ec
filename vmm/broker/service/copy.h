/* The broker's part in "mvbox cp". It opens no path of the host's, and parses nothing from the
 * guest: it passes a tree between a builtin and a pipe of the client's, and keeps the record.
 *
 *   upload     client (packs) -> pipe -> broker (records the inputs) -> builtin "unpack"
 *   download   builtin "pack" -> broker -> pipe -> a worker (writes the files)
 *
 * The client starts that worker, confined to the destination's folder, and hands its socket to the
 * broker. So what the worker finds in the files is judged and recorded, as under --out. */
#pragma once

#include "broker/service/exec.h"

/* The record takes one tree at a time, so an upload's job waits for upload_begin(). */
void upload_open(struct call *call, json_t *request);
void upload_begin(struct job *job);

void download_start(struct call *call, json_t *request);

/* For a download whose job has ended. Ends the tree, and is true once the worker has reported all
 * of it, or `is_late` for that. */
bool download_settle(struct exec *exec, bool is_late);

/* Fails if a copy that is over has failed. */
bool copy_check(const struct exec *exec, struct error *error);

/* Safe on NULL. */
void download_free(struct download *download);
