/* mvbox broker: makes a sandbox's configuration from what a front end passes (proto/broker.h), and
 * runs that sandbox. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/file/io.h"
#include "base/text.h"
#include "broker/files/inputs.h"
#include "broker/pool/pool.h"
#include "broker/save/inherit.h"
#include "broker/service/service.h"
#include "cli/commands.h"
#include "config/options.h"
#include "proto/hosts/rule.h"
#include "proto/rpc.h"

static bool has(const json_t *launch, const char *key)
{
    return json_is_true(json_object_get(launch, key));
}

/* Each host and variable becomes a setting, so that the policy is its ceiling. */
static bool parse(struct options *options, const json_t *launch, const json_t *request,
                  struct error *error)
{
    json_t *settings = json_object_get(launch, "settings"), *value;
    const json_t *hosts = json_object_get(request, "hosts");
    const char *name;
    for (size_t i = 0; i < json_array_size(hosts); i++)
        json_push(settings, json_pack("[s, O]", "allow", json_array_get(hosts, i)));
    json_object_foreach (json_object_get(request, "env"), name, value)
        json_push(settings, json_pack("[s, s++]", "env", name, "=", json_string_value(value)));
    return options_load(options, settings, has(request, "has_saved_hosts"), error) &&
           (options->policy_file || json_array_size(hosts) == 0 ||
            misused(error, "no policy opens any host, and a request can only narrow a policy"));
}

static bool is_among(const json_t *hosts, const char *binding)
{
    struct rule inner, outer;
    struct error error;
    for (size_t i = 0; i < json_array_size(hosts); i++)
        if (rule_parse_binding(binding, &inner, &error) &&
            rule_parse(json_string_value(json_array_get(hosts, i)), &outer, &error) &&
            host_covers(&outer.host, &inner.host))
            return true;
    return false;
}

/* A secret opens its host too, so the secrets of other hosts are removed. A secret also makes the
 * gateway inspect its host, so it stays while any port of that host is open. */
static void close_other_hosts(struct grants *grants, const json_t *hosts)
{
    grants->is_narrowed = true;
    for (size_t i = json_array_size(grants->secrets); i-- > 0;)
        if (!is_among(hosts, field_text(json_array_get(grants->secrets, i), "rule")))
            json_array_remove(grants->secrets, i);
    if (json_array_size(hosts) > 0)
        return;
    json_decref(grants->allow);
    json_decref(grants->secrets);
    grants->allow = grants->secrets = NULL;
}

/* Metadata joins the labels in the record, so the limits of labels hold for the two together. Its
 * "session" is the record's, unless the policy names one. */
static bool add_metadata(struct record_tags *tags, json_t *metadata, struct error *error)
{
    json_auto_t *all = must(tags->labels ? json_copy(tags->labels) : json_object());
    struct record_settings joined = {.tags.labels = all};
    const char *name;
    json_t *value;
    json_object_foreach (metadata, name, value) {
        const json_t *label = json_object_get(tags->labels, name);
        if (!json_is_string(value) || (label && !json_equal(label, value)))
            return misused(error,
                           "the metadata '%.40s' would replace a label of the policy, and a "
                           "request can only narrow a policy",
                           name);
        json_auto_t *pair = must(json_sprintf("%s=%s", name, json_string_value(value)));
        if (!record_settings_add_label(&joined, json_string_value(pair), error))
            return false;
    }
    tags->metadata = metadata;
    if (!tags->session && *field_text(metadata, "session"))
        tags->session = field_text(metadata, "session");
    return true;
}

/* Many sandboxes cannot share one port of the host. */
static bool check_publications(const json_t *texts, struct error *error)
{
    for (size_t i = 0; i < json_array_size(texts); i++)
        if (strchr(json_string_value(json_array_get(texts, i)), ':'))
            return misused(error, "in a server's policy, 'publish' lists the guest's ports alone, "
                                  "such as 3000 or 8000-8999");
    return true;
}

