/* Reads a body of the type multipart/form-data (RFC 7578) as it arrives, in bounded memory. A file
 * is a part that has a file name, or whose field is called "file". */
#pragma once

#include "base/json.h"

#define MULTIPART_MAX_BOUNDARY 70

enum multipart_step {
    MULTIPART_WAITS, /* for more of the body */
    MULTIPART_FILE_BEGINS,
    MULTIPART_FILE_ENDS,
    MULTIPART_INVALID,
};

struct multipart {
    struct buffer in; /* the owner appends the body to this */
    json_t *name;     /* of the file that has begun; an empty string if it has none */
    bool is_complete; /* the last delimiter has been read */

    char delimiter[sizeof "\r\n--" + MULTIPART_MAX_BOUNDARY];
    bool at_headers, in_file;
};

/* False if the type names no boundary. Call multipart_free() in any case. */
bool multipart_begin(struct multipart *form, const char *content_type);

/* Reads on until there is something to say, and appends the current file's bytes to `data`. */
enum multipart_step multipart_read(struct multipart *form, struct buffer *data);

void multipart_free(struct multipart *form);
