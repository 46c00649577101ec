/* EROFS as it lies in a file, after Linux's fs/erofs/erofs_fs.h: the parts that mvbox reads. */
#pragma once

#include "base/util.h"

#define EROFS_SUPERBLOCK_OFFSET 1024
#define EROFS_BLOCK_BITS 12
#define EROFS_BLOCK (UINT64_C(1) << EROFS_BLOCK_BITS)
#define EROFS_INODE_SLOT 32

struct erofs_superblock {
    uint32_t magic, checksum, compatible_features;
    uint8_t block_bits, extra_slots;
    uint16_t root;
    uint64_t inodes, build_time;
    uint32_t build_nanoseconds, blocks, inode_block, xattr_block;
};

/* Bit 0 of `format` says that an inode is extended, and bits 1 to 3 give its layout. */
enum erofs_layout {
    EROFS_PLAIN = 0,
    EROFS_INLINE = 2, /* its last block follows the inode and its attributes */
};

struct erofs_compact {
    uint16_t format, xattr_count, mode, links;
    uint32_t size, seconds_after_build, block, number;
    uint16_t uid, gid;
    uint32_t reserved;
};

struct erofs_extended {
    uint16_t format, xattr_count, mode, reserved;
    uint64_t size;
    uint32_t block, number, uid, gid;
    uint64_t seconds;
    uint32_t nanoseconds, links;
    uint8_t more_reserved[16];
};

/* Each block of a folder begins with these, and their names follow. */
struct __attribute__((packed)) erofs_entry {
    uint64_t inode;
    uint16_t name_offset;
    uint8_t type, reserved;
};
