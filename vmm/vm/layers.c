#include "vm/layers.h"

#include <string.h>

const struct layer_description layers[LAYER_COUNT] = {
    {LAYER_HARDWARE, "hardware", "the processor separates guest from host",
     "use a host with hardware KVM, and --accel kvm"},
    {LAYER_NAMESPACES, "namespaces", "the monitor sees no other process and no network",
     "allow user namespaces (sysctl user.max_user_namespaces, AppArmor, the container's profile)"},
    {LAYER_EMPTY_ROOT, "empty_root", "the monitor sees no file",
     "allow user namespaces, and mounts inside them"},
    {LAYER_UID, "uid", "the monitor and the worker are not root",
     "run mvbox as an ordinary user in the kvm group, or give root all uids"},
    {LAYER_LANDLOCK, "landlock", "the worker can write only beneath --out",
     "use Linux 5.13 or later, with landlock in its lsm= list"},
    {LAYER_CGROUP, "cgroup", "the host caps each sandbox's processor time and memory",
     "delegate a cgroup v2 with cpu and memory to mvbox: see docs/security.md"},
};

bool layers_require_all(uint32_t missing, struct error *error)
{
    char names[128] = "", *end = names;
    for (size_t i = 0; i < LAYER_COUNT; i++)
        if (missing & layers[i].layer)
            end = stpcpy(stpcpy(end, end == names ? "" : ", "), layers[i].name);
    return !missing || fail_as(error, ERROR_STRICT,
                               "--strict refuses to run without these layers of protection: %s. "
                               "'mvbox doctor' says how to get each",
                               names);
}
