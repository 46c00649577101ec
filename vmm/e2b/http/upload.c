#include "e2b/http/upload.h"

#include <stdarg.h>
#include <string.h>
#include <zlib.h>

#include "base/text.h"
#include "e2b/http/multipart.h"

#define PIECE (64 * KIB)
#define MAX_FILES 10000
#define GZIP_ONLY (MAX_WBITS + 16)
#define TOO_LARGE "the upload is larger than %s, which is the most that this server takes"
#define BAD_FORM "the body must be multipart/form-data, whole, with names in UTF-8"

enum file_state {
    FILE_NONE,      /* the broker has had nothing of the current file */
    FILE_UNDER_WAY, /* it awaits more */
    FILE_SENT,      /* its answer is due */
};

struct upload {
    json_t *head;    /* of the call for each file */
    json_t *written; /* the answer so far */
    json_t *refusal; /* the answer, once the broker has no unfinished file left */
    bool is_form, is_gzip;
    struct multipart form;
    z_stream gzip;
    bool gzip_is_whole;
    uint64_t size; /* of the body so far, when unpacked */

    enum file_state state;
    struct buffer piece; /* of the current file */
};

void upload_check_size(struct request *request, uint64_t declared)
{
    uint64_t most = request->server->limits.max_upload;
    if (declared > most)
        reply_problem(request, PROBLEM_TOO_LARGE, TOO_LARGE, SIZE_TEXT(most));
}

/* Returns false, for the caller to pass on. */
PRINTF(3, 4)
static bool refuse(struct request *request, enum problem problem, const char *format, ...)
{
    struct upload *upload = request->upload;
    va_list arguments;
    va_start(arguments, format);
    upload->refusal = refusal_describe(problem, format, arguments);
    va_end(arguments);
    if (upload->state == FILE_UNDER_WAY) {
        rpc_send(&request->call, json_pack("{s:b}", "cancel", true), NULL, 0);
        upload->state = FILE_SENT;
    }
    return false;
}

void upload_on_refusal(struct upload *upload, json_t *refusal)
{
    upload->refusal = upload->refusal ?: json_incref(refusal);
    upload->state = FILE_NONE;
}

void upload_begin(struct request *request, json_t *head)
{
    const char *type = request_header(request, "Content-Type");
    struct upload *upload = request->upload = must(malloc(sizeof *upload));
    *upload = (struct upload){
        must(head), must(json_array()),
        .is_form = strncasecmp(type, "multipart/", strlen("multipart/")) == 0,
        .is_gzip = strcasecmp(request_header(request, "Content-Encoding"), "gzip") == 0};
    if (upload->is_gzip && inflateInit2(&upload->gzip, GZIP_ONLY) != Z_OK)
        refuse(request, PROBLEM_BUSY, "there is no memory for unpacking the upload");
    else if (upload->is_form && !multipart_begin(&upload->form, type))
        refuse(request, PROBLEM_INVALID, "the type multipart/form-data needs a boundary");
    else if (!upload->is_form && !*field_text(head, "path"))
        refuse(request, PROBLEM_INVALID, "an upload that is no form needs a 'path'");
}

static void on_written(struct request *request, const struct rpc_message *message)
{
    struct upload *upload = request->upload;
    const json_t *entry = json_array_get(json_object_get(message->head, "answer"), 0);
    if (!field_is(message->head, "type", "end") || upload->state == FILE_NONE)
        return;
    if (upload->state != FILE_SENT)
        reply_problem(request, PROBLEM_INTERNAL, "the sandbox ended the upload early");
    json_push(upload->written, json_pack("{s:s, s:s, s:s, s:O*}", "name", field_text(entry, "name"),
                                         "path", field_text(entry, "path"), "type", "file",
                                         "metadata", json_object_get(entry, "metadata")));
    request->state_size += request->call.taken;
    upload->state = FILE_NONE;
}

static void send_piece(struct request *request, bool has_more)
{
    struct upload *upload = request->upload;
    struct buffer *piece = &upload->piece;
    json_t *head = must(json_pack("{s:b}", "more", has_more));
    if (upload->state == FILE_NONE) {
        json_object_update(head, upload->head);
        if (!*field_text(head, "path"))
            json_put(head, "path", json_incref(upload->form.name));
        request_call(request, on_written, head, buffer_data(piece), piece->size);
    } else {
        rpc_send(&request->call, head, buffer_data(piece), piece->size);
    }
    buffer_consume(piece, piece->size);
    upload->state = has_more ? FILE_UNDER_WAY : FILE_SENT;
}

