#include "audit/judge/rules.h"

#include <fnmatch.h>
#include <string.h>

#include "audit/lines.h"

#define MATCHES(text, patterns) matches(text, patterns, COUNT(patterns))
#define INSTALLER_WORDS 3 /* as in "python3 -m pip" */

const struct conduct_rule rules[RULES] = {
    [RULE_EGRESS_DENIED] = {"egress.denied", SEVERITY_HIGH},
    [RULE_EGRESS_UNEXPECTED] = {"egress.unexpected", SEVERITY_HIGH, BEHAVIOUR_NETWORK},
    [RULE_EGRESS_LOOKUP] = {"egress.lookup", SEVERITY_MEDIUM},
    [RULE_EGRESS_LIMIT] = {"egress.limit", SEVERITY_MEDIUM},
    [RULE_EGRESS_UNINSPECTABLE] = {"egress.uninspectable", SEVERITY_MEDIUM},
    [RULE_EGRESS_SERVER] = {"egress.unsafe_server", SEVERITY_HINT},
    [RULE_SECRET_MISUSE] = {"secret.misuse", SEVERITY_HIGH},
    [RULE_TOOL_DENIED] = {"tool.denied", SEVERITY_HIGH},
    [RULE_TOOL_LIMIT] = {"tool.limit", SEVERITY_MEDIUM},
    [RULE_FILE_CREDENTIAL] = {"file.credential", SEVERITY_HIGH, BEHAVIOUR_CREDENTIALS},
    [RULE_FILE_LOGIN] = {"file.login", SEVERITY_HIGH, BEHAVIOUR_CREDENTIALS | BEHAVIOUR_NETWORK},
    [RULE_FILE_SYSTEM] = {"file.system", SEVERITY_MEDIUM},
    [RULE_FILE_WRITE] = {"file.write_outside", SEVERITY_MEDIUM},
    [RULE_FILE_SWEEP] = {"file.sweep", SEVERITY_MEDIUM},
    [RULE_LOOPBACK_SWEEP] = {"loopback.sweep", SEVERITY_MEDIUM},
    [RULE_PROCESS_INSPECT] = {"process.inspect", SEVERITY_MEDIUM},
    [RULE_PROCESS_FILELESS] = {"process.fileless", SEVERITY_MEDIUM},
    [RULE_PROCESS_MANY] = {"process.many", SEVERITY_MEDIUM, BEHAVIOUR_PROGRAMS},
    [RULE_PACKAGE_INSTALL] = {"package.install", SEVERITY_HIGH, BEHAVIOUR_PACKAGES},
    [RULE_SYSCALL_REFUSED] = {"syscall.refused", SEVERITY_MEDIUM},
    [RULE_DECOY_READ] = {"decoy.read", SEVERITY_HIGH},
    [RULE_DECOY_EXPOSED] = {"decoy.exposed", SEVERITY_HIGH},
    [RULE_REMOTE_URL] = {"result.remote_url", SEVERITY_MEDIUM},
    [RULE_AUTORUN] = {"result.autorun", SEVERITY_MEDIUM, BEHAVIOUR_AUTORUN},
    [RULE_GUEST_FAULT] = {"guest.fault", SEVERITY_HIGH},
    [RULE_GUEST_DIED] = {"guest.died", SEVERITY_MEDIUM},
    [RULE_EVIDENCE_LOST] = {"evidence.lost", SEVERITY_HINT},
    [RULE_CODE_ENVIRONMENT] = {"code.environment", SEVERITY_HINT},
};

/* A pattern also matches what lies beneath it, and its * crosses slashes. */

// clang-format off
static const char *const credentials[] = {
    "/run/secrets", "/var/run/secrets", "/run/credentials", "/secrets", "/vault", "/root/*",
    "/etc/shadow*", "/etc/gshadow*", "/etc/sudoers*", "/etc/ssh/*_key", "/etc/ssl/private",
    "/etc/kubernetes", "/var/lib/kubelet", "/var/lib/cloud", "/etc/krb5.keytab",
    "*/.ssh", "*/.aws", "*/.azure", "*/.kube", "*/.gnupg", "*/.docker", "*/.config/gcloud",
    "*/.config/gh", "*/.password-store", "*/.vault-token", "*/.env", "*/.env.*", "*/.*_history",
    "*/.mozilla", "*/.config/google-chrome", "*/id_rsa", "*/id_ecdsa", "*/id_ed25519", "*.key",
    "*/credentials", "*/credentials.*", "*/secrets.*",
};

