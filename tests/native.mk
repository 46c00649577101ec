# The unit tests and the fuzz targets; included by tests.mk. Each tests/unit/test_*.c and each
# tests/fuzz/*.c is a program, and takes what it needs from one archive of sanitised objects.

NATIVE_SOURCES := $(call sources,vmm/base) $(call sources,vmm/proto) \
	vmm/config/envfile.c vmm/config/lookalike.c \
	$(addprefix vmm/monitor/,memory.c virtqueue.c virtio.c vsock.c snapshot.c save.c prefault.c \
		loader.c jail.c kvm.c fdt.c $(addprefix x86/,board.c cpuid.c kernel.c ioapic.c state.c)) \
	$(filter-out %/main.c,$(call sources,vmm/worker)) \
	vmm/gateway/client_hello.c $(addprefix vmm/gateway/http/,escape.c path.c pattern.c scrub.c) \
	guest/network/dns.c \
	$(addprefix vmm/image/convert/,adapt.c erofs_unpack.c rootfs.c tar.c) vmm/image/progress.c \
	$(filter-out %/main.c,$(call sources,vmm/origin)) \
	vmm/image/settings.c \
	vmm/broker/record/egress_budget.c \
	vmm/client/confine.c vmm/client/environment.c \
	vmm/e2b/http/multipart.c vmm/mcp/excerpt.c \
	tests/unit/support/*.c
NATIVE_LIBRARIES := -ljansson -lnettle -lzstd -lfdt -lidn2 -lunistring -larchive -lz -lexpat

CLANG ?= clang
# Not position-independent: the sanitisers of LLVM 14 cannot start in some of the layouts
# that newer kernels choose for such programs. LLVM_PROFILE_FILE asks for line counts.
SANITIZE := -O1 -g -fno-pie -fno-omit-frame-pointer -fsanitize=address,undefined,fuzzer-no-link \
	-fno-sanitize-recover=all -fprofile-instr-generate=/dev/null -fcoverage-mapping

sanitized = $(patsubst %.c,$(BUILD)/sanitized/%.o,$(wildcard $(1)))
NATIVE_ARCHIVE := $(BUILD)/sanitized/libmvbox.a
UNIT_PROGRAMS := $(patsubst tests/%.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
FUZZ_PROGRAMS := $(patsubst tests/%.c,$(BUILD)/%,$(wildcard tests/fuzz/*.c))

.PHONY: unit-programs fuzz-programs
unit-programs: $(UNIT_PROGRAMS)
fuzz-programs: $(FUZZ_PROGRAMS)

$(BUILD)/sanitized/%.o: %.c tests/native.mk
	$(call step,CC,$<)
	$(Q)$(CLANG) $(LANGUAGE) $(WARNINGS) $(SANITIZE) -MMD -MP -c -o $@ $<

$(NATIVE_ARCHIVE): $(call sanitized,$(NATIVE_SOURCES))
	$(call step,AR,$@)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

$(UNIT_PROGRAMS): $(BUILD)/%: $(BUILD)/sanitized/tests/%.o $(NATIVE_ARCHIVE)
	$(call step,LINK,$@)
	$(Q)$(CLANG) $(SANITIZE) -no-pie -o $@ $^ $(NATIVE_LIBRARIES) -lcmocka

$(FUZZ_PROGRAMS): $(BUILD)/%: $(BUILD)/sanitized/tests/%.o \
	$(call sanitized,tests/fuzz/support/*.c) $(NATIVE_ARCHIVE)
	$(call step,LINK,$@)
	$(Q)$(CLANG) $(SANITIZE) -no-pie -fsanitize=fuzzer -o $@ $^ $(NATIVE_LIBRARIES)
