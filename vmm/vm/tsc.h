/* The rate of the real host's TSC, which QEMU passes through. A kernel that has to calibrate
 * it under emulation often fails to, and then its guests' timers never fire. */
#pragma once

#include "base/util.h"

uint64_t tsc_khz(void);
