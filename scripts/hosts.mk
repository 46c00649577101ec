# The emulated hosts; included by the Makefile. docs/hosts.md describes each.

HOSTS := $(BUILD)/hosts
HOST_KERNEL := $(SHARE)/emulated-host/vmlinux
HOST_INITRAMFS := $(SHARE)/emulated-host/initramfs.cpio
# What runs in every emulated host. x86-64's compiled kernel needs nothing more.
HOST_INIT := $(if $(filter x86,$(ARCH)),$(HOST_INITRAMFS),$(HOSTS)/init.cpio)

.PHONY: host-for-run

$(HOST_INIT): initramfs/emulated-host.list scripts/build-initramfs $(EMULATED_INIT) $(MONITOR)
	$(call step,PACK,$@)
	$(Q)scripts/build-initramfs $< $(BUILD) >$@

# A host NAME runs the kernel of Debian's that KERNEL_NAME gives: its series, its flavour, and the
# modules to load.
$(HOSTS)/%/modules.cpio: scripts/debian-kernel scripts/hosts-$(ARCH).mk
	$(Q)scripts/debian-kernel $(@D) $(KERNEL_$*)

# The kernel unpacks archives that follow each other as one.
$(HOSTS)/%/initramfs.cpio: $(HOSTS)/%/modules.cpio $(HOST_INIT)
	$(call step,PACK,$@)
	$(Q)cat $^ >$@

include scripts/hosts-$(ARCH).mk

# mvbox doctor names this file, in a build as in an installation.
programs: $(SHARE)/apparmor-profile
$(SHARE)/apparmor-profile: scripts/deploy/apparmor-profile
	$(Q)install -D -m 644 $< $@
