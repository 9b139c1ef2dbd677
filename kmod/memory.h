/* SPDX-License-Identifier: GPL-2.0 */
/* The descriptor for a held process's memory. Yama's ptrace_scope=3 closes /proc/PID/mem. */
#ifndef XTRACE_MEMORY_H
#define XTRACE_MEMORY_H

#include "hold.h"

/* It keeps a reference to @hold, and takes no write once that is over. */
struct file *xt_memory_open(struct xt_hold *hold);

#endif
