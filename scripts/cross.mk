# Building for arm64 on x86-64; included by the Makefile.

ifneq ($(CROSS_COMPILE),)
CC := $(CROSS_COMPILE)gcc --sysroot=$(SYSROOT)
AR := $(CROSS_COMPILE)ar
LD := $(CROSS_COMPILE)ld
# The build runs some of arm64's programs under QEMU, which looks here for their libraries.
export QEMU_LD_PREFIX := $(abspath $(SYSROOT))
export MVBOX_SYSROOT := $(QEMU_LD_PREFIX)

# Without systemd, nothing has yet told the kernel to run those programs with QEMU.
.PHONY: cross-tools
cross-tools:
	$(Q)scripts/install-packages cross
	$(Q)arch-test arm64 >/dev/null || /usr/sbin/update-binfmts --enable qemu-aarch64
$(IMAGES) $(SHARE)/vmlinux: | cross-tools

# Debian cannot install all of these beside this host's own, so they are unpacked apart.
$(SYSROOT): scripts/cross.mk scripts/debian-root | cross-tools
	$(Q)scripts/debian-root $@ libc6-dev libfdt-dev libzstd-dev libjansson-dev nettle-dev libssl-dev \
		libidn2-dev libunistring-dev libyaml-dev libgmp-dev libarchive-dev zlib1g-dev \
		libmicrohttpd-dev libexpat1-dev libxxhash-dev libcmocka-dev erofs-utils busybox-static $(LLHTTP_LIBRARY:-l%=lib%-dev)
endif
