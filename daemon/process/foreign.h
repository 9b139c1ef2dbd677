/* SPDX-License-Identifier: GPL-2.0 */
/* Processes whose program is not for this processor, or not for its 64-bit mode. */
#pragma once

#include "process/process.h"

/* -ENOEXEC, naming the processor, if the kernel runs such a program in @process. */
int foreign_check(const struct process *process, struct error *error);

/* The same if @process is QEMU, at the path @program, running one. The emulator can be traced. */
int foreign_check_emulated(const struct process *process, const char *program, struct error *error);