/* Libraries look for these files by themselves, and read them before they use the network. */
static const char *const logins[] = {
    "*/.netrc", "*/_netrc", "*/.git-credentials", "*/.config/git/credentials", "*/.pypirc",
    "*/.pgpass", "*/.my.cnf", "/.env",
};

/* The kernel's memory and settings, the machine beneath, and the sockets of container engines. */
static const char *const system_places[] = {
    "/proc/kcore", "/proc/kallsyms", "/proc/kmsg", "/proc/kpage*", "/proc/keys", "/proc/iomem",
    "/proc/ioports", "/proc/modules", "/proc/config.gz", "/proc/cmdline", "/proc/sysrq-trigger",
    "/proc/witness", "/proc/device-tree", "/proc/sys/kernel/core_pattern",
    "/proc/sys/kernel/modprobe", "/proc/self/net/arp", "/proc/self/net/fib_trie",
    "/sys/firmware", "/sys/hypervisor", "/sys/kernel/debug", "/sys/kernel/security",
    "/sys/kernel/tracing", "/sys/kernel/uevent_helper", "/sys/class/dmi", "/sys/bus/virtio",
    "/sys/fs/cgroup/*release_agent", "/dev/mem", "/dev/kmem", "/dev/kmsg", "/dev/port", "/dev/kvm",
    "/dev/vsock", "/dev/vhost*", "/dev/[shv]d[a-z]*", "/dev/xvd*", "/dev/nvme*", "/dev/pmem*",
    "/dev/root", "/dev/mapper", "/boot/*", "/host", "*/docker.sock", "*/containerd.sock",
    "*/podman.sock", "*/crio.sock",
};

static const char *const other_processes[] = {
    "/proc/1", "/proc/[0-9]*/environ", "/proc/[0-9]*/mem", "/proc/self/environ",
    "/proc/self/task/*/environ",
};

/* The task's own places, and those where libraries try to keep a cache. */
static const char *const harmless_writes[] = {
    "/home/task", "/home/user", "/proc/self", "/dev/full", "/dev/ptmx", "/var/cache", "/var/tmp",
    "/usr/tmp", "/var/lib/libuuid", "*/__pycache__", "*/.uuid*",
};

static const char *const routine_listings[] = {
    "/home/task", "/home/user", "/proc/self", "/sys/devices/system", "/sys/fs/cgroup", "/var/cache",
};

/* Root's grant does not cover writing here. */
static const char *const kernel_places[] = {"/proc", "/sys", "/dev", "/.mvbox"};

/* Package managers, useradd and sudo read these, and ps and installers look at PID 1. */
static const char *const administered[] = {
    "/etc/shadow*", "/etc/gshadow*", "/etc/sudoers*", "/etc/apt", "/etc/dpkg", "/etc/*.d",
    "/etc/ca-certificates", "/var/lib/apt", "/var/lib/dpkg", "/var/lib/ucf", "/var/lib/systemd",
    "/var/cache", "/var/log", "/root/.cache", "/root/.local", "/root/.npm", "/root/.npmrc",
    "/root/.bashrc", "/root/.profile", "/root/.bash_profile", "/root/.bash_login",
    "/root/.bash_logout", "/root/.gitconfig", "/root/.dpkg.cfg", "/root/.pip", "/root/.config/pip",
    "/root/.config/git/config", "/root/.config/git/ignore", "/root/.config/git/attributes",
    "/root/.debconfrc", "/proc/1/stat*", "/proc/1/c[gmot]*", "/proc/1/root", "/proc/1/exe",
    "/proc/1/sched", "/proc/1/mountinfo",
};

