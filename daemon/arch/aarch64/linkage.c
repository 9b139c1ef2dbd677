// SPDX-License-Identifier: GPL-2.0
#include <elf.h>
#include <string.h>

#include "arch/aarch64/encoding.h"
#include "arch/aarch64/ops.h"
#include "base/macro.h"

#define REGISTERS 32

static enum relocation_kind relocation_kind(uint32_t type)
{
	switch (type) {
	case R_AARCH64_RELATIVE:
		return RELOCATION_RELATIVE;
	case R_AARCH64_IRELATIVE:
		return RELOCATION_IFUNC;
	case R_AARCH64_ABS64:
		return RELOCATION_ABSOLUTE;
	case R_AARCH64_GLOB_DAT:
	case R_AARCH64_JUMP_SLOT:
		return RELOCATION_IMPORT;
	default:
		return RELOCATION_OTHER;
	}
}

/*
 * An address is made in two steps, which a compiler may put far apart. A register is taken to hold
 * the page that it was last given; the caller drops what is no function.
 */
static size_t references(const uint8_t *code, size_t size, uint64_t address, uint64_t *found,
			 size_t most)
{
	uint64_t pages[REGISTERS] = {};
	uint32_t known = 0;
	size_t count = 0;

	for (size_t at = 0; at + A64_SIZE <= size && count < most; at += A64_SIZE) {
		const uint32_t word = a64_read(code + at);
		const bool from_page = known >> a64_rn(word) & 1;

		if (a64_is_adrp(word)) {
			pages[a64_rd(word)] = a64_target(word, address + at);
			known |= 1U << a64_rd(word);
		} else if (a64_is_adr(word) || a64_is_literal(word)) {
			found[count++] = a64_target(word, address + at);
		} else if (from_page && a64_is_add_immediate(word)) {
			found[count++] = pages[a64_rn(word)] + a64_immediate(word);
		} else if (from_page && a64_is_ldr_unsigned(word)) {
			found[count++] = pages[a64_rn(word)] + a64_imm12(word) * sizeof(uint64_t);
		}
	}
	return count;
}

/* GNU ld names them __NAME_veneer, and lld __AArch64KINDThunk_NAME. Stubs for errata count. */
static bool names_veneer(const char *symbol)
{
	const char *const suffix = strrchr(symbol, '_');
	static const char *const errata[] = { "e843419@", "__erratum_835769_veneer_",
					      "__CortexA53843419_" };

	for (size_t i = 0; i < sizeof(errata) / sizeof(*errata); i++)
		if (strncmp(symbol, errata[i], strlen(errata[i])) == 0)
			return true;
	if (strncmp(symbol, "__AArch64", strlen("__AArch64")) == 0)
		return strstr(symbol, "Thunk_") != NULL;
	return strncmp(symbol, "__", strlen("__")) == 0 && strcmp(suffix, "_veneer") == 0;
}

const struct linkage_ops aarch64_linkage_ops = {
	.relocation_kind = relocation_kind,
	.references = references,
	.names_veneer = names_veneer,
};
