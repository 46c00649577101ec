/* In the archive of "make dist", a copy of this static program takes the place of each program
 * that needs libraries. It starts that program with the loader and the libraries that the archive
 * brings, so the host's own play no part. Beside FOLDER/NAME lie:
 *
 *     FOLDER/ld.so              the loader
 *     FOLDER/bundled/NAME       a link to the loader, by which the process keeps its name
 *     FOLDER/bundled/NAME.elf   the program, among its libraries
 *
 * /proc/self/exe then names the loader, which is in the folder where the program expects to be. */
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>

#include "base/util.h"

int main(int count, char **words)
{
    const char *path = (const char *)getauxval(AT_EXECFN); /* NOLINT(performance-no-int-to-ptr) */
    const char *name = basename(path);
    char *loader, *program;
    if (count < 1 || asprintf(&loader, "%.*sbundled/%s", (int)(name - path), path, name) < 0 ||
        asprintf(&program, "%s.elf", loader) < 0)
        return 126;

    /* A path in place of $ORIGIN could not hold a colon. */
    char *const options[] = {loader,    "--inhibit-cache", "--library-path", "$ORIGIN",
                             "--argv0", words[0],          program};
    char **all = must(calloc(COUNT(options) + (size_t)count, sizeof *all));
    memcpy(all, options, sizeof options);
    memcpy(all + COUNT(options), words + 1, (size_t)count * sizeof *all);
    execv(loader, all);
    fprintf(stderr, "mvbox: unpack the whole archive again; cannot start %s: %s\n", loader,
            strerror(errno));
    free(all);
    return 127;
}
