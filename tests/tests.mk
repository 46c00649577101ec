# The tests, the linters and the benchmark; included by the Makefile.

GUEST_NAMES := $(shell sed -n 's/^GUEST(\(.*\))$$/\1/p' tests/guests/cases.c \
	tests/guests/$(ARCH)/machine.c)
TINY_GUESTS := $(addprefix $(BUILD)/guests/,$(GUEST_NAMES))
PYTHON := /usr/bin/python3
ARM64_BUILD := $(if $(filter x86,$(NATIVE_ARCH)),build/arm64,build)

.PHONY: test test-sdks test-all test-deps test-guests test-programs lint bench bench-fairness \
	bench-audit bench-arm64 fuzz corpus

# The unit tests, the fuzz targets and the sanitizers are for x86-64. On arm64, "make test" runs the
# tests that tests/support/jobs.py lists for it.
ifeq ($(NATIVE_ARCH),arm64)
ifneq ($(filter test-sdks test-all fuzz,$(MAKECMDGOALS)),)
$(error "make $(MAKECMDGOALS)" needs an x86-64 host: on arm64, run "make test")
endif
endif

test-deps:
	$(Q)scripts/install-packages build test

test: test-deps
	$(Q)$(MAKE) all $(if $(filter x86,$(ARCH)),test-programs,test-guests)
	$(Q)tests/run $(BUILD)

test-sdks:
	$(Q)tests/check-needs micromamba
	$(Q)$(MAKE) test-deps
	$(Q)$(MAKE) all sdks
	$(Q)tests/run --suite=sdks $(BUILD)

test-all:
	$(Q)tests/check-needs micromamba
	$(Q)$(MAKE) test-deps
	$(Q)$(MAKE) all image-dev test-programs sdks
	$(Q)$(MAKE) ARCH=arm64 all test-guests host-arm64 host-arm64-16k
	$(Q)tests/run --suite=all $(BUILD)

test-guests: $(TINY_GUESTS) $(BUILD)/guests/probe
test-programs: test-guests unit-programs fuzz-programs

lint: test-deps
	$(Q)scripts/install-packages lint
	$(Q)tests/lint $(LANGUAGE)

FUZZ_SECONDS ?= 600
fuzz: test-deps
	$(Q)$(MAKE) fuzz-programs
	$(Q)tests/fuzz/run $(BUILD) $(FUZZ_SECONDS)

bench: export PYTHONPATH := tests/support
bench: test-deps
	$(Q)$(MAKE) all $(BUILD)/bench/baseline.cpio
	$(Q)scripts/with-kvm $(PYTHON) -B tests/bench/bench.py $(BUILD) $(SECTIONS)
	$(Q)$(if $(SECTIONS),,$(PYTHON) -B tests/bench/bench.py $(BUILD) emulated)
	$(Q)$(if $(SECTIONS),,$(MAKE) bench-fairness)
	$(Q)$(if $(SECTIONS),,$(MAKE) bench-audit)

bench-arm64:
	$(Q)$(MAKE) ARCH=arm64 $(ARM64_BUILD)/bench/baseline.cpio
	$(Q)PYTHONPATH=tests/support scripts/with-kvm --host arm64 $(PYTHON) -B tests/bench/bench.py \
		$(ARM64_BUILD) arm64

bench-fairness: test-deps
	$(Q)$(MAKE) programs
	$(Q)PYTHONPATH=tests/support $(PYTHON) -B tests/bench/fairness.py $(BUILD)

bench-audit: test-deps
	$(Q)$(MAKE) programs $(BUILD)/e2e/recorder
	$(Q)PYTHONPATH=tests/support $(PYTHON) -B tests/bench/audit_scale.py $(BUILD)

corpus: test-deps
	$(Q)$(MAKE) all
	$(Q)scripts/with-kvm tests/corpus/run $(BUILD)

$(BUILD)/guests/%.o: tests/guests/%.c tests/guests/guest.h $(wildcard vmm/monitor/*.h vmm/proto/*.h) \
		| $(SYSROOT)
	$(call step,CC,$<)
	$(Q)$(CC) $(LANGUAGE) $(WARNINGS) -O1 -ffreestanding -fno-pic -fno-stack-protector \
		-mgeneral-regs-only $(GUEST_COMPILING_$(ARCH)) -c -o $@ $<

GUEST_COMPILING_x86 := -mno-red-zone
GUEST_LINKING_x86 := -Ttext-segment=0x200000
# An Image has no headers of ELF's, and begins with its own.
GUEST_LINKING_arm64 := -Ttext=0x200000 -N --no-warn-rwx-segments
$(TINY_GUESTS): $(addprefix $(BUILD)/guests/,$(ARCH)/machine.o guest.o cases.o)
	$(Q)$(LD) -o $@ $(GUEST_LINKING_$(ARCH)) -z noexecstack -e guest_start \
		--defsym=guest_main=$(@F) $^
	$(Q)$(if $(filter arm64,$(ARCH)),$(CROSS_COMPILE)objcopy -O binary $@)

$(BUILD)/guests/probe: $(call objects,tests/guests/probe.c)
$(BUILD)/bench/init: $(call objects,tests/bench/init.c)
$(BUILD)/guests/probe $(BUILD)/bench/init:
	$(link)

STAND_INS := $(BUILD)/e2e/recorder $(BUILD)/e2e/intruder
test-programs: $(STAND_INS)
$(STAND_INS): $(BUILD)/%: $(BUILD)/obj/tests/%.o \
	 $(call folders,broker workspace vm config audit image proto base)
	$(call step,LINK,$@)
	$(Q)$(CC) $(LINKING) -o $@ $^ -ljansson -lhogweed -lnettle -lgmp -lidn2 -lunistring

$(BUILD)/bench/baseline.cpio: tests/bench/baseline.list $(BUILD)/bench/init
	$(Q)scripts/build-initramfs $< $(BUILD) >$@

include tests/serve/serve.mk
include tests/native.mk
include tests/sanitize/sanitize.mk
