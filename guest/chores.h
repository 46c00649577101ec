/* The errands on files. Each takes the operands that wire/errand.h lists, and is false with
 * errno. */
#pragma once

#include "base/util.h"

bool chore_read(char **operands);
bool chore_write(char **operands);
bool chore_stat(char **operands);
bool chore_mkdir(char **operands);
bool chore_list(char **operands);
bool chore_move(char **operands);
bool chore_remove(char **operands);
