/* SPDX-License-Identifier: GPL-2.0 */
/* Sections in which a compiler lists the addresses of its hooks. */
#pragma once

#include "arch/hook.h"
#include "object/parser/binary.h"

#define PATCHABLE_RECORDS "__patchable_function_entries"

struct addresses {
	uint64_t *items;
	size_t count;
	size_t capacity;
};

/* Whether a section named @name holds a record. */
bool records_exist(const struct binary *binary, const char *name);

/* Append those that point at code, in no order. Needs the relocations. Returns 0 or -ENOMEM. */
int records_read(const struct binary *binary, const char *name, struct addresses *addresses);

/* At most @size bytes of the code from @address on. */
struct hook_code code_at(const struct binary *binary, uint64_t address, uint64_t size);
