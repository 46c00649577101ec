# The gateway; included by the Makefile.

GATEWAY := $(BUILD)/libexec/mvbox/mvbox-gateway
programs: $(GATEWAY)

# Debian 12 ships llhttp, the HTTP parser of Node.js, as C sources.
LLHTTP_SOURCES ?= /usr/share/llhttp
LLHTTP_HEADERS ?= /usr/share/include/llhttp
LANGUAGE += -isystem $(LLHTTP_HEADERS)

$(BUILD)/obj/llhttp/%.o: $(LLHTTP_SOURCES)/%.c Makefile
	$(call step,CC,$<)
	$(Q)$(CC) $(LANGUAGE) $(HARDENING) $(CPPFLAGS) $(CFLAGS) -ffunction-sections -c -o $@ $<

# Dynamic, so that the host's updates to OpenSSL and to the resolver reach it.
$(GATEWAY): $(call objects,vmm/gateway/*.c) $(BASE) \
	$(addprefix $(BUILD)/obj/llhttp/,api.o http.o llhttp.o)
	$(call step,LINK,$@)
	$(Q)$(CC) -pie $(filter-out -static-pie,$(LINKING)) $(LDFLAGS) -pthread -o $@ $^ \
		-lssl -lcrypto -ljansson -lidn2 -lnettle
