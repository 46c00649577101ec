#include "broker/service/copy.h"

#include "base/file/io.h"
#include "broker/jobs/file.h"
#include "vm/layers.h"

#define MAX_COMPLAINT 300 /* of a builtin that has failed */

struct download {
    struct watch worker; /* closed once it has had its last word */
    struct collect collect;
    bool failed, is_recorded;
    struct error error;
};

void upload_open(struct call *call, json_t *request)
{
    struct exec *exec = exec_open(
        call, request, (struct foreground_streams){call->fds[0], {-1, -1}}, MAX_COMPLAINT);
    exec->is_copy = exec->is_upload = true;
    file_open_tree(exec->sandbox, &exec->foreground.options);
}

void upload_begin(struct job *job)
{
    file_start_tree(job, "unpack");
}

static bool on_message(struct download *download, const struct packet *packet)
{
    struct error *error = &download->error;
    switch (packet->message.type) {
    case MESSAGE_LEAK:
        leak_scan_on_message(download->collect.collection.sandbox, packet);
        return true;
    case MESSAGE_DONE:
        watch_close(&download->worker);
        return true;
    case MESSAGE_FAILED:
        return fail_as(error, ERROR_GUEST, "%.300s", packet->data);
    default:
        return collect_on_message(&download->collect, packet) ||
               fail_as(error, ERROR_GUEST, "the guest sent more than a copy may have");
    }
}

static void worker_ready(void *owner, short events)
{
    struct download *download = owner;
    struct packet packet;
    (void)events;
    download->failed =
        message_receive(download->worker.fd, &packet, false)
            ? !on_message(download, &packet)
            : errno != EAGAIN && !fail(&download->error, "the copy's worker ended unexpectedly");
    if (download->failed)
        watch_close(&download->worker);
}

void download_start(struct call *call, json_t *request)
{
    struct sandbox *sandbox = call->calls->sandbox;
    uint32_t missing = (uint32_t)field_count(request, "missing_layers") & LAYERS_ALL;
    struct error error;
    if (sandbox->config->settings.strict && !layers_require_all(missing, &error)) {
        call_refuse(call, PROBLEM_FORBIDDEN, "%s", error.message);
        return;
    }
    sandbox->missing_layers |= missing;
    struct exec *exec = exec_open(
        call, request, (struct foreground_streams){-1, {call->fds[0], -1}}, MAX_COMPLAINT);
    struct download *download = exec->download = must(calloc(1, sizeof *download));
    exec->is_copy = true;
    const struct message begin = collect_begin(&download->collect, &exec->outputs, sandbox, false,
                                               file_max_transfer(sandbox));
    /* A worker that has gone is noticed when its socket is read. */
    io_set_nonblocking(exec->fds[1]);
    message_send(exec->fds[1], &begin, NULL, 0, NULL, 0);
    watch_open(&download->worker, &sandbox->supervisor->loop, take_fd(&exec->fds[1]), POLLIN,
               worker_ready, download);
    file_start_tree(file_open_tree(sandbox, &exec->foreground.options), "pack");
}

bool download_settle(struct exec *exec, bool is_late)
{
    struct download *download = exec->download;
    watch_release(&exec->foreground.outputs[0].sink);
    close_fd(&exec->fds[0]);
    if (watch_is_open(&download->worker)) {
        if (!is_late)
            return false;
        watch_close(&download->worker);
        download->failed = !fail(&download->error, "the files were not written in time");
    }
    struct sandbox *sandbox = exec->sandbox;
    if (!download->is_recorded && !sandbox->withheld)
        recording_add_outputs(sandbox, &exec->outputs);
    /* The worker may have found something after the job had its answer. */
    if (!download->is_recorded && exec->foreground.answer) {
        json_t *findings = json_object_get(exec->foreground.answer, "findings");
        size_t known = json_array_size(sandbox->findings.settled);
        findings_settle(sandbox);
        for (size_t i = known; i < json_array_size(sandbox->findings.settled); i++)
            json_array_append(findings, json_array_get(sandbox->findings.settled, i));
    }
    return download->is_recorded = true;
}

bool copy_check(const struct exec *exec, struct error *error)
{
    const struct buffer *complaint = &exec->capture.copies[1];
    const struct download *download = exec->download;
    if (complaint->size > 0)
        return fail_as(error, ERROR_INPUT, "in the sandbox, %.*s", (int)complaint->size,
                       buffer_data(complaint));
    if (exec->foreground.was_refused && !(download && download->failed))
        *error = exec->foreground.refusal;
    else if (download && (download->failed || download->collect.unwritten))
        *error = download->failed ? download->error : download->collect.error;
    else
        return true;
    return false;
}

void download_free(struct download *download)
{
    if (download)
        watch_close(&download->worker);
    free(download);
}