/* Several members of gzip in a row make one stream. */
static bool inflate_some(struct upload *upload, struct buffer *body, struct buffer *out)
{
    z_stream *gzip = &upload->gzip;
    if (upload->gzip_is_whole && body->size == 0)
        return true;
    if (upload->gzip_is_whole)
        inflateReset(gzip);
    uInt offered = (uInt)MIN(body->size, PIECE);
    gzip->next_in = (Bytef *)buffer_data(body);
    gzip->avail_in = offered;
    gzip->next_out = (Bytef *)buffer_reserve(out, PIECE);
    gzip->avail_out = PIECE;
    int status = inflate(gzip, Z_NO_FLUSH);
    buffer_consume(body, offered - gzip->avail_in);
    out->size += PIECE - gzip->avail_out;
    upload->gzip_is_whole = status == Z_STREAM_END;
    return status == Z_OK || status == Z_STREAM_END || status == Z_BUF_ERROR;
}

/* Moves the next piece of the body to `out`. False if there was none, or the upload is refused. */
static bool take_body(struct request *request, struct buffer *out)
{
    struct upload *upload = request->upload;
    struct buffer *body = &request->body;
    size_t had = out->size, offered = body->size;
    uint64_t most = request->server->limits.max_upload;
    if (!upload->is_gzip) {
        buffer_append(out, buffer_data(body), MIN(offered, PIECE));
        buffer_consume(body, MIN(offered, PIECE));
    } else if (!inflate_some(upload, body, out)) {
        return refuse(request, PROBLEM_INVALID, "the body is not in gzip, or is damaged");
    }
    upload->size += out->size - had;
    if (upload->size > most)
        return refuse(request, PROBLEM_TOO_LARGE, TOO_LARGE, SIZE_TEXT(most));
    return out->size > had || body->size < offered;
}

static bool check_name(struct request *request)
{
    const struct upload *upload = request->upload;
    size_t count = json_array_size(upload->written), size = json_string_length(upload->form.name);
    if (*field_text(upload->head, "path") ? count > 0 : size == 0)
        return refuse(request, PROBLEM_INVALID,
                      "an upload needs one file for its path, or files with names and no path");
    return (count < MAX_FILES && size < PATH_MAX) ||
           refuse(request, PROBLEM_INVALID, "a form may have %d files, and a path %d bytes",
                  MAX_FILES, PATH_MAX - 1);
}

/* All of the body has been taken. */
static void finish(struct request *request)
{
    struct upload *upload = request->upload;
    bool is_empty = json_array_size(upload->written) == 0;
    if (upload->is_gzip && !upload->gzip_is_whole)
        refuse(request, PROBLEM_INVALID, "the body's gzip is cut short");
    else if (upload->is_form && !upload->form.is_complete)
        refuse(request, PROBLEM_INVALID, BAD_FORM);
    else if (!is_empty)
        reply_json(request, 200, json_incref(upload->written));
    else if (upload->is_form)
        refuse(request, PROBLEM_INVALID, "the form has no file");
    else
        send_piece(request, false);
}

/* Returns whether there may be more to do at once. */
static bool step(struct request *request)
{
    struct upload *upload = request->upload;
    switch (upload->is_form ? multipart_read(&upload->form, &upload->piece) : MULTIPART_WAITS) {
    case MULTIPART_INVALID:
        return refuse(request, PROBLEM_INVALID, BAD_FORM);
    case MULTIPART_FILE_BEGINS:
        return check_name(request);
    case MULTIPART_FILE_ENDS:
        send_piece(request, false);
        return true;
    case MULTIPART_WAITS:
        break;
    }
    if (upload->piece.size >= PIECE) {
        send_piece(request, true);
        return true;
    }
    if (take_body(request, upload->is_form ? &upload->form.in : &upload->piece))
        return true;
    if (request->arrived && !upload->refusal)
        finish(request);
    return false;
}

void upload_advance(struct request *request)
{
    const struct upload *upload = request->upload;
    while (!request->finished && !upload->refusal && upload->state != FILE_SENT &&
           request->call.out.size < RPC_FULL && step(request))
        fiber_yield();
    if (!upload->refusal || upload->state != FILE_NONE)
        return;
    /* The library answers only after the whole body. Until then its size is still checked, so that
     * the answer does not depend on whether the client declared that. */
    buffer_free(&request->body);
    upload_check_size(request, request->received);
    if (request->arrived)
        reply_refusal(request, upload->refusal);
}

void upload_free(struct upload *upload)
{
    if (!upload)
        return;
    inflateEnd(&upload->gzip);
    multipart_free(&upload->form);
    buffer_free(&upload->piece);
    json_decref(upload->head);
    json_decref(upload->written);
    json_decref(upload->refusal);
    free(upload);
}
