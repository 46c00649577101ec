# The host's programs with ASan and UBSan, in $(BUILD)/asan; included by tests.mk. A second make
# builds them by the same rules, with other flags. All else there is a link to the ordinary build.

ASAN := $(BUILD)/asan
ASAN_REPORTS := /dev/shm/mvbox-reports$(subst /,-,$(abspath $(BUILD)))
# Not position-independent, for the reason that native.mk gives.
ASAN_FLAGS := -O1 -g -fno-pie -fno-omit-frame-pointer -fsanitize=address,undefined
ASAN_WRAPPED := clone setrlimit landlock_confine seccomp_install swapcontext

.PHONY: sanitized
test-programs: sanitized
sanitized:
	$(Q)$(MAKE) BUILD=$(ASAN) CC=$(CLANG) WERROR= HARDENING= CFLAGS="$(ASAN_FLAGS)" \
		LINKING="$(ASAN_FLAGS) -no-pie $(ASAN_WRAPPED:%=-Wl,--wrap=%)" \
		REPORTS_FOLDER=$(ASAN_REPORTS) $(HOST_PROGRAMS:$(BUILD)/%=$(ASAN)/%) $(ASAN)/faulty
	$(Q)ln -sfn -t $(ASAN) $(addprefix ../,share guest guests e2e sdk)
	$(Q)ln -sfn $(ASAN_REPORTS) $(ASAN)/sanitizer-reports

ifdef REPORTS_FOLDER
$(BUILD)/obj/tests/sanitize/runtime.o: CPPFLAGS += -DREPORTS_FOLDER='"$(REPORTS_FOLDER)"'
$(HOST_PROGRAMS) $(BUILD)/faulty: $(call objects,tests/sanitize/runtime.c)
$(BUILD)/faulty: $(call objects,tests/sanitize/faulty.c) $(call folders,base)
	$(link)
endif
