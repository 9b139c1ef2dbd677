/* SPDX-License-Identifier: GPL-2.0 */
/* Observes a function of one process, or of all, through uprobes. */
#ifndef XTRACE_UPROBE_H
#define XTRACE_UPROBE_H

#include <linux/fs.h>

#include "probe.h"

/* See enum xtrace_site_attribute. */
struct xt_site {
	u64 offset;
	s32 sp_offset;
	u16 condition;
	u8 code;
	u8 effect;
	u8 base;
	bool is_exit;
};

struct xt_uprobe_spec {
	struct mm_struct *mm; /* must outlive the hooks */
	bool file_wide;	      /* every address space but @mm */
	struct file *file;
	const struct xt_site *sites; /* the entry first */
	unsigned int n_sites;
	bool has_return;
	u8 return_code;
	u64 return_offset;
};

/* Registers nothing yet. */
struct xt_hooks *xt_uprobe_hooks_new(const struct xt_uprobe_spec *spec);

/* Once no hooks are left. */
void xt_uprobes_exit(void);

#endif
