// SPDX-License-Identifier: GPL-2.0
/* Names free blocks of memory to the monitor, which gives their pages back to the host. Linux's
 * free page reporting finds the blocks, two seconds after one is freed, and keeps them from being
 * allocated while they are named. On a machine that does not announce the register, this does
 * nothing. */
#include <linux/io.h>
#include <linux/mm.h>
#include <linux/of_address.h>
#include <linux/page_reporting.h>

#include "device.h"

#define BLOCK_ORDER (MVBOX_FREE_BLOCK_SHIFT - PAGE_SHIFT)

static void __iomem *free_register;

/* The monitor has dropped a block's pages by the time that the write returns. */
static int report(struct page_reporting_dev_info *reporter, struct scatterlist *ranges,
                  unsigned int count)
{
    struct scatterlist *range;
    unsigned int i;

    for_each_sg(ranges, range, count, i)
    {
        u32 first = sg_phys(range) >> MVBOX_FREE_BLOCK_SHIFT;

        for (u32 block = 0; block < range->length >> MVBOX_FREE_BLOCK_SHIFT; block++)
            writel(first + block, free_register);
    }
    return 0;
}

/* The host has no pages for the blocks that are free at boot. Reporting them anyway would cost each
 * restored guest an exit for every block, and a private copy of the page that describes it. */
static void __init skip_unused_blocks(struct zone *zone)
{
    struct page *page;

    guard(spinlock_irq)(&zone->lock);
    for (unsigned int order = BLOCK_ORDER; order < NR_PAGE_ORDERS; order++)
        for (unsigned int type = 0; type < MIGRATE_TYPES; type++)
            list_for_each_entry(page, &zone->free_area[order].free_list[type], buddy_list)
                __SetPageReported(page);
}

static int __init free_pages_init(void)
{
    static struct page_reporting_dev_info reporter = {.report = report, .order = BLOCK_ORDER};
    struct device_node *node __free(device_node) =
        of_find_node_with_property(NULL, MVBOX_FREE_PROPERTY);
    struct resource registers;
    struct zone *zone;
    u32 offset;
    int error;

    if (!node || of_property_read_u32(node, MVBOX_FREE_PROPERTY, &offset) ||
        of_address_to_resource(node, 0, &registers))
        return 0;
    free_register = ioremap(registers.start + offset, sizeof(u32));
    error = free_register ? page_reporting_register(&reporter) : -ENOMEM;
    if (error)
        return error;

    /* Only once a reporter is registered does allocating a block clear its mark. */
    for_each_populated_zone(zone) skip_unused_blocks(zone);
    /* Registering has scheduled a first pass, which would find nothing. */
    cancel_delayed_work_sync(&reporter.work);
    atomic_set(&reporter.state, 0);
    return 0;
}
late_initcall(free_pages_init);
