/* Confines a broker whose VM has started, before any code of the task's runs. */
#pragma once

#include "base/error.h"

struct sandbox;

/* From now on the broker can open files only in its own record and in --out, can start no program
 * and reach no network, can signal only its own sandbox's processes, and cannot be traced or
 * dumped. Root's broker keeps only the capabilities for that. For all else it asks its helper. */
bool broker_confine(struct sandbox *sandbox, struct error *error);

/* For a sandbox whose setup runs before its inputs are sent. The same, but that the broker can
 * still read those inputs, and call broker_confine(). */
bool broker_confine_for_setup(struct sandbox *sandbox, struct error *error);
