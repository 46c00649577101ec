/* Does an errand (wire/errand.h) in an execution's first process, which is confined by then. */
#pragma once

#include "wire/results.h"

/* `words` are the verb and its operands. */
_Noreturn void errand_main(char **words);

void errand_tell(enum part_kind kind, const void *data, size_t size);
