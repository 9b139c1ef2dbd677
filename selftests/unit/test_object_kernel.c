// SPDX-License-Identifier: GPL-2.0
/* The kernel's lists, from fixed text to functions. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include "object/kernel/code.h"

#include <cmocka.h>

#define TEXT UINT64_C(0xffffffff81000000)
#define MODULE_TEXT UINT64_C(0xffffffffc0100000)

static const char kallsyms[] = "0000000000000000 A fixed_percpu_data\n"
			       "ffffffff81000000 T _stext\n"
			       "ffffffff81000000 T startup\n"
			       "ffffffff810000f0 T __pfx_vfs_read\n"
			       "ffffffff81000100 T vfs_read\n"
			       "ffffffff81000200 t __do_sys_getppid\n"
			       "ffffffff81000200 T __ia32_sys_getppid\n"
			       "ffffffff81000200 T __x64_sys_getppid\n"
			       "ffffffff81000300 t show\n"
			       "ffffffff81000400 t show\n"
			       "ffffffff81000500 t lookup.isra.0\n"
			       "ffffffff81000600 t lookup.part.0\n"
			       "ffffffff81000700 T __sched_text_start\n"
			       "ffffffff81000700 T do_exit\n"
			       "ffffffff81000800 W do_int3\n"
			       "ffffffff81000900 t vfs_read.cold\n"
			       "ffffffff81000a00 T _etext\n"
			       "ffffffff82000000 D jiffies\n"
			       "ffffffff83000000 T start_kernel\n"
			       "ffffffffc0100040 t show\t[disk]\n"
			       "ffffffffc0100000 t disk_read\t[disk]\n"
			       "ffffffffc0101000 d disk_table\t[disk]\n"
			       "ffffffffc0104000 t disk_setup\t[disk]\n"
			       "ffffffffc0105010 t init_module\t[disk]\n"
			       "ffffffffc0105010 t disk_init\t[disk]\n"
			       "ffffffffc0200000 t on_call\t[xtrace]\n"
			       "ffffffffc0300000 t freed_init\t[disk]\n";

static const char by_name[] = "vfs_read\n__do_sys_getppid\nshow\ndo_exit\ndo_int3\n"
			      "__ftrace_invalid_address___64\ndisk_read [disk]\non_call [xtrace]\n";

static const char by_address[] = "ffffffff81000040 __ftrace_invalid_address___64\n"
				 "ffffffff81000104 vfs_read\n"
				 "ffffffff81000404 show\n"
				 "ffffffffc0100000 disk_read [disk]\n";

static FILE *open_text(const char *text)
{
	FILE *file = fmemopen((char *)text, strlen(text), "r");

	assert_non_null(file);
	return file;
}

/* @module is NULL for the kernel proper, and @sites if there is no such list. */
static struct object *open_fixture(const char *symbols, const struct loaded_module *module,
				   const char *sites)
{
	CLEANUP(ksym_tables_clear) struct ksym_tables tables = {};
	CLEANUP(fclose) FILE *file = open_text(symbols);
	CLEANUP(fclose) FILE *list = sites ? open_text(sites) : NULL;
	CLEANUP(fclose)
	FILE *blacklist = open_text("0xffffffff81000800-0xffffffff81000900\tdo_int3\n");
	struct ksym_table *table;

	assert_int_equal(ksyms_parse(file, module ? NULL : "", &tables), 0);
	if (list)
		assert_int_equal(ksyms_mark_sites(list, sites == by_address, &tables), 0);
	assert_int_equal(ksyms_mark_blacklist(blacklist, &tables), 0);
	table = ksym_tables_find(&tables, module ? module->name : "");
	assert_non_null(table);
	return object_from_kernel_code(kernel_code_new(table, module, NULL, 0));
}

/* Each function as "name@place", then '!' if it cannot be counted or '?' if not timed. */
static void assert_picks(struct object *object, const char *pattern, const char *exclude,
			 const char *expected)
{
	const struct strings patterns = { .items = (char **)&pattern, .count = 1 };
	const struct strings excludes = { .items = (char **)&exclude, .count = !!exclude };
	const struct selector selector = { .patterns = &patterns, .excludes = &excludes };
	CLEANUP(array_free) struct selection selection = {};
	CLEANUP(strings_clear) struct strings words = {};
	CLEANUP(free) char *text = NULL;
	bool matched = false;
	struct error error;

	assert_int_equal(object_select(object, &selector, &selection, &matched, &error), 0);
	for (size_t i = 0; i < selection.count; i++) {
		const struct function *function = selection.items[i];
		const char *mark = function->untimable ? "?" : "";

		assert_int_equal(function->n_sites, !function->uncountable);
		strings_addf(&words, "%s@%jx%s", function->name,
			     (uintmax_t)object_place(object, function->address),
			     function->uncountable ? "!" : mark);
	}
	text = strings_join(&words, " ");
	assert_string_equal(text, expected);
	assert_int_equal(matched, *expected != '\0');
}

static void only_functions_are_picked(UNUSED void **state)
{
	CLEANUP(object_unref) struct object *kernel = open_fixture(kallsyms, NULL, NULL);
	CLEANUP(strings_clear) struct strings names = {};

	assert_picks(
		kernel, "*", "lookup",
		"startup@0 vfs_read@100 __x64_sys_getppid@200 show@300 show@400 do_exit@700? do_int3@800?");
	assert_picks(kernel, "*vfs_read*", NULL, "vfs_read@100");
	assert_picks(kernel, "lookup", NULL, "lookup.isra.0@500 lookup.part.0@600");
	assert_picks(kernel, "__ia32_sys_getppid", NULL, "__x64_sys_getppid@200");
	assert_picks(kernel, "*text*", NULL, "");
	assert_true(object_info(kernel)->traits & OBJECT_SITES_UNKNOWN);
	assert_int_equal(object_suggest(&kernel, 1, "vfs_raed", &names), 0);
	assert_true(names.count);
	assert_string_equal(names.items[0], "vfs_read");
}

