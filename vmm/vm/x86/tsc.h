/* Measures the rate of the real host's TSC, which QEMU passes through. The emulated host's kernel
 * is told this rate: its own calibration often fails, and then its guests' timers never fire. */
#pragma once

#include "base/util.h"

uint64_t tsc_khz(void);
