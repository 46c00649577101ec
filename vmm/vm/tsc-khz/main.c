/* Prints the rate of the TSC, for scripts/with-kvm. */
#include <inttypes.h>
#include <stdio.h>

#include "vm/tsc.h"

int main(void)
{
    printf("%" PRIu64 "\n", tsc_khz());
    return EXIT_SUCCESS;
}
