# The emulated x86-64 hosts; included by hosts.mk.

.PHONY: host-stock host-linux-6.1 host-intel
all: $(HOST_KERNEL)
programs: $(HOST_INITRAMFS)

$(HOST_KERNEL): $(call kernel_inputs,emulated-host)
	$(Q)scripts/build-kernel emulated-host $@

# Hardware KVM needs no emulated host. Without it, Debian's kernel saves compiling one.
host-for-run: programs
	$(Q)scripts/with-kvm --has-hardware || [ -e $(HOST_KERNEL) ] || $(MAKE) -s host-stock || { \
		echo "  Debian's kernel cannot be had here, so one is compiled for the emulated host."; \
		$(MAKE) -s $(HOST_KERNEL); }

KERNEL_stock := 6.12 cloud-amd64 kvm_amd virtio_mmio virtio_blk virtio_console
KERNEL_linux-6.1 := 6.1 amd64 kvm_amd virtio_mmio virtio_console 9pnet_virtio 9p
KERNEL_intel := 6.1 cloud-amd64 kvm_intel

host-stock host-linux-6.1 host-intel: host-%: $(HOSTS)/%/initramfs.cpio
host-linux-6.1: $(QEMU_OPTIONS)
# mvbox starts the stock host by itself, so the monitor in it must never be out of date.
programs: $(wildcard $(HOSTS)/stock/initramfs.cpio)

# Bochs cannot share this host's files, so it gets a copy of those that run mvbox.
$(HOSTS)/intel/initramfs.cpio: $(HOSTS)/intel/root.cpio
$(HOSTS)/intel/root.cpio: scripts/pack-root $(MVBOX) \
	$(filter-out $(CONVERTER) $(ORIGIN) $(SERVER),$(filter $(BUILD)/libexec/%,$(PROGRAMS))) \
	$(SHARE)/vmlinux $(SHARE)/initramfs.cpio.zst $(SHARE)/images/base/root.erofs
	$(Q)scripts/install-packages hosts
	$(call step,PACK,$@)
	$(Q)$^ $(SHARE)/images/base/image.json >$@
