/* What a resumed or forked sandbox takes from the configuration of the saved one. All else comes
 * from the options and the policy as they are today. */
#pragma once

#include "broker/save/saved.h"
#include "config/options.h"
#include "vm/resources.h"

/* Adds that part of a configuration to a manifest. It holds no secret's value. */
void inherit_describe(const struct sandbox_config *config, json_t *manifest);

/* The manifest's "inputs", which become `earlier_inputs`. `size` is that of the sandbox's events.
 */
json_t *inherit_describe_inputs(const struct sandbox_config *config, const char *id, uint64_t size);

/* Returns the settings of a saved "mvbox start", without those that only its start needed. */
json_t *inherit_settings(const struct saved *saved);

/* Completes today's configuration. Fails if that no longer allows the saved machine. `variables`
 * are those that a fork's client has given, or NULL. */
bool inherit_apply(struct sandbox_config *config, const struct saved *saved, json_t *variables,
                   struct error *error);

/* Whether the image of that name is still the one that the manifest describes. */
bool inherit_image_is_current(const struct home *home, const struct supervisor *supervisor,
                              const json_t *manifest);

/* As resources_open(), with the save's own copy of the image if that has changed since. */
bool inherit_resources(struct resources *resources, struct supervisor *supervisor,
                       const struct settings *settings, const struct saved *saved,
                       struct error *error);
