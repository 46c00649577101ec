/* Usage: faulty none|heap|overflow|null|abort
 * Makes that mistake in a process that is confined more tightly than any of mvbox's own. */
#include <limits.h>
#include <string.h>
#include <sys/resource.h>

#include "base/confine/landlock.h"
#include "base/confine/privilege.h"
#include "base/confine/seccomp.h"

static bool confine(void)
{
    static const struct syscall_rule ending = {SYS_exit_group, "end"};
    const struct rlimit none = {0, 0};
    struct error error;
    bool applied;
    return privilege_drop(&error) && landlock_confine(NULL, 0, &applied, &error) &&
           close_range(0, ~0U, 0) == 0 && setrlimit(RLIMIT_NOFILE, &none) == 0 &&
           setrlimit(RLIMIT_FSIZE, &none) == 0 && setrlimit(RLIMIT_DATA, &none) == 0 &&
           seccomp_install(&(struct syscall_table){&ending, 1}, 1, SECCOMP_RET_KILL_PROCESS,
                           &error);
}

int main(int count, char **words)
{
    if (count != 2 || !confine())
        return EXIT_FAILURE;
    volatile size_t one = 1;
    volatile int largest = INT_MAX;
    volatile char *bytes = must(malloc(one));
    if (strcmp(words[1], "heap") == 0)
        bytes[one] = 0;
    if (strcmp(words[1], "overflow") == 0)
        return largest + (int)one;
    if (strcmp(words[1], "null") == 0)
        *(volatile char *)one = 0; /* NOLINT(performance-no-int-to-ptr) */
    if (strcmp(words[1], "abort") == 0)
        abort();
    _exit(EXIT_SUCCESS);
}
