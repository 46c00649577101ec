/* Stands in for <sys/pidfd.h> before glibc 2.36, as on Ubuntu 22.04. */
#pragma once

#include <features.h>

#if __GLIBC_PREREQ(2, 36)
#include_next <sys/pidfd.h>
#else
#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#define pidfd_open(...) ((int)syscall(SYS_pidfd_open, __VA_ARGS__))
#define pidfd_getfd(...) ((int)syscall(SYS_pidfd_getfd, __VA_ARGS__))
#define pidfd_send_signal(...) ((int)syscall(SYS_pidfd_send_signal, __VA_ARGS__))
#endif
