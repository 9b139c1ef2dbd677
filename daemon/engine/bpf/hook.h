/* SPDX-License-Identifier: GPL-2.0 */
/* Turns a function's sites into uprobes, and into what the program does at each. */
#pragma once

#include "engine/bpf/batch.h"

/* One uprobe. */
struct hook {
	uint64_t offset; /* in the file */
	uint64_t ip;	 /* the offset again, if it is file-wide */
	uint32_t action; /* the first of its chain */
};

struct hooks {
	struct hook *items;
	size_t count;
	size_t capacity;
	bool file_wide;
};

/* Why @probe cannot reach its wanted level, or NULL. */
const char *hooks_refusal(const struct attachment *attachment, const struct probe *probe);

/* Append the hooks of one @part of a probe that has no such refusal. -E2BIG: the table is full. */
int hooks_add(struct program *program, struct hooks *hooks, enum part part,
	      const struct rising *rising);

/* Free the actions of a hook that is no longer attached. */
void hook_release(struct program *program, const struct hook *hook);
