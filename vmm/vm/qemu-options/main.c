/* Prints two lines for scripts/with-kvm: the emulated processor, and the command line of the
 * emulated host's kernel. */
#include <inttypes.h>
#include <stdio.h>

#include "vm/emulated_machine.h"
#include "vm/tsc.h"

int main(void)
{
    printf(EMULATED_CPU "\n" EMULATED_KERNEL_ARGUMENTS "\n", tsc_khz());
    return EXIT_SUCCESS;
}
