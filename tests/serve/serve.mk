# The SDKs that the tests of mvbox serve and mvbox mcp drive; included by tests.mk.

.PHONY: sdks
sdks: $(BUILD)/sdk/current/installed $(BUILD)/sdk/earlier/installed

$(BUILD)/sdk/%/installed: tests/serve/sdk/%/package.json tests/serve/sdk/install
	$(call step,NPM,$<)
	$(Q)tests/serve/sdk/install $< $(@D)