static bool make_config(struct sandbox_config *config, const json_t *launch, const json_t *request,
                        struct error *error)
{
    static struct options options;
    if (!parse(&options, launch, request, error))
        return false;
    *config = options.config;
    if (options.code_file || config->wants_result)
        return misused(error,
                       "a server takes no %s: remove it, as clients send code and get results",
                       options.code_file ? "'code'" : "'json' or 'result'");
    if (config->workspace.folder && has(launch, "served"))
        return misused(error, "'workspace' cannot be used in a server's policy: use 'in'");
    if (config->out && has(launch, "served"))
        return misused(error, "'out' cannot be used in a server's policy: remove it, and read "
                              "files through the API");
    if (has(launch, "served") && !check_publications(config->grants.publish, error))
        return false;
    if (json_object_get(launch, "memory") &&
        config->settings.memory > field_count(launch, "memory"))
        return fail(
            error,
            "the policy asks for more memory than when it was loaded: send the server SIGHUP");
    if (json_object_get(request, "hosts"))
        close_other_hosts(&config->grants, json_object_get(request, "hosts"));
    if (has(launch, "served")) {
        config->program.served = true;
        config->program.html |= !settings_find(&options.policy.settings, "html");
        config->timeout_ms =
            settings_find(&options.policy.settings, "timeout") ? config->timeout_ms : UNLIMITED;
    }
    config->source = must(json_pack("{s:{s:O*, s:O*}}", "request", "metadata",
                                    json_object_get(request, "metadata"), "hosts",
                                    json_object_get(request, "hosts")));
    config->overwrite = true; /* the front end checked --out, and saves to it many times */
    config->record.tags.tenant = json_string_value(json_object_get(launch, "tenant"));
    config->pool =
        (struct pool_settings){field_count(launch, "pool"),
                               .name = json_string_value(json_object_get(launch, "pool_name"))};
    config->settings.owner = has(launch, "apart") ? config->record.tags.tenant : NULL;
    return add_metadata(&config->record.tags, json_object_get(request, "metadata"), error);
}

/* Checks all that would make every sandbox of this configuration fail, without starting a VM. */
static bool validate(struct sandbox_config *config, struct supervisor *supervisor,
                     struct error *error)
{
    struct resources resources;
    config->settings.owner = NULL;
    bool sound = resources_open(&resources, supervisor, &config->settings, error) &&
                 inputs_check(&config->inputs, config->settings.disk, error) &&
                 (!config->pool.size || pool_check(config, error)) &&
                 (!config->record.alert || alerts_check(config->record.alert, error));
    json_auto_t *description = json_string(sound ? resources.image.description : NULL);
    resources_close(&resources);
    if (!sound)
        return false;
    json_t *message = service_describe("checked", &config->settings), *names = must(json_object());
    for (size_t i = 0; i < json_array_size(config->grants.secrets); i++) {
        const char *name = field_text(json_array_get(config->grants.secrets, i), "name");
        if (!grants_find_secret_file(&config->grants, name))
            json_put(names, name, json_true());
    }
    json_put(message, "pausable", json_boolean(config->settings.pausable));
    json_put(message, "secrets", names);
    json_object_set(message, "description", description);
    control_send(BROKER_FD_CONTROL, message, -1);
    return true;
}

static void announce_pool(const struct sandbox_config *config, bool warm)
{
    (void)warm;
    log_line("the pool of '%s' for '%s' is ready", config->record.tags.tenant,
             config->settings.image);
}

static int keep_pool(struct supervisor *supervisor, const struct sandbox_config *config)
{
    struct error error;
    if (pool_run(supervisor, config, announce_pool, &error))
        return EXIT_SUCCESS;
    log_line("the pool of '%s' for '%s' has ended, and SIGHUP starts it again: %s",
             config->record.tags.tenant, config->settings.image, error.message);
    return EXIT_ERROR;
}

static bool covers(const json_t *outer, const json_t *inner)
{
    struct rule wide, narrow;
    struct error error;
    return rule_parse(json_string_value(outer) ?: "", &wide, &error) &&
           rule_parse(json_string_value(inner) ?: "", &narrow, &error) &&
           rule_covers(&wide, &narrow);
}

/* Either list may be NULL, for all of the policy's hosts. */
static json_t *hosts_of_both(json_t *earlier, json_t *later)
{
    if (!earlier || !later)
        return json_incref(earlier ?: later);
    json_t *both = must(json_array()), *one, *other;
    size_t i, j;
    json_array_foreach (later, i, one)
        json_array_foreach (earlier, j, other)
            if (covers(other, one))
                json_push(both, json_incref(one));
            else if (covers(one, other))
                json_push(both, json_incref(other));
    return both;
}

/* A saved sandbox keeps its request. A fork adds its own variables and metadata, and may close more
 * hosts. */
