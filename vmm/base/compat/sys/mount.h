/* Adds Linux's newer mount calls to <sys/mount.h> before glibc 2.36, as on Ubuntu 22.04. */
#pragma once

#include_next <sys/mount.h>

#if !__GLIBC_PREREQ(2, 36)
#include <linux/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#define fsconfig(...) ((int)syscall(SYS_fsconfig, __VA_ARGS__))
#define fsmount(...) ((int)syscall(SYS_fsmount, __VA_ARGS__))
#define fsopen(...) ((int)syscall(SYS_fsopen, __VA_ARGS__))
#define fspick(...) ((int)syscall(SYS_fspick, __VA_ARGS__))
#define move_mount(...) ((int)syscall(SYS_move_mount, __VA_ARGS__))
#define open_tree(...) ((int)syscall(SYS_open_tree, __VA_ARGS__))
#endif
