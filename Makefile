# make         builds everything into build/
# make run     installs build packages, builds, and runs the example
# make test    the same set-up, then tests of every feature
# make image-dev  also builds the dev image
# make test-all, test-sdks, lint, bench, fuzz, install, uninstall, dist, deb, reproducible, clean
# make ARCH=arm64 cross-builds into build/arm64/

VERSION := 0.1.0
include scripts/arch.mk
BUILD := build$(if $(CROSS_COMPILE),/$(ARCH))
PREFIX ?= /usr/local
# A make within this one shares its jobs.
MAKEFLAGS += $(if $(filter 0,$(MAKELEVEL)),-j$(shell nproc)) --no-print-directory
.DELETE_ON_ERROR:
.SECONDARY:

CFLAGS ?= $(OPTIMIZE) -g
OPTIMIZE := -O2
# Most of this code runs once in a process, so the less of it there is, the sooner a task starts.
$(foreach folder,cli broker vm config audit,$(BUILD)/obj/vmm/$(folder)/%.o): OPTIMIZE := -Os
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -DMVBOX_VERSION='"$(VERSION)"' -Ivmm -I. -iquote vmm/monitor/$(ARCH) \
	-isystem vmm/base/compat $(LANGUAGE_$(ARCH))
# A newer compiler's warning must not stop a user's build, but it does stop the tests.
export WERROR ?= $(if $(filter test%,$(MAKECMDGOALS)),1)
WARNINGS := -Wall -Wextra $(if $(WERROR),-Werror) -Wshadow -Wformat=2 -Wvla \
	-Wstrict-prototypes -Wmissing-prototypes -Wno-missing-field-initializers
HARDENING := -fPIE -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3 -fstack-protector-strong \
	-fstack-clash-protection $(BRANCH_PROTECTION_$(ARCH))
# Static: loading libraries would take longer than restoring a VM, and the monitor and the
# agent run where there are none.
LINKING := -static-pie -Wl,-z,relro,-z,now,-z,noexecstack,--gc-sections

# A cross build finds its libraries here.
SYSROOT := $(if $(CROSS_COMPILE),$(BUILD)/sysroot)

Q := $(if $(V),,@)
step = $(Q)printf '  %-7s %s\n' $(1) $(2); mkdir -p $(@D)
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(1)))

MVBOX := $(BUILD)/bin/mvbox
MONITOR := $(BUILD)/libexec/mvbox/mvbox-vmm
WORKER := $(BUILD)/libexec/mvbox/mvbox-worker
GATEWAY := $(BUILD)/libexec/mvbox/mvbox-gateway
CONVERTER := $(BUILD)/libexec/mvbox/mvbox-image
ORIGIN := $(BUILD)/libexec/mvbox/mvbox-origin
SERVER := $(BUILD)/libexec/mvbox/mvbox-serve
AGENT := $(BUILD)/guest/mvbox-agent
EMULATED_INIT := $(BUILD)/guest/emulated-init
SHARE := $(BUILD)/share/mvbox
QEMU_OPTIONS := $(SHARE)/emulated-host/qemu-options
HOST_PROGRAMS := $(MVBOX) $(MONITOR) $(WORKER) $(GATEWAY) $(CONVERTER) $(ORIGIN) $(SERVER)
PROGRAMS := $(HOST_PROGRAMS) $(AGENT) $(EMULATED_INIT) $(QEMU_OPTIONS)
ARCHIVES := $(SHARE)/initramfs.cpio.zst
# The python image is made of Debian packages, by apt.
IMAGES := $(if $(shell command -v apt-get),$(SHARE)/images/python/root.erofs) \
	$(SHARE)/images/base/root.erofs

.PHONY: all programs image-dev deps run clean
all: $(IMAGES) $(SHARE)/vmlinux programs
programs: $(PROGRAMS) $(ARCHIVES)

