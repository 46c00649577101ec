/* Finds the cell of a table that holds a place in its text. A table is CSV as in RFC 4180, whose
 * delimiter is a comma, a semicolon, a tab or a bar. */
#pragma once

#include "base/json.h"
#include "origin/span.h"

/* Returns {"row", "column", "reference"}, and sets *cell to its text without quotes around it.
 * "column" is the heading, and "reference" is as a spreadsheet has it, such as "C3". NULL if the
 * text is no table. If `delimiter` is 0, the first lines decide it. Unless the text `is_table` for
 * certain, the cell's row must have as many cells as the first, and several. */
json_t *table_locate(struct span text, size_t position, char delimiter, bool is_table,
                     struct span *cell);
