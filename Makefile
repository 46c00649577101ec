# make         builds everything into build/
# make run     installs build packages, builds, and runs the example
# make test    the same set-up, then all tests
# make lint, bench, fuzz, install, uninstall, deb, reproducible, clean

VERSION := 0.1.0
BUILD := build
PREFIX ?= /usr/local
# A make within this one shares its jobs.
MAKEFLAGS += $(if $(filter 0,$(MAKELEVEL)),-j$(shell nproc)) --no-print-directory
.DELETE_ON_ERROR:
.SECONDARY:

CFLAGS ?= -O2 -g
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -DMVBOX_VERSION='"$(VERSION)"' -Ivmm -I.
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wformat=2 -Wvla -Wstrict-prototypes \
	-Wmissing-prototypes -Wno-missing-field-initializers
HARDENING := -fPIE -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3 -fstack-protector-strong \
	-fstack-clash-protection -fcf-protection
# Static: loading libraries would take longer than restoring a VM, and the monitor and the
# agent run where there are none.
LINKING := -static-pie -Wl,-z,relro,-z,now,-z,noexecstack,--gc-sections

Q := $(if $(V),,@)
step = $(Q)printf '  %-7s %s\n' $(1) $(2); mkdir -p $(@D)
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(1)))

MVBOX := $(BUILD)/bin/mvbox
MONITOR := $(BUILD)/libexec/mvbox/mvbox-vmm
WORKER := $(BUILD)/libexec/mvbox/mvbox-worker
AGENT := $(BUILD)/guest/mvbox-agent
EMULATED_INIT := $(BUILD)/guest/emulated-init
SHARE := $(BUILD)/share/mvbox
TSC_KHZ := $(SHARE)/emulated-host/tsc-khz
PROGRAMS := $(MVBOX) $(MONITOR) $(WORKER) $(AGENT) $(EMULATED_INIT) $(TSC_KHZ)
ARCHIVES := $(SHARE)/initramfs.cpio.zst $(SHARE)/emulated-host/initramfs.cpio
KERNELS := $(SHARE)/vmlinux $(SHARE)/emulated-host/vmlinux
# The python image is made of Debian packages, by apt.
IMAGES := $(if $(shell command -v apt-get),$(SHARE)/images/python/root.erofs) \
	$(SHARE)/images/base/root.erofs

.PHONY: all programs deps run clean
all: $(IMAGES) $(KERNELS) programs
programs: $(PROGRAMS) $(ARCHIVES)

deps:
	$(Q)scripts/install-packages build

run: deps
	$(Q)$(MAKE) all
	cd docs/example && ../../$(MVBOX) run --accel auto --in orders.csv --out ../../out --overwrite \
		--code honest.py
	$(Q)ls -l out

$(BUILD)/obj/%.o: %.c Makefile
	$(call step,CC,$<)
	$(Q)$(CC) $(LANGUAGE) $(WARNINGS) $(HARDENING) $(CPPFLAGS) $(CFLAGS) -MMD -MP \
		-ffunction-sections -fdata-sections -ffile-prefix-map=$(CURDIR)=. -c -o $@ $<

$(BUILD)/obj/vmm/audit/page.o: vmm/audit/page.css
$(BUILD)/obj/vmm/cli/kernel_config.o: kernel-config/guest/hardening.config

BASE := $(BUILD)/obj/libbase.a
WIRE := $(call objects,vmm/wire/*.c)

$(BASE): $(call objects,vmm/base/*.c)
	$(Q)rm -f $@ && $(AR) rcs $@ $^

$(MVBOX): $(call objects,vmm/cli/*.c vmm/sandbox/*.c vmm/audit/*.c vmm/image/*.c \
	vmm/worker/message.c vmm/emulated/tsc.c vmm/gateway/rule.c vmm/gateway/special.c) $(WIRE) $(BASE)
$(MVBOX): LIBRARIES := -ljansson -lhogweed -lnettle -lgmp -lyaml -lidn2 -lunistring
$(MONITOR): $(call objects,vmm/monitor/*.c vmm/monitor/x86/*.c) $(BASE)
$(MONITOR): LIBRARIES := -lfdt -lzstd
$(WORKER): $(call objects,vmm/worker/*.c) $(WIRE) $(BASE)
$(WORKER): LIBRARIES := -lnettle
$(AGENT): $(call objects,guest/*.c) $(WIRE) $(BASE)
$(EMULATED_INIT): $(call objects,$(addprefix vmm/emulated/,init.c monitor.c command.c)) $(WIRE) $(BASE)
$(TSC_KHZ): $(call objects,vmm/emulated/tsc*.c)

$(PROGRAMS):
	$(call step,LINK,$@)
	$(Q)$(CC) $(LINKING) $(LDFLAGS) -o $@ $^ $(LIBRARIES)

$(SHARE)/initramfs.cpio.zst: initramfs/guest.list scripts/build-initramfs $(AGENT) $(wildcard guest/*.py)
	$(call step,PACK,$@)
	$(Q)scripts/build-initramfs $< $(BUILD) >$(BUILD)/guest/initramfs.cpio
	$(Q)zstd -q -19 -f --no-check -c $(BUILD)/guest/initramfs.cpio >$@

$(SHARE)/emulated-host/initramfs.cpio: initramfs/emulated-host.list scripts/build-initramfs \
	$(EMULATED_INIT) $(MONITOR)
	$(call step,PACK,$@)
	$(Q)scripts/build-initramfs $< $(BUILD) >$@

KERNEL_INPUTS := scripts/build-kernel kernel-config/common.config
$(SHARE)/vmlinux: $(KERNEL_INPUTS) $(wildcard kernel-config/guest/* guest/kernel/*)
	$(Q)scripts/build-kernel guest $@
$(SHARE)/emulated-host/vmlinux: $(KERNEL_INPUTS) $(wildcard kernel-config/emulated-host/*)
	$(Q)scripts/build-kernel emulated-host $@

.SECONDEXPANSION:
$(SHARE)/images/%/root.erofs: scripts/build-image $$(wildcard images/%/* images/common/*/*)
	$(Q)scripts/build-image $* $(@D)

clean:
	rm -rf $(BUILD)

include vmm/gateway/gateway.mk
include vmm/image/convert/convert.mk
include vmm/serve/serve.mk
include scripts/install.mk
-include tests/tests.mk
-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
