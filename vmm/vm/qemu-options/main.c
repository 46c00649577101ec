/* Prints two lines for scripts/with-kvm: the emulated processor, and the command line of the
 * emulated host's kernel. */
#include <stdio.h>

#include "vm/arch.h"

int main(void)
{
    char arguments[EMULATED_ARGUMENTS_SIZE];
    printf("%s\n%s\n", arch_emulated.cpu, arch_emulated_arguments(arguments));
    return EXIT_SUCCESS;
}
