/* SPDX-License-Identifier: GPL-2.0 */
/* What /proc, /sys and tracefs tell of the running kernel. For the control thread. */
#pragma once

#include "base/error.h"
#include "object/kernel/symbols.h"
#include "object/protocol.h"

struct loaded_module {
	char name[MODULE_NAME_SIZE]; /* as the kernel spells it */
	uint64_t base;		     /* of its code */
	bool loading;
};

/* -ENOENT if the module is not loaded. */
int sources_find_module(const char *name, struct loaded_module *module, struct error *error);

/* A new reference to the symbols of @module, or of the kernel proper for NULL. */
int sources_get_symbols(const struct loaded_module *module, struct ksym_table **table,
			struct error *error);

/* Leaves @text alone if there is none to read: a module shows its own only just before its init. */
void sources_read_build_id(const struct loaded_module *module, char text[2 * BUILD_ID_MAX + 1]);
