/* Guest memory as the monitor makes it, for a test that has to give it back. */
#pragma once

#include <sys/mman.h>

#include "monitor/memory.h"
#include "tests/unit/support/require.h"
#include "tests/unit/support/scratch.h"

/* Its image is one byte, too small to earn an allowance. */
static inline void ram_open(struct memory *memory, uint64_t size)
{
    struct error error;
    autoclose int image = scratch_file("i", 1);
    require(memory_create(memory, size, image, -1, false, &error));
}

static inline void ram_close(struct memory *memory)
{
    munmap(memory->ram, memory->size);
    munmap(memory->image, memory->image_size);
}