static bool make_config_from_save(struct sandbox_config *config, struct saved *saved,
                                  const json_t *launch, json_t *request, struct error *error)
{
    bool forks = json_object_get(request, "fork");
    if (!saved_open(saved, field_text(request, forks ? "fork" : "resume"), forks, error))
        return false;
    json_t *merged = must(json_pack("{s:o}", "metadata", json_object()));
    const json_t *earlier = json_object_get(json_object_get(saved->manifest, "source"), "request");
    json_t *given = forks ? request : NULL;
    json_object_update(json_object_get(merged, "metadata"), json_object_get(earlier, "metadata"));
    json_object_update(json_object_get(merged, "metadata"), json_object_get(given, "metadata"));
    json_object_set_new(
        merged, "hosts",
        hosts_of_both(json_object_get(earlier, "hosts"), json_object_get(given, "hosts")));
    json_object_set(merged, "env", json_object_get(given, "env"));
    json_put(merged, "has_saved_hosts", json_boolean(!json_object_get(given, "hosts")));
    return make_config(config, launch, merged, error) &&
           inherit_apply(config, saved, json_object_get(given, "env"), error);
}

static json_t *describe_save(const json_t *manifest)
{
    static const char *const keys[] = {"id",      "kind",  "sandbox", "saved",
                                       "expires", "bytes", "machine"};
    const json_t *summary = json_object_get(manifest, "summary");
    const json_t *request = json_object_get(json_object_get(manifest, "source"), "request");
    json_t *entry = must(
        json_pack("{s:O*, s:O*, s:O*}", "metadata", json_object_get(request, "metadata"), "verdict",
                  json_object_get(summary, "verdict"), "note", json_object_get(summary, "note")));
    for (size_t i = 0; i < COUNT(keys); i++)
        json_object_set(entry, keys[i], json_object_get(manifest, keys[i]));
    return entry;
}

/* A server cannot open the saves itself. */
static bool list_saves(const json_t *launch, const json_t *request, struct error *error)
{
    json_auto_t *manifests = saved_list(error);
    json_auto_t *entries = must(json_array());
    json_t *manifest;
    size_t index;
    json_array_foreach (manifests, index, manifest) {
        const char *id = field_text(manifest, "id");
        if (!has(manifest, "served") ||
            strcmp(field_text(manifest, "tenant"), field_text(launch, "tenant")) != 0)
            continue;
        if (!field_is(request, "discard", id))
            json_push(entries, describe_save(manifest));
        else if (!saved_discard(id, "its client ended it while it was paused", error))
            return false;
    }
    autobuffer struct buffer text = {0};
    json_append(&text, entries, 0);
    autoclose int file = io_memory_file(buffer_data(&text), text.size);
    return manifests && ((file >= 0 && control_send(BROKER_FD_CONTROL,
                                                    json_pack("{s:s}", "type", "saves"), file)) ||
                         fail_errno(error, "cannot pass on the list of saves"));
}

/* Reads and closes one of the files that a front end has passed. NULL if it is not there. */
static json_t *take_document(int fd)
{
    autoclose int file = fd;
    autobuffer struct buffer text = {0};
    return buffer_read_file(&text, file, 64 * MIB)
               ? json_loadb(buffer_data(&text), text.size, 0, NULL)
               : NULL;
}

int command_broker(struct options *no_options)
{
    static struct sandbox_config config;
    static struct supervisor supervisor;
    static struct saved saved;
    static json_t *launch, *request;
    struct error error;
    (void)no_options;
    if (fcntl(BROKER_FD_CONTROL, F_SETFD, FD_CLOEXEC) == 0) {
        launch = take_document(BROKER_FD_CONFIG);
        request = take_document(BROKER_FD_REQUEST);
    }
    if (!launch || !request) {
        log_line("'mvbox broker' is started by 'mvbox serve' and 'mvbox mcp'; try their --help");
        return EXIT_ERROR;
    }

    if (has(request, "saves") || json_object_get(request, "discard")) {
        if (list_saves(launch, request, &error))
            return EXIT_SUCCESS;
        service_decline(&error, PROBLEM_INTERNAL);
        return EXIT_ERROR;
    }
    bool is_saved = json_object_get(request, "resume") || json_object_get(request, "fork");
    if (is_saved ? !make_config_from_save(&config, &saved, launch, request, &error)
                 : !make_config(&config, launch, request, &error)) {
        service_decline(&error, is_saved && saved.folder < 0 ? PROBLEM_NOT_FOUND
                                : error.code == ERROR_USAGE  ? PROBLEM_FORBIDDEN
                                                             : PROBLEM_INTERNAL);
        return EXIT_ERROR;
    }
    if (!supervisor_open(&supervisor, &error) ||
        (has(launch, "validate") && !validate(&config, &supervisor, &error))) {
        service_decline(&error, PROBLEM_INTERNAL);
        return EXIT_ERROR;
    }
    /* If the front end is killed, the record is still sealed. */
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (has(launch, "keeps_pool"))
        return keep_pool(&supervisor, &config);
    if (!has(launch, "validate"))
        service_run(&supervisor, &config, is_saved ? &saved : NULL);
    return EXIT_SUCCESS;
}
