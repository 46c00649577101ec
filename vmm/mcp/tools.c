#include "mcp/tools.h"

#include <string.h>

#include "mcp/actions.h"
#include "mcp/cell_output.h"
#include "mcp/sandboxes.h"
#include "mcp/tool_result.h"

#define MAX_PARAMETERS 4
#define MAX_WORD (120 * KIB) /* a little less than Linux takes as one argument */

enum type {
    TYPE_WORD, /* a path, or an argument of a program */
    TYPE_TEXT,
    TYPE_COUNT,
    TYPE_SECONDS,
    TYPE_SWITCH,
};

struct parameter {
    const char *name;
    enum type type;
    bool required;
    const char *description;
};

enum need {
    NEEDS_NOTHING,
    NEEDS_SOURCES,
    NEEDS_OUT,
    NEEDS_HANDLES,
};

/* What a tool's annotations are derived from. */
enum effect {
    EFFECT_READS,
    EFFECT_REPLACES, /* it may destroy something, and a repetition changes nothing more */
    EFFECT_CREATES,  /* each call makes another sandbox, and may end an idle one */
    EFFECT_RUNS,     /* it does whatever the code does, within the policy */
};

struct tool { // NOLINT(clang-analyzer-optin.performance.Padding): in reading order
    const char *name, *title;
    enum effect effect;
    const char *description;
    action_begin *begin;
    action_end *end;
    struct parameter parameters[MAX_PARAMETERS + 1];
    enum need need;
};

// clang-format off
#define TIMEOUT {"timeout", TYPE_SECONDS, false, "Seconds after which to stop it. It can only shorten the operator's limit."}
#define PATH {"path", TYPE_WORD, true, "A path in the sandbox; a relative one is in /task."}

static const struct parameter handle = {"handle", TYPE_WORD, true, "The sandbox, as create_sandbox has named it."};

static const struct tool tools[] = {
    {"create_sandbox", "Create a sandbox", EFFECT_CREATES,
     "Starts a sandbox, and returns the handle that the other tools need. Use one for a whole piece of "
     "work. It lasts until it is closed, its lifetime is over or this server ends. If there are "
     "already four, the one that has been idle longest is ended.",
     begin_create, end_create, .need = NEEDS_HANDLES},
    {"close_sandbox", "Close a sandbox", EFFECT_REPLACES,
     "Ends a sandbox. Its variables are lost, and so are the files that were not saved.",
     begin_close, .need = NEEDS_HANDLES},
    {"run_python", "Run Python", EFFECT_RUNS,
     "Runs Python as a notebook cell in the sandbox. Variables, imports and files last from one call "
     "to the next. Returns what it prints, the value of its last expression, and Matplotlib figures "
     "as images.",
     begin_python, end_python, {{"code", TYPE_TEXT, true, "The cell's code."}, TIMEOUT}},
    {"run_command", "Run a command", EFFECT_RUNS,
     "Runs a shell command in the sandbox, and returns its output and exit status. What it starts "
     "with & goes on running.",
     begin_command, end_command,
     {{"command", TYPE_WORD, true, "A command for bash, or for sh in an image without it."},
      {"cwd", TYPE_WORD, false, "Its working directory, if not the sandbox's own."},
      {"stdin", TYPE_TEXT, false, "Its standard input."}, TIMEOUT}},
    {"write_file", "Write a file", EFFECT_REPLACES,
     "Writes a file in the sandbox, and makes its folders.", begin_write, end_write,
     {PATH, {"content", TYPE_TEXT, true, "What the file is to hold."},
      {"base64", TYPE_SWITCH, false, "Whether the content is base64, for bytes that are not text."}}},
    {"read_file", "Read a file", EFFECT_READS,
     "Reads a text file in the sandbox, or shows a PNG or JPEG image.", begin_read, end_read,
     {PATH, {"offset", TYPE_COUNT, false, "The byte to begin at, to read on in a long file."}}},
    {"list_files", "List files", EFFECT_READS,
     "Lists a folder in the sandbox, with the sizes of its files.", begin_list, end_list,
     {{"path", TYPE_WORD, false, "The folder; /task unless given."},
      {"depth", TYPE_COUNT, false, "How many levels to list; 1 unless given."}}},
    {"import_file", "Import a file from the host", EFFECT_REPLACES,
     "Copies one of the user's files from the host into the sandbox, or lists a folder of theirs. It "
     "can reach only these host folders:",
     begin_import, end_write,
     {{"source", TYPE_WORD, true, "A path within one of those folders: absolute, or relative to it."},
      {"path", TYPE_WORD, false, "Where in the sandbox to put it; under its own name in /task unless given."}},
     .need = NEEDS_SOURCES},
    {"save_files", "Save files to the host", EFFECT_REPLACES,
     "Hands the user all files that were made or changed in /task, in place of any of the same names "
     "in this host folder:",
     begin_save, end_save, .need = NEEDS_OUT},
};
// clang-format on

static const struct {
    const char *schema, *wanted;
} types[] = {
    [TYPE_WORD] = {"string", "a string of up to 120 KiB, with no NUL"},
    [TYPE_TEXT] = {"string", "a string"},
    [TYPE_COUNT] = {"integer", "a whole number from 0"},
    [TYPE_SECONDS] = {"number", "a number of seconds above 0"},
    [TYPE_SWITCH] = {"boolean", "true or false"},
};

static bool is_offered(const struct tool *tool, const struct mcp_settings *settings,
                       bool is_stateless)
{
    return tool->need == NEEDS_SOURCES   ? settings->source_count > 0
           : tool->need == NEEDS_HANDLES ? is_stateless
                                         : tool->need != NEEDS_OUT || settings->out;
}

