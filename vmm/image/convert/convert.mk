# The converter of images; included by the Makefile.

CONVERTER := $(BUILD)/libexec/mvbox/mvbox-image
programs: $(CONVERTER)

# Dynamic, so that the host's updates to libarchive and its decompressors reach it.
$(CONVERTER): $(call objects,vmm/image/convert/*.c vmm/image/*.c vmm/audit/digest.c \
	vmm/audit/home.c) $(BASE)
	$(call step,LINK,$@)
	$(Q)$(CC) -pie $(filter-out -static-pie,$(LINKING)) $(LDFLAGS) -o $@ $^ \
		-larchive -lz -ljansson -lnettle
