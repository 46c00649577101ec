/* The builtins that operate on files. Each takes the operands that proto/builtin.h lists, and
 * returns false with errno on failure. */
#pragma once

#include "base/util.h"

bool file_read(char **operands);
bool file_write(char **operands);
bool file_stat(char **operands);
bool file_mkdir(char **operands);
bool file_list(char **operands);
bool file_move(char **operands);
bool file_remove(char **operands);
bool file_which(char **operands);
bool file_pack(char **operands);
bool file_unpack(char **operands);
