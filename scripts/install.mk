# Installing and packaging; included by the Makefile.

MANUAL := $(BUILD)/share/man/man1/mvbox.1
DEB := $(BUILD)/mvbox_$(VERSION)_$(ARCH:x86=amd64).deb
DIST := $(BUILD)/mvbox-$(VERSION)-$(if $(filter x86,$(ARCH)),x86_64,aarch64).tar.zst

.PHONY: install uninstall dist deb reproducible
programs: $(MANUAL)

$(MANUAL): $(MVBOX) $(SERVER) scripts/build-manual $(wildcard docs/man/*)
	$(call step,MAN,$(@D))
	$(Q)scripts/build-manual $(MVBOX) $(@D)

install: all
	$(Q)scripts/install $(BUILD) "$(PREFIX)" "$(DESTDIR)"

uninstall:
	$(Q)scripts/install --remove "$(PREFIX)" "$(DESTDIR)"

dist: all $(BUILD)/dist/launcher
	$(call step,DIST,$(DIST))
	$(Q)scripts/build-dist $(BUILD) $(VERSION) $(DIST)

$(BUILD)/dist/launcher: $(call objects,scripts/dist/launcher.c)
	$(link)

deb: all
	$(call step,DEB,$(DEB))
	$(Q)scripts/build-deb $(BUILD) $(VERSION) $(DEB)

reproducible: $(SHARE)/vmlinux $(SHARE)/initramfs.cpio.zst
	$(Q)scripts/check-reproducible $(BUILD) $(^:$(BUILD)/%=%)

# Make brings an included file up to date before all else, so this comes ahead of the first error.
ifneq ($(filter all install dist deb,$(or $(MAKECMDGOALS),all)),)
include $(BUILD)/needs.mk
endif
$(BUILD)/needs.mk: scripts/check-needs | $(SYSROOT)
	$(Q)CC="$(CC)" scripts/check-needs
	$(Q)mkdir -p $(@D) && touch $@
