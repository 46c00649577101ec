#include "e2b/openapi.h"

#include <microhttpd.h>
#include <string.h>

__asm__(".pushsection .rodata\n"
        "openapi_text: .incbin \"vmm/e2b/openapi.json\"\n"
        ".byte 0\n"
        ".popsection");
extern const char openapi_text[] __attribute__((visibility("hidden")));

static const struct {
    const char *name, *wanted;
    uint32_t types;
} kinds[] = {
    {"object", "an object", BIT(JSON_OBJECT)},
    {"array", "a list", BIT(JSON_ARRAY)},
    {"string", "a string", BIT(JSON_STRING)},
    {"integer", "a whole number", BIT(JSON_INTEGER)},
    {"boolean", "true or false", BIT(JSON_TRUE) | BIT(JSON_FALSE)},
};

void openapi_export(struct request *request)
{
    autobuffer struct buffer text = {0};
    buffer_append(&text, openapi_text, strlen(openapi_text));
    reply_bytes(request, 200, "application/json", &text);
}

static const json_t *section(const char *name)
{
    static const json_t *document;
    if (!document)
        document = must(json_loads(openapi_text, 0, NULL));
    return json_object_get(document, name);
}

const json_t *openapi_find(const char *method, const char *path)
{
    const char *name;
    json_t *operation;
    json_object_foreach (json_object_get(section("paths"), path), name, operation)
        if (strcasecmp(name, method) == 0)
            return operation;
    return NULL;
}

/* Follows a reference to one of the components of that kind. */
static const json_t *resolve(const json_t *item, const char *kind)
{
    const char *slash = strrchr(field_text(item, "$ref"), '/');
    return slash ? json_object_get(json_object_get(section("components"), kind), slash + 1) : item;
}

/* The SDKs send such values for the features that their caller has not asked for. */
static bool is_unset(const json_t *value)
{
    if (json_is_object(value) && json_object_size(value) == 1 && json_object_get(value, "enabled"))
        value = json_object_get(value, "enabled");
    return json_is_null(value) || json_is_false(value) ||
           (json_is_array(value) && !json_array_size(value)) ||
           (json_is_object(value) && !json_object_size(value));
}

/* It recurses only as deep as the schema goes. The handlers check the items of lists and maps. */
static void check_value(struct request *request, const char *name, json_t *value,
                        const json_t *schema)
{
    schema = resolve(schema, "schemas");
    for (size_t i = 0; i < COUNT(kinds) && !json_is_null(value); i++)
        if (field_is(schema, "type", kinds[i].name) && !(kinds[i].types & BIT(json_typeof(value))))
            reply_problem(request, PROBLEM_INVALID, "'%s' must be %s", name, kinds[i].wanted);
    const json_t *properties = json_object_get(schema, "properties");
    if (!properties)
        return;
    const char *key;
    json_t *field;
    json_object_foreach (value, key, field) {
        const json_t *property = json_object_get(properties, key);
        if (property)
            check_value(request, key, field, property);
        else if (!is_unset(field))
            reply_problem(request, PROBLEM_UNSUPPORTED, "'%.50s' is not supported by mvbox", key);
        if (request->finished)
            return;
        fiber_yield();
    }
}

struct query_check {
    struct request *request;
    uint64_t seen; /* a bit for each of the operation's parameters */
};

static enum MHD_Result check_parameter(void *context, enum MHD_ValueKind kind, const char *name,
                                       const char *value)
{
    struct query_check *check = context;
    const json_t *parameters = json_object_get(check->request->operation, "parameters");
    (void)kind;
    (void)value;
    for (size_t i = 0; i < json_array_size(parameters); i++) {
        const json_t *parameter = resolve(json_array_get(parameters, i), "parameters");
        if (!field_is(parameter, "in", "query") || !field_is(parameter, "name", name))
            continue;
        if (check->seen & BIT(i))
            reply_problem(check->request, PROBLEM_INVALID, "'%s' is given twice", name);
        check->seen |= BIT(i);
        return MHD_YES;
    }
    reply_problem(check->request, PROBLEM_UNSUPPORTED,
                  "the parameter '%.50s' is not supported by mvbox", name);
    return MHD_NO;
}

void openapi_check(struct request *request)
{
    if (request->finished)
        return;
    MHD_get_connection_values(request->connection, MHD_GET_ARGUMENT_KIND, check_parameter,
                              &(struct query_check){request});
    /* A route that takes JSON has only that one type of content. */
    json_t *content =
        json_object_get(json_object_get(request->operation, "requestBody"), "content");
    const json_t *media = json_object_iter_value(json_object_iter(content));
    if (request->json)
        check_value(request, "body", request->json, json_object_get(media, "schema"));
}
