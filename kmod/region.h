/* SPDX-License-Identifier: GPL-2.0 */
/* The mappings that tracing adds to a process. Each is known by its VMA alone. */
#ifndef XTRACE_REGION_H
#define XTRACE_REGION_H

#include "space.h"

struct xt_region {
	enum xtrace_region kind;
	unsigned long address, size;
};

/* Whether @file is the memfd of a region of this kind. */
bool xt_region_file_is(const struct file *file, enum xtrace_region kind);

/* These three need the mmap lock. @vma may be NULL. */
bool xt_region_is(struct vm_area_struct *vma, enum xtrace_region kind);
bool xt_vma_is_private_file(const struct vm_area_struct *vma);

/* The address of the anchor's pointer, if that leads to an arena: the process is traced. Or 0. */
unsigned long xt_region_arena_pointer(struct mm_struct *mm);

/* Sets @region->address, if that is 0. */
int xt_region_map(const struct xt_space *space, struct xt_region *region, struct file *file,
		  struct netlink_ext_ack *extack);
int xt_region_unmap(const struct xt_space *space, struct xt_region *region,
		    struct netlink_ext_ack *extack);

#endif
