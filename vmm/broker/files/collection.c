#include "broker/files/collection.h"

#include "broker/sandbox.h"
#include "proto/tree/git_config.h"

/* Each MiB and each file extends the guest's deadline by this much. The deadline is never more than
 * --start-timeout away, so a guest cannot save up time and then stall. */
#define MS_PER_MIB 1000
#define MS_PER_FILE 10
#define MAX_PATH_BYTES (32 * MIB)
#define MAX_AUTORUN_EVENTS 100 /* the first has settled the verdict */

bool collection_run(struct collection *collection, struct message message, struct error *error)
{
    struct sandbox *sandbox = collection->sandbox;
    struct operation *operation = &collection->operation;
    collection->deadline = sandbox_deadline(sandbox);
    collection->mibs_left = message.collect.frame.max_bytes / MIB;
    bool healthy = operation_begin(sandbox, operation, message, NULL, 0, error);
    while (healthy && !operation->done)
        healthy = now_ms() < collection->deadline
                      ? sandbox_step(sandbox, collection->deadline, error)
                      : fail_as(error, ERROR_GUEST, "the guest did not return its files in time");
    operation_end(sandbox, operation);
    return healthy && (!*operation->failure ||
                       fail_as(error, ERROR_GUEST, "the guest cannot return its files: %s",
                               operation->failure));
}

static void extend(struct collection *collection, int64_t ms)
{
    collection->deadline = MIN(collection->deadline + ms, sandbox_deadline(collection->sandbox));
}

bool collection_take_progress(struct collection *collection)
{
    extend(collection, MS_PER_MIB);
    return collection->mibs_left-- > 0;
}

bool collection_take_path(struct collection *collection, const struct packet *packet)
{
    extend(collection, MS_PER_FILE);
    collection->path_bytes += packet->size;
    return tree_path_is_valid(packet->data, packet->size) &&
           collection->path_bytes <= MAX_PATH_BYTES;
}

void collection_report_autorun(struct collection *collection, const char *path,
                               struct autorun_cause cause)
{
    if (collection->autorun_files++ < MAX_AUTORUN_EVENTS)
        sandbox_raise(collection->sandbox, SOURCE_HOST, "result.autorun",
                      json_pack("{s:o, s:s, s:s?}", "path", json_text(path), "reason",
                                autorun_reason(cause.row), "key",
                                git_config_key_name(cause.git_key)));
}
