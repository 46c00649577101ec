# The emulated arm64 hosts; included by hosts.mk. KVM is built into their kernels.

MODULES := virtio_mmio virtio_blk virtio_console 9pnet_virtio 9p
KERNEL_arm64 := 6.12 arm64 $(MODULES)
KERNEL_arm64-16k := 6.12 arm64-16k $(MODULES)

# The first is also the host of --accel emulated. Only Debian's apt has its kernel.
all: $(if $(shell grep -x ID=debian /etc/os-release),$(HOST_INITRAMFS))
# The monitor in it must never be out of date.
programs: $(wildcard $(HOST_INITRAMFS))

$(HOST_INITRAMFS): $(HOSTS)/arm64/initramfs.cpio
	$(Q)install -D -m 644 -C $(<D)/vmlinux $(HOST_KERNEL)
	$(Q)cp $< $@

# Hardware KVM needs no emulated host.
host-for-run: programs
	$(Q)scripts/with-kvm --has-hardware || $(MAKE) -s $(HOST_INITRAMFS)

.PHONY: host-arm64 host-arm64-16k
host-arm64 host-arm64-16k: host-%: $(HOSTS)/%/initramfs.cpio programs $(SHARE)/vmlinux \
	$(SHARE)/images/base/root.erofs $(if $(CROSS_COMPILE),$(HOSTS)/root)

# On an x86-64 machine, these hosts have this folder's /usr in the place of the machine's own.
$(HOSTS)/root: scripts/hosts-arm64.mk
	$(Q)scripts/debian-root $@ bash dash coreutils diffutils findutils grep sed tar gzip util-linux \
		mount procps iproute2 bubblewrap strace openssl ca-certificates git erofs-utils \
		python3-pytest python3-cryptography libarchive13 libjansson4 libmicrohttpd12 libyaml-0-2 \
		libidn2-0 libexpat1 libxxhash0 e2fsprogs binutils mawk curl busybox-static qemu-system-arm
	$(Q)/usr/bin/python3 -m compileall -qq $@/usr/lib/python3*/ || true
