/* The names of the system calls that a task may be refused. */
#pragma once

#include "base/json.h"

/* A new string; the number itself, if it has no name here. */
json_t *syscall_name(uint32_t number);
