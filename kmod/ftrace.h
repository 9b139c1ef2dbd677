/* SPDX-License-Identifier: GPL-2.0 */
/* Observes kernel functions through ftrace. Under the lock of the loads. */
#ifndef XTRACE_FTRACE_H
#define XTRACE_FTRACE_H

#include <linux/err.h>

#include "probe.h"

/* What the probes of one set share. */
struct xt_ftrace;

struct xt_ftrace_spec {
	unsigned long function;
	u8 code;
	bool has_return;
	u8 return_code;
};

#if defined(CONFIG_DYNAMIC_FTRACE_WITH_ARGS) || defined(CONFIG_DYNAMIC_FTRACE_WITH_REGS)

struct xt_ftrace *xt_ftrace_new(void);

/* Stop all at once. Afterwards no handler uses the probes, which can only be turned off. */
void xt_ftrace_stop(struct xt_ftrace *ftrace);
void xt_ftrace_free(struct xt_ftrace *ftrace);

/* Registers nothing yet. */
struct xt_hooks *xt_ftrace_hooks_new(struct xt_ftrace *ftrace, const struct xt_ftrace_spec *spec);

/* Patch the code for the changes made since the last time. Hooks that fail get a refusal. */
void xt_ftrace_commit(struct xt_ftrace *ftrace);

#else

static inline struct xt_ftrace *xt_ftrace_new(void)
{
	return ERR_PTR(-EOPNOTSUPP);
}

static inline void xt_ftrace_stop(struct xt_ftrace *ftrace)
{
}

static inline void xt_ftrace_free(struct xt_ftrace *ftrace)
{
}

static inline struct xt_hooks *xt_ftrace_hooks_new(struct xt_ftrace *ftrace,
						   const struct xt_ftrace_spec *spec)
{
	return ERR_PTR(-EOPNOTSUPP);
}

static inline void xt_ftrace_commit(struct xt_ftrace *ftrace)
{
}

#endif
#endif
