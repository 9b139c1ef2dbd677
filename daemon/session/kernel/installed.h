/* SPDX-License-Identifier: GPL-2.0 */
/* What depmod's lists for the running kernel say of a module that is not loaded. */
#pragma once

#include "session/results.h"

/* Note that the module @name is awaited, with near names. Fails if it is built into the kernel. */
int installed_explain(const char *name, struct results *results, struct error *error);
