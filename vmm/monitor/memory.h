/* Guest physical memory. Every access from a device goes through memory_span(). */
#pragma once

#include "base/error.h"

/* RAM is one mapping on the host. The guest sees its first part at address 0, and what
 * does not fit below the hole for devices at 4 GiB. The image follows, and then the disk. */
#define MEMORY_HOLE_START (3 * GIB)
#define MEMORY_HIGH_START (4 * GIB)

#define MEMORY_IMAGE_WRITTEN "the guest wrote to its read-only image"

struct memory {
    uint8_t *ram;
    uint64_t size;
    uint8_t *image;
    uint64_t image_address, image_size;
    uint8_t *disk; /* NULL, with a size of 0, if there is none */
    uint64_t disk_address, disk_size;
    bool private;
    uint8_t *changed; /* NULL, or the bits of a struct save */
};

static inline uint64_t memory_low_size(const struct memory *memory)
{
    return MIN(memory->size, MEMORY_HOLE_START);
}

/* The guest's address for an offset into RAM. */
static inline uint64_t memory_address(uint64_t offset)
{
    return offset < MEMORY_HOLE_START ? offset : offset - MEMORY_HOLE_START + MEMORY_HIGH_START;
}

/* Maps `size` bytes of zeroed RAM, plus room for the guest's tables of the files' pages; the
 * image; and the disk, unless that is -1. The guest's writes to the disk go to its file. With
 * `private`, the image is copied, and no page is shared with anyone. */
bool memory_create(struct memory *memory, uint64_t size, int image, int disk, bool private,
                   struct error *error);

/* Checks that physical addresses of this many bits reach all of it. */
bool memory_fits(const struct memory *memory, unsigned bits, struct error *error);

/* Returns the host address of [gpa, gpa + len), or NULL unless all of it lies in one
 * region of RAM. The guest can change these bytes at any time: copy, then check. */
void *memory_span(const struct memory *memory, uint64_t gpa, uint64_t len);

/* Gives the host back the pages of a block of RAM that the guest has freed. The guest then finds
 * zeros there, or what its snapshot holds. guest/kernel/device.h says how blocks are numbered. */
bool memory_release(const struct memory *memory, uint32_t block, struct error *error);
