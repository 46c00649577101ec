/* An upload goes on to its broker as it arrives, a piece at a time, so it takes the same memory
 * whatever its size. Its body is one file or a form with several, and may be in gzip. */
#pragma once

#include "e2b/request.h"

/* Refuses the request if it declares more than an upload may have. */
void upload_check_size(struct request *request, uint64_t declared);

/* Takes over `head`, the "write" of proto/broker.h. If its path is empty, a form names the files.
 */
void upload_begin(struct request *request, json_t *head);

/* Passes on as much of the request's body as its broker has room for. */
void upload_advance(struct request *request);

/* Borrows the message "refused" with which the broker has ended the current file. */
void upload_on_refusal(struct upload *upload, json_t *refusal);

/* Safe on NULL. */
void upload_free(struct upload *upload);
