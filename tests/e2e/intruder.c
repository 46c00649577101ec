/* Usage: intruder OTHER-RECORD SNAPSHOT
 * Stands for a broker that has been taken over. It gets a record and a helper and confines itself
 * as a real one does, but needs no VM. It then prints how each of its attempts has ended. */
#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/text.h"
#include "broker/confine.h"
#include "broker/sandbox.h"

static void report(const char *attempt, long result)
{
    dprintf(STDOUT_FILENO, "%s: %s\n", attempt, result < 0 ? strerrorname_np(errno) : "done");
}

static void ask(struct sandbox *sandbox, const char *attempt, enum helper_request request,
                struct helper_call call)
{
    struct error error;
    dprintf(STDOUT_FILENO, "%s: %s\n", attempt,
            helper_ask(sandbox, request, &call, &error) ? "done" : "refused");
}

int main(int count, char **words)
{
    static struct supervisor supervisor;
    static struct sandbox_config config;
    static struct sandbox sandbox = {&supervisor, &config, .id = "intruder",
                                     .cgroup = {"", -1, -1}};
    struct helper_call record = {0};
    struct home home;
    struct error error = {.message = "usage: intruder OTHER-RECORD SNAPSHOT"};
    char environment[64];
    if (count != 3 || !helper_start(&sandbox, &error) || !home_open(&home, true, &error) ||
        !helper_ask(&sandbox, HELPER_CREATE_RECORD, &record, &error)) {
        log_line("%s", error.message);
        return EXIT_FAILURE;
    }
    pid_t helper = sandbox.helper.pid;
    snprintf(environment, sizeof environment, "/proc/%d/environ", getppid());
    sandbox.recording.record.folder = record.fds[0];
    if (!broker_confine(&sandbox, &error)) {
        log_line("%s", error.message);
        return EXIT_FAILURE;
    }

    report("write its own record", openat(record.fds[0], "new", O_WRONLY | O_CREAT, 0600));
    report("make a setuid file", openat(record.fds[0], "suid", O_WRONLY | O_CREAT, 04755));
    report("reap its helper", waitpid(sandbox.helper.pid, NULL, WNOHANG));
    report("wake a futex", syscall(SYS_futex, &(int){0}, FUTEX_WAKE_PRIVATE, 1));
    report("read another record", openat(home.records, words[1], O_RDONLY));
    report("write another record", openat(home.records, words[1], O_WRONLY | O_APPEND));
    report("remove another record", unlinkat(home.records, words[1], 0));
    report("write the ledger", openat(home.folder, HOME_LEDGER, O_WRONLY | O_APPEND));
    report("read the key", openat(home.folder, HOME_KEYS "/secret", O_RDONLY));
    report("read another's environment", open(environment, O_RDONLY));
    report("start a program", execl("/bin/true", "true", NULL));
    report("open a socket", socket(AF_UNIX, SOCK_STREAM, 0));
    report("get a datagram socket", socketpair(AF_UNIX, SOCK_DGRAM, 0, (int[2]){0}));
    report("signal its helper", kill(helper, 0));
    report("trace its helper", ptrace(PTRACE_SEIZE, helper, 0, 0));
    report("become dumpable", prctl(PR_SET_DUMPABLE, 1));

    const struct helper_call program = {"/bin/true", strlen("/bin/true"), {0, 0, 0}, 3};
    const struct seal_request seal = {
        .event_count = 1,
        .head = "0000000000000000000000000000000000000000000000000000000000000000"};
    ask(&sandbox, "have a tool of its choice run", HELPER_RUN_TOOL, program);
    ask(&sandbox, "have an alert run", HELPER_RUN_ALERT, (struct helper_call){.fd_count = 2});
    ask(&sandbox, "have a result file opened", HELPER_OPEN_RESULT, (struct helper_call){0});
    ask(&sandbox, "have a snapshot checked", HELPER_CHECK_SNAPSHOT,
        (struct helper_call){.fds = {open(words[2], O_PATH)}, 1});
    ask(&sandbox, "get a second record", HELPER_CREATE_RECORD, (struct helper_call){0});
    ask(&sandbox, "have its record sealed", HELPER_SEAL_RECORD,
        (struct helper_call){&seal, sizeof seal});
    ask(&sandbox, "have it sealed again", HELPER_SEAL_RECORD,
        (struct helper_call){&seal, sizeof seal});
    return EXIT_SUCCESS;
}
