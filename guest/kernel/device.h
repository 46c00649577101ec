/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR Apache-2.0 */
/* What the guest's kernel knows of mvbox-vmm's one device, beyond what virtio says. */
#pragma once

/* This vendor's interrupt is edge-triggered, and always means that a queue has been used. */
#define MVBOX_VIRTIO_VENDOR 0x7862766d /* "mvbx" */

/* If the device's node in the device tree has this property, its value is the offset of a 32-bit
 * register. Writing N there says that the guest no longer needs what is in the block of RAM at the
 * address N << MVBOX_FREE_BLOCK_SHIFT. The block's content is then undefined until it is written.
 * A block is a whole number of the host's pages, whether they have 4, 16 or 64 KiB. */
#define MVBOX_FREE_PROPERTY "mvbox,free-block-register"
#define MVBOX_FREE_BLOCK_SHIFT 21
