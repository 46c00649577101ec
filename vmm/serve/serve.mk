# mvbox serve and mvbox mcp; included by the Makefile.

SERVER := $(BUILD)/libexec/mvbox/mvbox-serve
programs: $(SERVER)

$(MVBOX): $(call objects,vmm/serve/*.c vmm/serve/keeper/*.c vmm/serve/mcp/*.c)

# Dynamic, so that the host's updates to the HTTP and TLS libraries reach it.
$(SERVER): $(call objects,vmm/serve/*.c vmm/serve/http/*.c vmm/audit/*.c vmm/cli/document.c \
	vmm/sandbox/cgroup.c vmm/worker/message.c) $(BASE)
	$(call step,LINK,$@)
	$(Q)$(CC) -pie $(filter-out -static-pie,$(LINKING)) $(LDFLAGS) -o $@ $^ \
		-lmicrohttpd -ljansson -lyaml -lhogweed -lnettle
