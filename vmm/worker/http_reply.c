#include "worker/http_reply.h"

#include <string.h>

#include "base/units.h"
#include "proto/broker.h"
#include "proto/rpc.h"

#define DIGITS "0123456789"
#define TOKEN "!#$%&'*+-.^_`|~ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz" DIGITS
#define MAX_SIZE_DIGITS 15
#define SWITCHING_PROTOCOLS 101
#define UNTIL_THE_END UINT64_MAX

enum stage {
    STAGE_HEAD,
    STAGE_BODY,       /* or a chunk of it */
    STAGE_CHUNK_END,  /* the empty line after one */
    STAGE_CHUNK_SIZE, /* the line before one */
    STAGE_OVER,
};

struct http_reply {
    enum dial_kind kind;
    enum stage stage;
    bool is_chunked;
    uint64_t left; /* of the body or the chunk */
    size_t size;
    char text[HTTP_REPLY_MAX_HEAD + 1]; /* the head or the line so far, without CRs */
};

struct head {
    unsigned status;
    json_t *headers;
    uint64_t length;
    bool is_chunked;
};

struct http_reply *http_reply_new(enum dial_kind kind)
{
    struct http_reply *reply = must(calloc(1, sizeof *reply));
    reply->kind = kind;
    reply->stage = kind == DIAL_TUNNEL ? STAGE_BODY : STAGE_HEAD;
    reply->left = UNTIL_THE_END;
    return reply;
}

static void finish(struct http_reply *reply, struct buffer *out)
{
    rpc_encode(out, json_pack("{s:s}", "type", "end"), NULL, 0);
    reply->stage = STAGE_OVER;
}

static void refuse(struct http_reply *reply, const char *why, struct buffer *out)
{
    rpc_encode(out,
               json_pack("{s:s, s:i, s:s+}", "type", "refused", "problem", PROBLEM_BAD_GATEWAY,
                         "message", "the sandbox's server ", why),
               NULL, 0);
    reply->stage = STAGE_OVER;
}

/* The headers that frame the body are taken out, since the server frames it anew. */
static bool add_header(struct head *head, char *line)
{
    char *value = line + strspn(line, TOKEN);
    if (value == line || *value != ':')
        return false;
    *value++ = '\0';
    value += strspn(value, " \t");
    for (char *end = value + strlen(value); end > value && strchr(" \t", end[-1]);)
        *--end = '\0';
    if (strcasecmp(line, "Transfer-Encoding") == 0) {
        head->is_chunked = true;
        return strcasecmp(value, "chunked") == 0;
    }
    if (strcasecmp(line, "Content-Length") == 0)
        return head->length == UNTIL_THE_END && strlen(value) <= MAX_SIZE_DIGITS &&
               units_parse_count(value, &head->length);
    json_push(head->headers, json_pack("[s, o]", line, json_text(value)));
    return json_array_size(head->headers) <= HTTP_REPLY_MAX_HEADERS;
}

static bool parse_head(char *text, struct head *head)
{
    const char *first = strsep(&text, "\n"), *code = first + strlen("HTTP/1.1 ");
    if ((strncmp(first, "HTTP/1.1 ", 9) != 0 && strncmp(first, "HTTP/1.0 ", 9) != 0) ||
        strspn(code, DIGITS) != 3)
        return false;
    head->status = (unsigned)strtoul(code, NULL, 10);
    for (char *line; *(line = strsep(&text, "\n"));)
        if (!add_header(head, line))
            return false;
    if (head->is_chunked)
        head->length = UNTIL_THE_END;
    return head->status >= 100 && head->status <= 599;
}

static void take_head(struct http_reply *reply, struct buffer *out)
{
    json_auto_t *headers = must(json_array());
    struct head head = {.headers = headers, .length = UNTIL_THE_END};
    if (!parse_head(reply->text, &head)) {
        refuse(reply, "did not answer in HTTP/1, or sent too many headers", out);
        return;
    }
    bool switches = head.status == SWITCHING_PROTOCOLS;
    if (head.status < 200 && !switches)
        return; /* an interim reply, which the real one follows */
    rpc_encode(
        out,
        json_pack("{s:s, s:i, s:O, s:o*}", "type", "head", "status", head.status, "headers",
                  headers, "length",
                  head.length == UNTIL_THE_END ? NULL : json_integer(json_count(head.length))),
        NULL, 0);
    reply->is_chunked = head.is_chunked && !switches;
    reply->left = switches ? UNTIL_THE_END : head.length;
    reply->stage = reply->is_chunked ? STAGE_CHUNK_SIZE : STAGE_BODY;
    if (reply->kind == DIAL_HTTP_HEAD || head.status == 204 || head.status == 304 || !reply->left)
        finish(reply, out);
}

/* Trailers are not passed on, so the body ends with its last chunk. */
static void take_chunk_line(struct http_reply *reply, struct buffer *out)
{
    size_t digits = strspn(reply->text, DIGITS "abcdefABCDEF");
    if (reply->stage == STAGE_CHUNK_END && reply->size == 1)
        reply->stage = STAGE_CHUNK_SIZE;
    else if (reply->stage == STAGE_CHUNK_END || digits == 0 || digits > MAX_SIZE_DIGITS ||
             !strchr("; \t\n", reply->text[digits]))
        refuse(reply, "sent a malformed chunk", out);
    else if ((reply->left = strtoull(reply->text, NULL, 16)) == 0)
        finish(reply, out);
    else
        reply->stage = STAGE_BODY;
}

static void take_byte(struct http_reply *reply, char byte, struct buffer *out)
{
    if (byte == '\r')
        return;
    if (reply->size == HTTP_REPLY_MAX_HEAD ||
        ((uint8_t)byte < ' ' && byte != '\t' && byte != '\n')) {
        refuse(reply, "did not answer in HTTP/1, or sent headers that are too large", out);
        return;
    }
    bool was_line_empty = reply->size > 0 && reply->text[reply->size - 1] == '\n';
    reply->text[reply->size++] = byte;
    reply->text[reply->size] = '\0';
    if (byte != '\n' || (reply->stage == STAGE_HEAD && !was_line_empty))
        return;
    if (reply->stage == STAGE_HEAD)
        take_head(reply, out);
    else
        take_chunk_line(reply, out);
    reply->size = 0;
}

/* Returns how many bytes it has taken. */
static size_t take_body(struct http_reply *reply, const char *data, size_t size, struct buffer *out)
{
    size = MIN(size, reply->left);
    rpc_encode(out, json_pack("{s:s}", "type", "data"), data, size);
    reply->left -= reply->left == UNTIL_THE_END ? 0 : size;
    if (reply->left == 0 && reply->is_chunked)
        reply->stage = STAGE_CHUNK_END;
    else if (reply->left == 0)
        finish(reply, out);
    return size;
}

bool http_reply_decode(void *state, const char *data, size_t size, struct buffer *out)
{
    struct http_reply *reply = state;
    if (size == 0 && reply->stage == STAGE_BODY && reply->left == UNTIL_THE_END)
        finish(reply, out);
    else if (size == 0)
        refuse(reply, "closed the connection before its reply was whole", out);
    for (size_t done = 0; done < size && reply->stage != STAGE_OVER;) {
        if (reply->stage == STAGE_BODY)
            done += take_body(reply, data + done, size - done, out);
        else
            take_byte(reply, data[done++], out);
    }
    return reply->stage != STAGE_OVER;
}
