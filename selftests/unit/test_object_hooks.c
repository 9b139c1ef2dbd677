// SPDX-License-Identifier: GPL-2.0
/* AArch64's hooks, read on any host, and held against objdump and the compilers' unwind tables. */
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <inttypes.h>

#include "objects.h"

#define HOOKED_FUNCTIONS 8
#define DWARF_FP 29
#define DWARF_SP 31

/* The canonical frame address is the entry's stack pointer. */
static void check_frame(Dwarf_CFI *tables, const struct site *site, uint64_t address,
			int32_t offset, size_t *compared)
{
	Dwarf_Frame *frame;
	Dwarf_Op *rule;
	size_t count;

	assert_int_equal(dwarf_cfi_addrframe(tables, address, &frame), 0);
	assert_int_equal(dwarf_frame_cfa(frame, &rule, &count), 0);
	assert_int_equal(rule->atom, DW_OP_bregx);
	if (rule->number == (site->base == SITE_BASE_SP ? DWARF_SP : DWARF_FP)) {
		assert_int_equal(offset, rule->number2);
		++*compared;
	}
	free(frame);
}

static void check_hooks(const char *name, enum function_origin origin, const char *instruction)
{
	CLEANUP(object_unref) struct object *object = fixture_open(name);
	CLEANUP(array_free) struct selection all = select_functions(object, "hooked_*", NULL);
	CLEANUP(close) int fd = open(fixture_path(name), O_RDONLY | O_CLOEXEC);
	Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	Dwarf_CFI *tables = dwarf_getcfi_elf(elf);
	size_t at_sites = 0, at_traps = 0;

	assert_string_equal(object_info(object)->isa->name, "AArch64");
	assert_int_equal(object_info(object)->origins, ORIGIN_BIT(origin));
	assert_int_equal(all.count, HOOKED_FUNCTIONS);
	for (size_t i = 0; i < all.count; i++) {
		const struct function *function = all.items[i];
		const struct site *entry = &function->sites[0];
		CLEANUP(free) char *code = NULL;

		assert_int_equal(function->origin, origin);
		assert_null(function->untimable);
		assert_int_equal(function->windows[0].address, entry->address);
		assert_true(function->isa->suits_running_code(&function->windows[0]));
		code = fixture_instruction(name, entry->address);
		assert_contains(code, instruction);
		if (origin == ORIGIN_PATCHABLE) {
			/* After bti c. gcc's unwind entries begin later still. */
			assert_int_equal(entry->address, function->address + 4);
			assert_int_equal(entry->sp_offset | entry->trap_sp_offset | entry->base, 0);
			continue;
		}
		check_frame(tables, entry, entry->address, entry->sp_offset, &at_sites);
		check_frame(tables, entry, entry->trap_address, entry->trap_sp_offset, &at_traps);
	}
	if (origin == ORIGIN_MCOUNT) {
		/* Only gcc goes on describing a frame by sp once it has a frame pointer. */
		assert_true(at_sites >= (strstr(name, "gcc") ? HOOKED_FUNCTIONS - 1 : 1));
		assert_int_equal(at_traps, HOOKED_FUNCTIONS);
	}
	dwarf_cfi_end(tables);
	elf_end(elf);
}

static void test_mcount(void **state)
{
	check_hooks(*state, ORIGIN_MCOUNT, "_mcount");
}

static void test_patchable(void **state)
{
	check_hooks(*state, ORIGIN_PATCHABLE, "nop");
}

/* No compiler at hand calls _mcount through the global offset table. */
static void test_call_through_slot(UNUSED void **state)
{
	/* adrp x8, 0x11000; mov x19, x0; ldr x8, [x8, 24]; blr x8; mov x8, x1; blr x8 */
	static const uint32_t words[] = { 0x90000088, 0xaa0003f3, 0xf9400d08,
					  0xd63f0100, 0xaa0103e8, 0xd63f0100 };
	const struct hook_code code = { (const uint8_t *)words, sizeof(words), 0x1000 };
	const struct hook_ops *ops = isa_for_machine(EM_AARCH64)->hook;
	struct hook_call call;
	size_t offset = 0;

	assert_true(ops->next_call(&code, &offset, &call));
	assert_true(call.through_slot);
	assert_int_equal(call.address, 0x100c);
	assert_int_equal(call.target, 0x11018);
	assert_false(ops->next_call(&code, &offset, &call));
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		ON_FILE(test_mcount, "hooks-gcc"),
		ON_FILE(test_mcount, "hooks-gcc-probes"),
		ON_FILE(test_mcount, "hooks-gcc-far"),
		ON_FILE(test_mcount, "hooks-clang"),
		ON_FILE(test_patchable, "hooks-gcc-nops"),
		ON_FILE(test_patchable, "hooks-clang-nops"),
		cmocka_unit_test(test_call_through_slot),
	};

	object_parser_main(argc, argv);
	elf_version(EV_CURRENT);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