static bool takes_handle(const struct tool *tool, bool is_stateless)
{
    return is_stateless && tool->effect != EFFECT_CREATES;
}

static void add_word(struct buffer *text, const char *word)
{
    buffer_append(text, " ", text->size > 0);
    buffer_append(text, word, strlen(word));
}

static void add_parameter(json_t *schema, const struct parameter *parameter)
{
    json_put(json_object_get(schema, "properties"), parameter->name,
             json_pack("{s:s, s:s}", "type", types[parameter->type].schema, "description",
                       parameter->description));
    if (parameter->required)
        json_push(json_object_get(schema, "required"), json_string(parameter->name));
}

static json_t *annotate(const struct tool *tool, const struct mcp_settings *settings)
{
    enum effect effect = tool->effect;
    return json_pack("{s:s, s:b, s:b, s:b, s:b}", "title", tool->title, "readOnlyHint",
                     effect == EFFECT_READS, "destructiveHint", effect != EFFECT_READS,
                     "idempotentHint", effect == EFFECT_READS || effect == EFFECT_REPLACES,
                     "openWorldHint", effect == EFFECT_RUNS && settings->reaches_out);
}

static json_t *describe(const struct tool *tool, const struct mcp_settings *settings,
                        bool is_stateless)
{
    json_t *schema = must(json_pack("{s:s, s:{}, s:[], s:b}", "type", "object", "properties",
                                    "required", "additionalProperties", false));
    if (takes_handle(tool, is_stateless))
        add_parameter(schema, &handle);
    for (const struct parameter *parameter = tool->parameters; parameter->name; parameter++)
        add_parameter(schema, parameter);
    autobuffer struct buffer text = {0};
    add_word(&text, tool->description);
    for (size_t i = 0; tool->need == NEEDS_SOURCES && i < settings->source_count; i++)
        add_word(&text, settings->sources[i].path);
    if (tool->need == NEEDS_OUT && settings->out)
        add_word(&text, settings->out);
    return json_pack("{s:s, s:s, s:o, s:o, s:o, s:o}", "name", tool->name, "title", tool->title,
                     "description", json_bytes(buffer_data(&text), text.size), "inputSchema",
                     schema, "outputSchema", tool_result_schema(), "annotations",
                     annotate(tool, settings));
}

json_t *tools_describe(const struct mcp_settings *settings, bool is_stateless)
{
    json_t *list = must(json_array());
    for (const struct tool *tool = tools; tool < tools + COUNT(tools); tool++)
        if (is_offered(tool, settings, is_stateless))
            json_push(list, describe(tool, settings, is_stateless));
    return list;
}

const struct tool *tools_find(const struct mcp_settings *settings, bool is_stateless,
                              const char *name)
{
    for (const struct tool *tool = tools; tool < tools + COUNT(tools); tool++)
        if (is_offered(tool, settings, is_stateless) && strcmp(tool->name, name) == 0)
            return tool;
    return NULL;
}

static bool fits(const json_t *value, enum type type)
{
    size_t size = json_string_length(value);
    switch (type) {
    case TYPE_WORD:
        return json_is_string(value) && size <= MAX_WORD &&
               strlen(json_string_value(value)) == size;
    case TYPE_TEXT:
        return json_is_string(value);
    case TYPE_COUNT:
        return json_is_integer(value) && json_integer_value(value) >= 0;
    case TYPE_SECONDS:
        return json_number_value(value) > 0;
    default:
        return json_is_boolean(value);
    }
}

/* Fails the call unless its argument fits. Removes the argument from `unknown`. */
static bool check(struct tool_call *call, const struct parameter *parameter, json_t *unknown)
{
    const json_t *value = json_object_get(call->arguments, parameter->name);
    json_object_del(unknown, parameter->name);
    if ((parameter->required || (value && !json_is_null(value))) && !fits(value, parameter->type))
        tool_result_fail(call, "'%s' must be %s.", parameter->name,
                         parameter == &handle ? "what create_sandbox has returned"
                                              : types[parameter->type].wanted);
    return !call->finished;
}

void tool_begin(struct tool_call *call)
{
    json_auto_t *unknown = must(json_copy(call->arguments));
    bool has_handle = takes_handle(call->tool, call->reply.is_stateless);
    if (has_handle && !check(call, &handle, unknown))
        return;
    for (const struct parameter *parameter = call->tool->parameters; parameter->name; parameter++)
        if (!check(call, parameter, unknown))
            return;
    if (json_object_size(unknown) > 0)
        tool_result_fail(call, "%s has no argument '%.50s'.", call->tool->name,
                         json_object_iter_key(json_object_iter(unknown)));
    else if (!has_handle || sandboxes_choose(call, field_text(call->arguments, handle.name)))
        call->tool->begin(call);
}

void tool_on_message(struct tool_call *call, const struct rpc_message *message)
{
    const json_t *head = message->head;
    if (field_is(head, "type", "stdout") && call->tool->begin == begin_read) {
        take_content(call, message->data, message->size);
    } else if (field_is(head, "type", "stdout") || field_is(head, "type", "stderr")) {
        plain_text_add(&call->printed[field_is(head, "type", "stderr")], message->data,
                       message->size, &call->output);
    } else if (field_is(head, "type", "result")) {
        cell_output_add_result(call, head);
    } else if (field_is(head, "type", "exception")) {
        cell_output_add_exception(call, head);
    } else if (field_is(head, "type", "refused")) {
        bool gone = field_count(head, "problem") == PROBLEM_GONE;
        tool_result_note(call, "%s%s.", gone ? "the sandbox has ended, because " : "",
                         field_text(head, "message"));
        call->failed = true;
        tool_result_send(call, head);
    } else if (field_is(head, "type", "end")) {
        call->tool->end(call, head);
        tool_result_send(call, head);
    }
}
