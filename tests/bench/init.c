/* The trivial init of the benchmark's baseline: it ends the VM at once. */
#include <sys/reboot.h>

int main(void)
{
    return reboot(RB_AUTOBOOT);
}