static void ftrace_lists_tell_the_sites(UNUSED void **state)
{
	const struct loaded_module disk = { "disk", MODULE_TEXT, false };
	const struct loaded_module tracer = { "xtrace", MODULE_TEXT + 0x100000, false };
	CLEANUP(object_unref) struct object *named = open_fixture(kallsyms, NULL, by_name);
	CLEANUP(object_unref) struct object *placed = open_fixture(kallsyms, NULL, by_address);
	CLEANUP(object_unref) struct object *module = open_fixture(kallsyms, &disk, by_name);
	CLEANUP(object_unref) struct object *own = open_fixture(kallsyms, &tracer, by_name);

	assert_picks(named, "[s_]*", NULL, "startup@0! __x64_sys_getppid@200 show@300 show@400");
	assert_picks(placed, "[sv]*", NULL, "startup@0! vfs_read@100 show@300! show@400");
	assert_picks(module, "*", "disk_[si]*", "disk_read@0 show@40!");
	assert_picks(own, "*", NULL, "on_call@0!");
}

/* Its init code has two pages, at @init. As on AArch64, a mapping symbol can begin a section. */
static struct object *open_loading(uint64_t base, uint64_t init, unsigned int padding)
{
	const struct loaded_module module = { "disk", base, true };
	const uintmax_t last = init + (uint64_t)getpagesize() + 0x10;
	char text[512];

	snprintf(text, sizeof(text),
		 "%jx t disk_read\t[disk]\n%jx t show\t[disk]\n%jx t %s\t[disk]\n"
		 "%jx t disk_setup\t[disk]\n%jx t disk_init\t[disk]\n%jx t init_module\t[disk]\n",
		 (uintmax_t)base, (uintmax_t)base + 0x40, (uintmax_t)(padding ? init : base),
		 padding ? "$x" : ".Lstart", (uintmax_t)init + padding, last, last);
	return open_fixture(text, &module, NULL);
}

static void places_outlast_a_reload(UNUSED void **state)
{
	const uint64_t apart = 4 * (uint64_t)getpagesize();
	char places[64];

	for (unsigned int padding = 0; padding <= 8; padding += 8) {
		CLEANUP(object_unref)
		struct object *before = open_loading(MODULE_TEXT, MODULE_TEXT + apart, padding);
		CLEANUP(object_unref)
		struct object *after = open_loading(MODULE_TEXT + apart, MODULE_TEXT, padding);

		snprintf(places, sizeof(places), "disk_setup@%x disk_init@%x", 0x80000000 + padding,
			 0x80000010 + (unsigned int)getpagesize());
		assert_picks(before, "*", "disk_[si]*", "disk_read@0 show@40");
		assert_picks(after, "*", "disk_[si]*", "disk_read@0 show@40");
		assert_picks(before, "disk_[si]*", NULL, places);
		assert_picks(after, "disk_[si]*", NULL, places);
	}
}

static void aarch64_lists_more_than_functions(UNUSED void **state)
{
	static const char symbols[] = "ffffc00080000000 T _text\n"
				      "ffffc00080000000 t __pi__text\n"
				      "ffffc00080010000 t __pi__stext\n"
				      "ffffc00080010000 T __arm64_sys_getppid\n"
				      "ffffc00080010100 T __pi_memcpy\n"
				      "ffffc00080010100 W memcpy\n"
				      "ffffc00080010200 t __kvm_nvhe_$x\n"
				      "ffffc00080010200 T __kvm_nvhe_handle_trap\n"
				      "ffffc00080010300 t __kvm_nvhe_.L14472\n"
				      "ffffc00080f60000 D _etext\n"
				      "ffffc00081000000 T start_kernel\n";
	CLEANUP(object_unref) struct object *kernel = open_fixture(symbols, NULL, NULL);

	assert_picks(kernel, "*", NULL,
		     "__arm64_sys_getppid@10000 memcpy@10100 __kvm_nvhe_handle_trap@10200");
	assert_picks(kernel, "*text*", NULL, "");
}

static void reading_stops_early(UNUSED void **state)
{
	CLEANUP(ksym_tables_clear) struct ksym_tables proper = {};
	CLEANUP(ksym_tables_clear) struct ksym_tables disk = {};
	CLEANUP(fclose) FILE *file = open_text(kallsyms);

	assert_int_equal(ksyms_parse(file, "", &proper), 0);
	assert_int_equal(proper.items[0]->symbols.items[0].address, TEXT);
	assert_int_equal(ftell(file), strstr(kallsyms, "ffffffff82000000") - kallsyms);
	rewind(file);
	assert_int_equal(ksyms_parse(file, "disk", &disk), 0);
	assert_int_equal(disk.count, 1);
	assert_int_equal(ftell(file), strstr(kallsyms, "ffffffffc0300000") - kallsyms);
}

static void hidden_addresses_are_refused(UNUSED void **state)
{
	CLEANUP(ksym_tables_clear) struct ksym_tables tables = {};
	CLEANUP(fclose) FILE *file = open_text("0000000000000000 T _stext\n");

	assert_int_equal(ksyms_parse(file, "", &tables), -EACCES);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_functions_are_picked),
		cmocka_unit_test(ftrace_lists_tell_the_sites),
		cmocka_unit_test(places_outlast_a_reload),
		cmocka_unit_test(aarch64_lists_more_than_functions),
		cmocka_unit_test(reading_stops_early),
		cmocka_unit_test(hidden_addresses_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
