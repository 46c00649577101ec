/* Feeds the decoder of a guest's HTTP replies. Its messages must come in order, and must not depend
 * on how the reply was cut up.
 * Covers: vmm/worker/http_reply.c */
#include "worker/http_reply.h"
#include "proto/rpc.h"
#include "tests/fuzz/support/fuzz.h"

/* Appends the body to `summary`, between the heads of the other messages. */
static void decode(enum dial_kind kind, struct input input, size_t step, struct buffer *summary)
{
    autofree struct http_reply *reply = http_reply_new(kind);
    __attribute__((cleanup(rpc_close))) struct rpc_stream stream = {0};
    for (bool wants_more = true; wants_more;) {
        struct input piece = input_take(&input, step);
        wants_more = http_reply_decode(reply, (const char *)piece.data, piece.size, &stream.in);
        require(piece.size > 0 || !wants_more);
    }

    bool has_head = kind == DIAL_TUNNEL, has_ended = false;
    uint64_t left = UINT64_MAX;
    for (struct rpc_message message; rpc_next(&stream, &message);) {
        require(!has_ended && message.head);
        if (field_is(message.head, "type", "data")) {
            require(has_head && kind != DIAL_HTTP_HEAD && message.size <= left);
            left -= message.size;
            buffer_append(summary, message.data, message.size);
            continue;
        }
        has_ended = !field_is(message.head, "type", "head");
        require(has_ended || !has_head);
        has_head = true;
        if (json_object_get(message.head, "length") && field_count(message.head, "status") != 101)
            left = field_count(message.head, "length");
        json_append(summary, message.head, 0);
    }
    require(has_ended && stream.in.size == 0);
}

void fuzz_one(struct input input)
{
    uint8_t choices[2];
    input_copy(&input, choices, sizeof choices);
    enum dial_kind kind = DIAL_TUNNEL + choices[0] % 3;
    autobuffer struct buffer whole = {0}, pieces = {0};
    decode(kind, input, SIZE_MAX, &whole);
    decode(kind, input, choices[1] + 1u, &pieces);
    require(pieces.size == whole.size);
    require(memcmp(buffer_data(&pieces), buffer_data(&whole), whole.size) == 0);
}

void fuzz_seeds(void)
{
    static const char *const seeds[] = {
        "\1\3HTTP/1.1 103 Hints\r\n\r\nHTTP/1.0 200 OK\r\nContent-Length: 2 \r\nA: \xff\r\n\r\nabc",
        "\1\5HTTP/1.1 404\nTransfer-Encoding: chunked\n\n2;x\r\nab\r\nA\r\n0123456789\r\n0\r\n\r\n",
        "\1\1HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\n\r\n\x81\1a",
        "\2\1HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n",
    };
    struct buffer seed = {0};
    for (size_t i = 0; i < COUNT(seeds); i++) {
        buffer_append(&seed, seeds[i], strlen(seeds[i]));
        fuzz_save(&seed);
    }
}
