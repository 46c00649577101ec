/* The protocol between a front end (mvbox serve, mvbox mcp) and a broker. Each sandbox has its own
 * broker: "mvbox broker", freshly executed. Both sides relay hostile data: a broker passes on the
 * guest's bytes, and a front end passes on a client's.
 *
 * BROKER_FD_CONFIG is a file with one object:
 *   settings   options of "mvbox run", each as [name, value], or as [name] for a switch
 *   tenant     its name; `apart` says that the sandbox shares no host page with another tenant's
 *   served     the task is "user", in /home/user;
 *              HTML results are on, and a job's time is unlimited, unless the policy says otherwise
 *   memory     if present, how much the sandbox was admitted with
 *   pool       the size of the pool for such sandboxes; `pool_name` tells it from every other
 *   keeps_pool be that pool, and no sandbox
 *   validate   only check the configuration, and answer "checked"
 *
 * BROKER_FD_REQUEST is a file with one object too. It has all that a client chooses, so it is
 * hostile, and can only narrow the above:
 *   env        variables for the guest
 *   metadata   strings for the record's labels, which tools get apart from the operator's
 *   hosts      if present, the only hosts that stay open, of those that the policy opens
 *   resume     the id of a paused sandbox of this tenant's, which goes on with its own request
 *   fork       the id of such a save of any kind; env and metadata add to those of its request
 *   saves      start nothing, and answer "saves" with a file: an array that has, for each of this
 *              tenant's, id, kind, sandbox, saved, expires, bytes, machine, metadata, verdict, note
 *   discard    the same, after removing the tenant's save with this id
 *
 * BROKER_FD_CONTROL carries packets, each the data of a message of proto/worker.h: an object
 * with a "type". If it closes, the sandbox ends.
 *   to the broker     call (with a stream socket), end {reason, timed_out}
 *   from the broker   checked {memory, cpus, disk, secrets: the names of their variables,
 *                              description: that of the image},
 *                     ready {id, memory, cpus, disk, emulated, pausable, expiry_ms, lines},
 *                     record {bytes}, ended {reason, status, verdict, problem, bytes}
 *
 * A call is an rpc stream (rpc.h) of its own, so it has its own flow control, and cannot get
 * another's answer. It begins with one message, whose "do" is one of these:
 *   cell {context or language, env, timeout_ms} + code accepted, stdout, stderr, result, exception
 *   command {words, cwd, env, tag, stdin, timeout_ms, attended, terminal}, attach {pid or tag}
 *                                                      started {pid}; stdout and stderr, or pty
 *   input {pid or tag, close, pty} + bytes, signal {pid or tag, signal}, commands
 *   resize {pid or tag, terminal}                      a terminal is {rows, columns}
 *   file {action, path, destination, depth, metadata, signed, more} + bytes
 *                                                      for "read": opened, stdout
 *   watch {path, recursive, entries, attended}         opened {job}, changes {changes}
 *   watch.poll {watcher}, watch.remove {watcher}       the first gets one "changes"
 *   save                                               returns what changed in /task to --out
 *   narrow {hosts}                                     closes all other hosts for good
 *   pause {kind, note, insists}                        writes a save (broker/save/store.h), and
 *              answers {save, bytes}. The kind "pause" ends the sandbox, with the status "paused".
 *              One that insists stops the jobs that stay in its way, such as a slow upload
 *   contexts, context.add {cwd, language}, context.remove {context}, context.restart {context}
 *   verdict
 *   protected                                          the strings of files/protected.h, in base64
 *
 * A call with "root" is refused unless the policy grants that; its command or file job is root.
 *
 * A "write" with `more` goes on in further messages: {more} + bytes, or {cancel}, which removes the
 * file. An attended "watch" sends one "changes" for each further message. Any other outlives its
 * call, and is known by the number of its job.
 *
 * The call connect {port, kind} is a connection to a port of the guest. All that follows its
 * message goes there as it is. Back come "connected"; unless the kind is "tunnel", "head" {status,
 * headers, length}; any number of "data"; and "end". The other kinds are "http", "upgrade" and
 * "head". The worker writes these messages (worker/http_reply.h), and the broker only passes them
 * on.
 *
 * A language is "python", the default, "bash", "javascript" or "typescript". A cell that names no
 * context runs in its language's own. A result has the forms of proto/results.h.
 *
 * The broker of "mvbox start" closes its control socket after "ready". Its owner's calls come
 * through the registry (broker/registry.h), with descriptors. These four are for the owner alone:
 *   exec {words, cwd, env, timeout_ms}, or + code    with stdin, and perhaps stdout and stderr
 *   upload {path}                                    with a pipe that has a tree
 *   download {path, name, missing_layers}            with a pipe for the tree, and a socket
 *   stop
 *
 * Each takes "result", which asks for the result object, and "person", if one reads its stderr. A
 * further message {signal} cancels the job, and {terminal} resizes that of an exec which has one.
 * The answer is "end" {exit_status, lines, result, refused}, and its bytes are a cell's values, or
 * the files of a download that are to be withdrawn.
 *
 * The last message is "end", with the answer's fields; or "refused" {problem, message}. Of a job,
 * "end" has job, status, exit_code, signal, detail, verdict and findings; of a cell also its count.
 * Closing a call interrupts its cell, and kills its command if that is `attended`. */
#pragma once

#include <stdarg.h>

#include "base/json.h"

enum broker_fd {
    BROKER_FD_CONTROL = 3,
    BROKER_FD_CONFIG,
    BROKER_FD_REQUEST,
    BROKER_FD_COUNT,
};

#define BROKER_MAX_CODE (8 * MIB)
#define BROKER_MAX_NOTE (8 * KIB)
#define BROKER_NOT_PAUSABLE                                                                        \
    "saving is not supported for this sandbox, since it writes the guest's memory to the host's "  \
    "disk: start it with --pausable, or set 'pausable' in its policy"
#define RECORD_UNIT PAGE /* against a quota, each file of a record is rounded up to it */
#define ENDED_BY_CLIENT "its client " /* begins each such reason for an "end" */
#define DEFAULT_CONTEXT "default"

/* Why something was refused. */
enum problem {
    PROBLEM_INTERNAL,
    PROBLEM_INVALID,
    PROBLEM_UNAUTHENTICATED,
    PROBLEM_FORBIDDEN,
    PROBLEM_NOT_FOUND,
    PROBLEM_EXISTS,
    PROBLEM_TOO_LARGE,
    PROBLEM_BUSY,
    PROBLEM_NO_SPACE,
    PROBLEM_LATE,
    PROBLEM_UNSUPPORTED,
    PROBLEM_GONE, /* the sandbox has ended */
    PROBLEM_DRAINING,
    PROBLEM_BAD_GATEWAY, /* a server in the guest has failed */
    PROBLEMS,
};

/* The message "refused", with a text as vprintf() would write it. */
json_t *refusal_describe(enum problem problem, const char *format, va_list arguments) PRINTF(2, 0);