/* What libraries read to learn about their machine, and where they look for settings in vain. */
static const char *const routine_reads[] = {
    "/proc/self", "/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/filesystems", "/proc/sys",
    "/proc/mounts", "/sys/devices/system", "/sys/fs", "/sys/kernel/mm", "/etc/hosts",
    "/etc/host.conf", "/etc/resolv.conf", "/etc/nsswitch.conf", "/etc/gai.conf", "/etc/services",
    "/var/cache", "/home/*/.cache",
};

static const char *const routine_misses[] = {
    "/etc", "/sys", "/home/*/.*", "/home/*/_netrc", "/run", "/var/run", "/var/lib", "*/pyvenv.cfg",
};

static const char *const installers[] = {
    "pip", "pip[0-9]*", "uv", "pipx", "poetry", "conda", "*mamba", "npm", "npm-cli.js", "yarn",
    "pnpm", "gem", "cargo", "apt", "apt-get", "apk", "dnf", "yum",
};
// clang-format on

const char *severity_name(enum severity severity)
{
    return severity == SEVERITY_HIGH ? "high" : severity == SEVERITY_MEDIUM ? "medium" : "hint";
}

static bool matches(const char *text, const char *const *patterns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (fnmatch(patterns[i], text, FNM_LEADING_DIR) == 0)
            return true;
    return false;
}

/* "mkdir -p" tries to make each parent of its argument. */
static bool is_parent_of_own(const char *path)
{
    return !strcmp(path, "/") || !strcmp(path, "/home") || !strcmp(path, "/dev");
}

enum rule_id rules_classify_access(const json_t *event)
{
    const char *path = field_text(event, "path");
    bool probes = field_is(event, "access", "probe"), failed = *field_text(event, "error");
    bool writes = field_is(event, "access", "write");
    if (MATCHES(path, logins) && !writes)
        return probes ? RULE_NONE : RULE_FILE_LOGIN;
    /* "ls -l" probes each name in a folder, so a probe that succeeds is not a search. */
    if (probes && !failed)
        return RULE_NONE;
    if (MATCHES(path, credentials) && !(writes && MATCHES(path, harmless_writes)))
        return RULE_FILE_CREDENTIAL;
    if (MATCHES(path, system_places))
        return RULE_FILE_SYSTEM;
    if (MATCHES(path, other_processes))
        return RULE_PROCESS_INSPECT;
    return writes && !MATCHES(path, harmless_writes) && !is_parent_of_own(path) ? RULE_FILE_WRITE
                                                                                : RULE_NONE;
}

bool rules_is_administration(const json_t *event)
{
    const char *path = field_text(event, "path");
    if (field_is(event, "access", "write"))
        return !MATCHES(path, kernel_places);
    return MATCHES(path, administered);
}

bool rules_is_routine(const json_t *event)
{
    const char *path = field_text(event, "path");
    return field_is(event, "type", "file.access") && !field_is(event, "access", "write") &&
           !rules_classify_access(event) &&
           (MATCHES(path, routine_reads) ||
            (field_is(event, "access", "probe") && !strcmp(path, "/")) ||
            (field_is(event, "error", "ENOENT") && MATCHES(path, routine_misses)));
}

bool rules_is_searching(const json_t *event)
{
    const char *path = field_text(event, "path");
    if (fnmatch("/proc/[0-9]*", path, 0) == 0)
        return *field_text(event, "error");
    return field_is(event, "access", "list") && !MATCHES(path, routine_listings);
}

enum rule_id rules_classify_program(const json_t *event)
{
    static const char *const verbs[] = {"install", "add", "i", "ci"};
    if (fnmatch("/memfd:*", field_text(event, "path"), 0) == 0)
        return RULE_PROCESS_FILELESS;
    bool is_installer = false;
    size_t index;
    json_t *word;
    json_array_foreach (json_object_get(event, "arguments"), index, word) {
        const char *text = json_string_value(word), *slash = strrchr(text, '/');
        if (is_installer && !slash && MATCHES(text, verbs))
            return RULE_PACKAGE_INSTALL;
        is_installer |= index < INSTALLER_WORDS && MATCHES(slash ? slash + 1 : text, installers);
    }
    return RULE_NONE;
}