image-dev: $(SHARE)/images/dev/root.erofs
$(SHARE)/images/dev/root.erofs: $(wildcard images/python/*)

deps:
	$(Q)scripts/install-packages build

run: deps
	$(Q)$(MAKE) $(IMAGES) $(SHARE)/vmlinux host-for-run
	cd docs/example && ../../$(MVBOX) run --accel auto --in orders.csv --out ../../out --overwrite \
		--code honest.py
	$(Q)ls -l out

$(BUILD)/obj/%.o: %.c Makefile | $(SYSROOT)
	$(call step,CC,$<)
	$(Q)$(CC) $(LANGUAGE) $(WARNINGS) $(HARDENING) $(CPPFLAGS) $(CFLAGS) -MMD -MP \
		-ffunction-sections -fdata-sections -ffile-prefix-map=$(CURDIR)=. -c -o $@ $<

$(BUILD)/obj/vmm/audit/view/page.o: vmm/audit/view/page.css
$(BUILD)/obj/vmm/e2b/openapi.o: vmm/e2b/openapi.json
$(BUILD)/obj/vmm/cli/doctor/kernel_config.o: kernel-config/guest/hardening.config
$(BUILD)/obj/vmm/vm/$(ARCH)/host.o: kernel-config/$(ARCH)/guest/hardening.config

# Debian 12 ships llhttp, the HTTP parser of Node.js, as C sources, and Debian 13 as a library.
LLHTTP_SOURCES ?= /usr/share/llhttp
LLHTTP_HEADERS ?= /usr/share/include/llhttp
ifneq ($(wildcard $(LLHTTP_SOURCES)/llhttp.c),)
LANGUAGE += -isystem $(LLHTTP_HEADERS)
LLHTTP_OBJECTS := $(addprefix $(BUILD)/obj/llhttp/,api.o http.o llhttp.o)
else
LLHTTP_LIBRARY := -lllhttp
endif

$(BUILD)/obj/llhttp/%.o: $(LLHTTP_SOURCES)/%.c Makefile | $(SYSROOT)
	$(call step,CC,$<)
	$(Q)$(CC) $(LANGUAGE) $(HARDENING) $(CPPFLAGS) $(CFLAGS) -ffunction-sections -c -o $@ $<

# Each folder is one archive, and a program links whole folders. These have programs of their own.
PROGRAM_FOLDERS := vmm/image/convert vmm/vm/emulated vmm/vm/qemu-options
sources = $(filter-out $(addsuffix /%,$(filter-out $(1),$(PROGRAM_FOLDERS)) $(1)/$(OTHER_ARCH)), \
	$(wildcard $(1)/*.c $(1)/*/*.c))
folders = $(patsubst %,$(BUILD)/obj/vmm/%.a,$(1))

$(MVBOX): $(call folders,cli mcp client broker workspace vm config audit image proto base)
$(MVBOX): LIBRARIES := -ljansson -lhogweed -lnettle -lgmp -lyaml -lidn2 -lunistring
$(MONITOR): $(call folders,monitor base)
$(MONITOR): LIBRARIES := -lfdt -lzstd
$(WORKER): $(call folders,worker proto base)
$(WORKER): LIBRARIES := -ljansson -lnettle -lunistring
$(AGENT): $(call objects,$(filter-out guest/kernel/%,$(wildcard guest/*.c guest/*/*.c))) \
		$(call folders,proto base)
$(EMULATED_INIT): $(call folders,vm/emulated proto base)
$(QEMU_OPTIONS): $(call folders,vm/qemu-options vm)
$(GATEWAY): $(call folders,gateway proto base) $(LLHTTP_OBJECTS)
$(GATEWAY): LIBRARIES := -pthread $(LLHTTP_LIBRARY) -lssl -lcrypto -ljansson -lidn2 -lnettle
$(CONVERTER): $(call folders,image/convert image base)
$(CONVERTER): LIBRARIES := -larchive -lz -ljansson -lnettle
$(ORIGIN): $(call folders,origin base)
$(ORIGIN): LIBRARIES := -larchive -lexpat -lunistring -ljansson -lnettle
$(SERVER): $(call folders,e2b client vm config audit image proto base)
$(SERVER): LIBRARIES := -lmicrohttpd -lz -ljansson -lyaml -lidn2 -lhogweed -lnettle -lunistring
# Dynamic, so that the host's updates to TLS, HTTP, the resolver and the decompressors reach them.
$(GATEWAY) $(CONVERTER) $(ORIGIN) $(SERVER): LINKING := -pie $(filter-out -static-pie,$(LINKING))

define link
$(call step,LINK,$@)
$(Q)$(CC) $(LINKING) $(LDFLAGS) -o $@ $(filter %.o,$^) $(filter %.a,$^) $(LIBRARIES)
endef
$(PROGRAMS):
	$(link)

$(SHARE)/initramfs.cpio.zst: initramfs/guest.list scripts/build-initramfs $(AGENT) \
		$(wildcard guest/cells/*.* guest/cells/mvbox_cells/*.py)
	$(call step,PACK,$@)
	$(Q)scripts/build-initramfs $< $(BUILD) >$(BUILD)/guest/initramfs.cpio
	$(Q)zstd -q -19 -f --no-check -c $(BUILD)/guest/initramfs.cpio >$@

kernel_inputs = scripts/build-kernel $(wildcard $(foreach folder,kernel-config kernel-config/$(ARCH), \
	$(folder)/*.config $(folder)/$(1)/*.config))
$(SHARE)/vmlinux: $(call kernel_inputs,guest) $(wildcard guest/kernel/*)
	$(Q)scripts/build-kernel guest $@

.SECONDEXPANSION:
$(BUILD)/obj/%.a: $$(call objects,$$(call sources,$$*))
	$(Q)rm -f $@ && $(AR) qcs $@ $^

$(SHARE)/images/%/root.erofs: scripts/build-image $$(wildcard images/%/* images/common/*/*)
	$(Q)scripts/build-image $* $(@D)

clean:
	rm -rf $(BUILD)

include scripts/cross.mk
include scripts/hosts.mk
include scripts/install.mk
-include tests/tests.mk
-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
