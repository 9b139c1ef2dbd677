/* SPDX-License-Identifier: GPL-2.0 */
/* Reading a process's mapped files through the module, where /proc/PID/mem is closed. */
#pragma once

#include "process/process.h"

/* Set process->peek if that is needed and to be had. No hold on the process stays. */
void kmod_peek_if_closed(struct process *process);
