/* SPDX-License-Identifier: GPL-2.0 */
#pragma once

#define KEPT __attribute__((noipa))

extern volatile int sink;

/* Calls its file's twin() twice. */
void call_other_twin(void);
void original(void);
void feeble(void);
