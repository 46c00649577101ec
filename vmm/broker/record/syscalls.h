/* The names of the system calls that a task may be refused. */
#pragma once

#include "base/json.h"

/* Returns a new string with the call's name, or with its number if the name is not known. */
json_t *syscall_name(uint32_t number);
