# Which architecture is built for; included by the Makefile. The names are those of Linux's arch/,
# and of the folders in vmm/ and kernel-config/ that hold what is particular to each.

NATIVE_ARCH := $(if $(filter aarch64,$(shell uname -m)),arm64,x86)
ARCH := $(NATIVE_ARCH)
override ARCH := $(patsubst aarch64,arm64,$(patsubst amd64,x86,$(ARCH:x86_64=x86)))
OTHER_ARCH := $(filter-out $(ARCH),x86 arm64)
ifeq ($(filter $(ARCH),$(NATIVE_ARCH) arm64),)
$(error This host cannot build for ARCH=$(ARCH): leave it out, or give ARCH=arm64)
endif
export MVBOX_ARCH := $(ARCH)
export CROSS_COMPILE := $(if $(filter $(ARCH),$(NATIVE_ARCH)),,aarch64-linux-gnu-)

# Text is checked byte by byte, and the checks must not differ between the architectures.
LANGUAGE_arm64 := -fsigned-char
BRANCH_PROTECTION_x86 := -fcf-protection
BRANCH_PROTECTION_arm64 := -mbranch-protection=standard
