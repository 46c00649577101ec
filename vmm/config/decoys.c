#include "config/decoys.h"

#include <stdio.h>
#include <string.h>
#include <sys/random.h>

void decoys_make(struct decoys *decoys, struct buffer *variables)
{
    static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
    *decoys = (struct decoys){0};
    if (getrandom(&decoys->plant, sizeof decoys->plant, 0) != sizeof decoys->plant)
        abort();
    for (size_t i = 0; i < DECOYS; i++) {
        const struct decoy *decoy = &decoy_table[i];
        char *token = decoys->plant.tokens[i], *variable;
        for (size_t at = 0; at < TOKEN_SIZE; at++)
            token[at] = letters[(uint8_t)token[at] % strlen(letters)];
        matcher_add(&decoys->matcher, token);
        if (decoy_is_file(decoy))
            continue;
        if (asprintf(&variable, "%s=%s%.*s", decoy->place, decoy->before, TOKEN_SIZE, token) < 0)
            abort();
        buffer_append(variables, &variable, sizeof variable);
    }
}

void decoys_adopt(struct decoys *decoys, const json_t *list)
{
    *decoys = (struct decoys){0};
    for (size_t i = 0; i < DECOYS; i++) {
        const json_t *token = json_array_get(list, i);
        if (json_string_length(token) == TOKEN_SIZE)
            memcpy(decoys->plant.tokens[i], json_string_value(token), TOKEN_SIZE);
        matcher_add(&decoys->matcher, decoys->plant.tokens[i]);
    }
}

json_t *decoys_list(const struct decoys *decoys)
{
    json_t *list = must(json_array());
    for (size_t i = 0; i < DECOYS; i++)
        json_push(list, json_stringn(decoys->plant.tokens[i], TOKEN_SIZE));
    return list;
}
