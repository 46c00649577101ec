/* The bits of an entry of /proc/PID/pagemap (Documentation/admin-guide/mm/pagemap.rst). */
#pragma once

#include <string.h>

#include "base/file/io.h"

#define PAGEMAP_PRESENT (UINT64_C(1) << 63)
#define PAGEMAP_SWAPPED (UINT64_C(1) << 62)
#define PAGEMAP_FILE (UINT64_C(1) << 61)
#define PAGEMAP_EXCLUSIVE (UINT64_C(1) << 56)

#define BLOCK_PAGES (HUGE_PAGE / PAGE)

/* Reads the entries for the 2 MiB at `block`, one for each of the guest's pages. Where the host's
 * pages are larger, several of them get the same entry. */
static inline bool pagemap_read(int pagemap, const uint8_t *block, uint64_t entries[BLOCK_PAGES])
{
    size_t host_page = (size_t)getpagesize(), parts = host_page / PAGE;
    if (!io_read_at(pagemap, entries, BLOCK_PAGES / parts * sizeof *entries,
                    (uintptr_t)block / host_page * sizeof *entries))
        return false;
    for (size_t i = BLOCK_PAGES - 1; parts > 1 && i > 0; i--)
        entries[i] = entries[i / parts];
    return true;
}

static inline bool page_is_zero(const uint8_t *page)
{
    return page[0] == 0 && memcmp(page, page + 1, PAGE - 1) == 0;
}
