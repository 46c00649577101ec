/* Checks the fields of a request's body, before any of them goes to a broker. */
#include <string.h>

#include "base/units.h"
#include "e2b/routes/handlers.h"

#define MAX_TEXT (120 * KIB) /* of one argument or variable; Linux takes a little more */
#define MAX_TOTAL MIB
#define MAX_PAGE 100
#define ALL_TRAFFIC "0.0.0.0/0"

static json_t *take(struct request *request, const json_t *object, const char *key, json_type type,
                    const char *wanted)
{
    json_t *value = json_object_get(object, key);
    if (value && !json_is_null(value) && json_typeof(value) != type)
        reply_problem(request, PROBLEM_INVALID, "'%s' must be %s", key, wanted);
    return value && json_typeof(value) == type ? value : NULL;
}

static bool check_text(struct request *request, const char *key, const json_t *value, size_t *total)
{
    *total += json_string_length(value) + sizeof(char *);
    if (!json_is_string(value))
        reply_problem(request, PROBLEM_INVALID, "'%s' must hold strings only", key);
    else if (json_string_length(value) > MAX_TEXT || *total > MAX_TOTAL)
        reply_problem(request, PROBLEM_TOO_LARGE, "'%s' is too large: pass that much in a file",
                      key);
    return !request->finished;
}

const char *take_text(struct request *request, const json_t *object, const char *key)
{
    const json_t *value = take(request, object, key, JSON_STRING, "a string");
    return value && check_text(request, key, value, &(size_t){0}) ? json_string_value(value) : "";
}

uint64_t take_count(struct request *request, const json_t *object, const char *key)
{
    json_int_t value =
        json_integer_value(take(request, object, key, JSON_INTEGER, "a whole number"));
    if (value >= 0 && value <= INT32_MAX)
        return (uint64_t)value;
    reply_problem(request, PROBLEM_INVALID, "'%s' must be from 0 to %d", key, INT32_MAX);
    return 0;
}

json_t *take_words(struct request *request, const json_t *object, const char *key)
{
    json_t *words = take(request, object, key, JSON_ARRAY, "a list of strings");
    for (size_t i = 0, total = 0; i < json_array_size(words); i++)
        if (!check_text(request, key, json_array_get(words, i), &total))
            return NULL;
    return words;
}

json_t *take_pairs(struct request *request, const json_t *object, const char *key)
{
    json_t *pairs = take(request, object, key, JSON_OBJECT, "an object of strings"), *value;
    const char *name;
    size_t total = 0;
    json_object_foreach (pairs, name, value) {
        total += strlen(name);
        if (!*name || strchr(name, '='))
            reply_problem(request, PROBLEM_INVALID, "a name in '%s' is empty, or has a =", key);
        if (!check_text(request, key, value, &total))
            return NULL;
    }
    return pairs;
}

json_t *take_hosts(struct request *request, const json_t *network)
{
    json_t *allowed = take_words(request, network, "allowOut");
    const json_t *denied = take_words(request, network, "denyOut");
    for (size_t i = 0; i < json_array_size(denied); i++)
        if (strcmp(json_string_value(json_array_get(denied, i)), ALL_TRAFFIC) != 0)
            reply_problem(
                request, PROBLEM_UNSUPPORTED,
                "denyOut is not supported but for all traffic: list in allowOut what stays open");
    if (json_is_false(json_object_get(request->json, "allow_internet_access")))
        return json_array();
    if (json_array_size(allowed) > 0)
        return json_incref(allowed);
    return json_array_size(denied) > 0 ? json_array() : NULL;
}

size_t take_page_size(struct request *request)
{
    const char *limit = request_query(request, "limit");
    uint64_t size = MAX_PAGE;
    if (*limit && (!units_parse_count(limit, &size) || size == 0))
        reply_problem(request, PROBLEM_INVALID, "'limit' must be a number from 1");
    return MIN(size, MAX_PAGE);
}

void check_user(struct request *request, const char *name)
{
    request->as_root = strcmp(name, "root") == 0;
    if (*name && !request->as_root && strcmp(name, "user") != 0 && strcmp(name, "task") != 0)
        reply_problem(
            request, PROBLEM_UNSUPPORTED,
            "the user '%.50s' is not supported: use 'user', or 'root' where that is granted", name);
}
