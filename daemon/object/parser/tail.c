// SPDX-License-Identifier: GPL-2.0
#include "object/parser/tail.h"

#include <string.h>

/* A far branch may need one veneer to get there, and one for a landing mark. */
#define VENEERS_MAX 4

static bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

int tail_find_thunks(const struct binary *binary, struct extents *thunks)
{
	for (size_t i = 0; i < binary->symbols.count; i++) {
		const struct symbol *symbol = &binary->symbols.items[i];

		if ((symbol->is_veneer || starts_with(symbol->name, "__llvm_retpoline_") ||
		     starts_with(symbol->name, "__x86_indirect_thunk")) &&
		    ARRAY_PUSH(thunks, (struct extent){ symbol->entry.st_value,
							symbol->entry.st_size }) < 0)
			return -ENOMEM;
	}
	SORT(thunks, compare_addresses);
	return 0;
}

static bool is_thunk(const struct extents *thunks, uint64_t address)
{
	const size_t at = FIRST_AT_OR_AFTER(thunks, address);

	return at < thunks->count && thunks->items[at].address == address;
}

uint64_t tail_skip_veneers(const struct binary *binary, const struct extents *thunks,
			   uint64_t target)
{
	const struct sled_ops *ops = binary->isa->sled;

	for (int i = 0; ops->decode_veneer && i < VENEERS_MAX; i++) {
		const struct bytes code = binary_code(binary, target);
		uint64_t next;

		if (!ops->decode_veneer(code.data, code.size, target,
					thunks && is_thunk(thunks, target), &next))
			break;
		target = next;
	}
	return target;
}

void tail_trace(const struct binary *binary, struct extent function, uint64_t address,
		struct jump *jump)
{
	const struct bytes bytes = binary_code(binary, function.address);
	const struct hook_code code = { bytes.data, MIN(bytes.size, function.size),
					function.address };
	const struct sled_ops *ops = binary->isa->sled;

	if (jump->form == JUMP_COMPUTED && ops->trace_tail &&
	    ops->trace_tail(&code, address, &jump->target))
		jump->form = JUMP_SLOT;
}

static bool is_in_plt(const struct binary *binary, uint64_t address)
{
	for (size_t i = 0; i < binary->sections.count; i++) {
		const struct section *section = &binary->sections.items[i];

		if ((section->header.sh_flags & SHF_EXECINSTR) &&
		    address - section->header.sh_addr < section->header.sh_size)
			return starts_with(section->name, ".plt") ||
			       starts_with(section->name, ".iplt");
	}
	return false;
}

static bool find_target(const struct binary *binary, const struct extents *thunks,
			const struct jump *jump, struct tail_target *target)
{
	const struct relocation *relocation;
	uint64_t slot = jump->target;

	if (jump->form == JUMP_COMPUTED)
		return false;
	if (jump->form == JUMP_DIRECT) {
		const uint64_t address = tail_skip_veneers(binary, thunks, jump->target);
		const struct bytes code = binary_code(binary, address);

		if (!code.size || is_thunk(thunks, address))
			return false;
		if (!is_in_plt(binary, address)) {
			*target = (struct tail_target){ .address = address };
			return true;
		}
		if (binary->isa->sled->decode_plt(code.data, code.size, address, &slot) < 0)
			return false;
	}
	/* Any other slot is a variable of the program, or the choice of an IFUNC resolver. */
	relocation = binary_relocation(binary, slot);
	if (!relocation || relocation->kind != RELOCATION_IMPORT || !relocation->symbol)
		return false;
	*target = (struct tail_target){ .import = relocation->symbol };
	return true;
}

int tail_resolve(const struct binary *binary, const struct extents *thunks, const struct jump *jump,
		 struct plan *plan, struct site *site)
{
	struct tail_target target;
	size_t at = 0;

	site->role = SITE_TAIL_UNKNOWN;
	site->condition = jump->condition;
	if (!find_target(binary, thunks, jump, &target))
		return 0;
	while (at < plan->tails.count && (plan->tails.items[at].address != target.address ||
					  plan->tails.items[at].import != target.import))
		at++;
	if (at > UINT16_MAX)
		return 0;
	site->role = SITE_TAIL;
	site->tail = (uint16_t)at;
	return at == plan->tails.count ? ARRAY_PUSH(&plan->tails, target) : 0;
}
