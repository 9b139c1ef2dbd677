// SPDX-License-Identifier: GPL-2.0
#include "object/parser/records.h"

#include <string.h>

static struct bytes records_in(const struct binary *binary, const struct section *section,
			       const char *name)
{
	return binary_contents(binary, strcmp(section->name, name) == 0 ? section : NULL);
}

bool records_exist(const struct binary *binary, const char *name)
{
	for (size_t i = 0; i < binary->sections.count; i++)
		if (records_in(binary, &binary->sections.items[i], name).size >= sizeof(uint64_t))
			return true;
	return false;
}

int records_read(const struct binary *binary, const char *name, struct addresses *addresses)
{
	for (size_t i = 0; i < binary->sections.count; i++) {
		const struct section *section = &binary->sections.items[i];
		const struct bytes records = records_in(binary, section, name);
		uint64_t address;

		for (size_t at = 0; at + sizeof(address) <= records.size; at += sizeof(address)) {
			const struct relocation *relocation =
				binary_relocation(binary, section->header.sh_addr + at);

			/* lld leaves a relocated word zero, and so is that of discarded code. */
			memcpy(&address, records.data + at, sizeof(address));
			if (relocation)
				address = relocation->value;
			if (address && binary_code(binary, address).size &&
			    ARRAY_PUSH(addresses, address) < 0)
				return -ENOMEM;
		}
	}
	return 0;
}

struct hook_code code_at(const struct binary *binary, uint64_t address, uint64_t size)
{
	const struct bytes code = binary_code(binary, address);

	return (struct hook_code){ code.data, MIN(code.size, size), address };
}
