#include "base/confine/landlock.h"

#include <linux/landlock.h>
#include <sys/syscall.h>

/* The kernel's landlock_ruleset_attr as of ABI 6, which older headers lack. */
struct ruleset {
    uint64_t files, network, scopes;
};

/* What each version of the ABI can forbid: all rights that it knows. */
static const struct ruleset forbidden[] = {
    [1] = {BIT(13) - 1, 0, 0}, [2] = {BIT(14) - 1, 0, 0}, /* moving between folders */
    [3] = {BIT(15) - 1, 0, 0},                            /* truncating */
    [4] = {BIT(15) - 1, 3, 0},                            /* TCP bind and connect */
    [5] = {BIT(16) - 1, 3, 0},                            /* ioctl on devices */
    [6] = {BIT(16) - 1, 3, 3},                            /* abstract sockets and signals */
};

/* LANDLOCK_ACCESS_FS_REFER and _TRUNCATE, which older headers lack. */
#define RIGHT_TO_LINK BIT(13)
#define RIGHT_TO_TRUNCATE BIT(14)

static const uint64_t rights[] = {
    [GRANT_READ_FILE] = LANDLOCK_ACCESS_FS_READ_FILE,
    [GRANT_WRITE_FILE] = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE,
    [GRANT_READ_FOLDER] = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR,
    [GRANT_RUN_FOLDER] =
        LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR | LANDLOCK_ACCESS_FS_EXECUTE,
    [GRANT_CREATE_FOLDER] = LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_MAKE_REG |
                            LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_REMOVE_FILE,
    [GRANT_FILL_FOLDER] = LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_MAKE_REG |
                          LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_REMOVE_FILE |
                          LANDLOCK_ACCESS_FS_MAKE_SYM | RIGHT_TO_LINK | RIGHT_TO_TRUNCATE,
    [GRANT_PRUNE_FOLDER] = LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_MAKE_REG |
                           LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_REMOVE_DIR,
    [GRANT_CONNECT] = 0,
    [GRANT_SIGNAL] = 0,
};

/* The kernel's LANDLOCK_RULE_NET_PORT and what goes with it, which older headers lack too. */
#define RULE_PORT 2
#define RIGHT_TO_CONNECT BIT(1)
#define SCOPE_SIGNAL BIT(1)
struct port_rule {
    uint64_t rights, port;
};

static bool add_rule(int ruleset, const struct ruleset *handled, const struct grant *grant)
{
    if (grant->kind == GRANT_CONNECT) {
        struct port_rule rule = {RIGHT_TO_CONNECT, grant->port};
        return !handled->network ||
               syscall(SYS_landlock_add_rule, ruleset, RULE_PORT, &rule, 0) == 0;
    }
    struct landlock_path_beneath_attr rule = {rights[grant->kind] & handled->files, grant->fd};
    return grant->fd < 0 ||
           syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;
}

bool landlock_confine(const struct grant *grants, size_t count, bool *applied, struct error *error)
{
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    *applied = abi > 0;
    /* The first version forbids every hard link between two folders. */
    for (size_t i = 0; i < count; i++)
        *applied &= abi > 1 || !(rights[grants[i].kind] & RIGHT_TO_LINK);
    if (!*applied)
        return true;

    struct ruleset handled = forbidden[MIN((size_t)abi, COUNT(forbidden) - 1)];
    for (size_t i = 0; i < count; i++)
        if (grants[i].kind == GRANT_SIGNAL)
            handled.scopes &= ~(uint64_t)SCOPE_SIGNAL;
    autoclose int ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    if (ruleset < 0)
        return fail_errno(error, "cannot create a Landlock ruleset");
    for (size_t i = 0; i < count; i++) {
        if (!add_rule(ruleset, &handled, &grants[i]))
            return fail_errno(error, "cannot add a Landlock rule");
    }
    if (syscall(SYS_landlock_restrict_self, ruleset, 0) < 0)
        return fail_errno(error, "cannot apply a Landlock ruleset");
    return true;
}
