// SPDX-License-Identifier: GPL-2.0
/* Sites from real compilers and linkers, held against llvm-xray and objdump. */
#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>

#include "objects.h"

/* 1 plus the condition codes of x86-64. */
#define IF_NOT_EQUAL 6
#define IF_NOT_LESS 14

static const struct processor {
	uint16_t machine;
	uint8_t sled_size, skip_size, return_size;
	uint8_t event_size;			/* of the sled for a custom event in map-*.S */
	uint8_t odd_return_size, odd_condition; /* of its mislabelled sleds */
	const char *jump;
	bool tails_listed_as_exits;
} processors[] = {
	{ EM_X86_64, 11, 2, 1, 17, 2, IF_NOT_EQUAL, "\tjmp", false },
	{ EM_AARCH64, 32, 4, 4, 24, 4, SITE_ALWAYS, "\tb\t", true },
};

static const struct processor *processor_of(const struct object *object)
{
	return &processors[object_info(object)->isa->machine != processors[0].machine];
}

static const struct site *find_site(const struct function *function, enum site_role role)
{
	for (size_t i = 0; i < function->n_sites; i++)
		if (function->sites[i].role == role)
			return &function->sites[i];
	fail_msg("%s has no site of role %d", function->name, role);
	return NULL;
}

static const struct tail_target *find_tail(const struct function *function)
{
	return &function->tails[find_site(function, SITE_TAIL)->tail];
}

static void check_window_bytes(struct object *object, const char *name, const struct window *window,
			       enum site_role role)
{
	const struct processor *processor = processor_of(object);
	CLEANUP(close) int fd = open(fixture_path(name), O_RDONLY | O_CLOEXEC);
	uint8_t bytes[WINDOW_MAX];
	uint64_t offset;

	assert_int_equal(window->kind, WINDOW_SLED);
	assert_int_equal(window->size, processor->sled_size);
	assert_int_equal(window->code_size,
			 role == SITE_EXIT ? processor->return_size : processor->skip_size);
	assert_int_equal(object_file_offset(object, window->address, &offset), 0);
	assert_int_equal(pread(fd, bytes, window->size, (off_t)offset), window->size);
	assert_memory_equal(bytes, window->bytes, window->size);
}

static void check_way_out(const char *name, const struct site *site)
{
	CLEANUP(free) char *code = fixture_instruction(name, site->address + 32);

	/* This disassembler does not know retaa. */
	assert_int_equal(site->role == SITE_EXIT,
			 strstr(code, "\tret") || strstr(code, "<unknown>"));
}

static void check_against_llvm_xray(struct object *object, const char *name)
{
	static const char *const kinds[] = { [SITE_ENTRY] = "function-enter",
					     [SITE_EXIT] = "function-exit",
					     [SITE_TAIL] = "tail-exit",
					     [SITE_TAIL_UNKNOWN] = "tail-exit" };
	CLEANUP(free)
	char *listed = command_output("cat '%s.xray'", fixture_path(name));
	CLEANUP(array_free) struct selection all = select_functions(object, NULL, NULL);
	size_t unseen = 0;
	char line[128];

	for (const char *at = listed; *at; at++)
		unseen += *at == '\n';
	assert_true(unseen > 20);
	for (size_t i = 0; i < all.count; i++) {
		const struct function *function = all.items[i];

		if (function->origin != ORIGIN_XRAY)
			continue;
		assert_int_equal(function->n_windows, function->n_sites);
		for (size_t j = 0; j < function->n_sites; j++, unseen--) {
			enum site_role role = function->sites[j].role;

			if (role != SITE_ENTRY && processor_of(object)->tails_listed_as_exits) {
				check_way_out(name, &function->sites[j]);
				role = SITE_EXIT;
			}
			snprintf(line, sizeof(line), "0x%" PRIX64 " 0x%" PRIX64 " %s\n",
				 function->sites[j].address, function->address, kinds[role]);
			assert_contains(listed, line);
			assert_int_equal(function->windows[j].address, function->sites[j].address);
			check_window_bytes(object, name, &function->windows[j],
					   function->sites[j].role);
		}
	}
	assert_int_equal(unseen, 0);
}

/* Some compilers put the sled before the conditional jump, and some branch around both. */
static void check_condition(const struct processor *processor, const struct function *function,
			    const char *name)
{
	const struct site *site = find_site(function, SITE_TAIL);
	CLEANUP(free) char *code = fixture_instruction(name, site->address + processor->sled_size);

	assert_contains(code, site->condition == SITE_ALWAYS ? processor->jump : "\tjge");
	assert_true(site->condition == SITE_ALWAYS || site->condition == IF_NOT_LESS);
}

static void test_build(void **state)
{
	const char *name = *state;
	CLEANUP(object_unref) struct object *object = NULL;
	const struct function *leaf, *stuck;

	if (strstr(name, "clang-") && access(fixture_path(name), R_OK) < 0) {
		print_message("%s: that compiler is not installed\n", name);
		skip();
	}
	object = fixture_open(name);
	check_against_llvm_xray(object, name);
	leaf = select_one(object, "leaf");
	assert_int_equal(leaf->origin, ORIGIN_XRAY);
	assert_null(leaf->untimable);
	assert_int_equal(find_tail(select_one(object, "tail_direct"))->address, leaf->address);
	assert_null(find_tail(select_one(object, "tail_direct"))->import);
	assert_int_equal(find_tail(select_one(object, "tail_conditional"))->address, leaf->address);
	check_condition(processor_of(object), select_one(object, "tail_conditional"), name);
	assert_string_equal(find_tail(select_one(object, "tail_import"))->import, "puts");
	find_site(select_one(object, "tail_indirect"), SITE_TAIL_UNKNOWN);

	stuck = select_one(object, "never_returns");
	assert_null(stuck->uncountable);
	assert_null(stuck->untimable);
	assert_int_equal(stuck->n_sites, 1);
	assert_int_equal(select_one(object, "never")->origin, ORIGIN_PLAIN);
}

/* The callee is out of a branch's reach. test_build() sees that the veneer is passed. */
static void test_veneers(void **state)
{
	CLEANUP(object_unref) struct object *object = fixture_open(*state);
	CLEANUP(array_free) struct selection named = select_functions(object, "__*", NULL);
	const struct site *tail = find_site(select_one(object, "tail_direct"), SITE_TAIL);
	CLEANUP(free) char *code = fixture_instruction(*state, tail->address + 32);

	assert_contains(code, "<__");
	assert_int_equal(named.count, 0);
	test_build(state);
}

/* One of its two sites may have a sled, and decoding finds the rest. */
static void check_leaf(struct object *object, enum function_origin origin, int site_with_sled)
{
	const struct function *leaf = select_one(object, "leaf");

	assert_int_equal(leaf->origin, origin);
	assert_null(leaf->untimable);
	assert_int_equal(leaf->n_sites, 2);
	assert_int_equal(leaf->sites[1].role, SITE_EXIT);
	if (site_with_sled < 0)
		return;
	assert_int_equal(leaf->windows[0].kind, WINDOW_SLED);
	assert_int_equal(leaf->windows[0].address, leaf->sites[site_with_sled].address);
}

static void test_missing_sleds(UNUSED void **state)
{
	CLEANUP(object_unref) struct object *threshold = fixture_open("sleds-threshold");
	CLEANUP(object_unref) struct object *entries = fixture_open("sleds-entry");
	CLEANUP(object_unref) struct object *exits = fixture_open("sleds-exit");

	check_leaf(threshold, ORIGIN_PLAIN, -1);
	assert_int_equal(select_one(threshold, "always")->origin, ORIGIN_XRAY);
	check_leaf(entries, ORIGIN_XRAY, 0);
	check_leaf(exits, ORIGIN_PLAIN, 1);
}

static void test_map(void **state)
{
	CLEANUP(object_unref) struct object *object = fixture_open(*state);
	const struct function *first = select_one(object, "main");
	const struct function *mislabelled = select_one(object, "mislabelled");
	const struct processor *processor = processor_of(object);

	assert_int_equal(first->n_sites, 2);
	assert_int_equal(first->sites[0].address, first->address);
	assert_int_equal(first->sites[1].address,
			 first->address + processor->sled_size + processor->event_size);

	assert_int_equal(mislabelled->n_sites, 3);
	assert_int_equal(mislabelled->sites[1].role, SITE_TAIL);
	assert_int_equal(mislabelled->sites[1].condition, processor->odd_condition);
	assert_int_equal(find_tail(mislabelled)->address, first->address);
	assert_int_equal(mislabelled->sites[2].role, SITE_EXIT);
	assert_int_equal(mislabelled->windows[2].code_size, processor->odd_return_size);

	assert_contains(select_one(object, "bad_exit")->untimable, "not an intact");
	assert_int_equal(select_one(object, "bad_exit")->n_windows, 1);
	assert_contains(select_one(object, "overlapping")->untimable, "not an intact");
	assert_contains(select_one(object, "two_entries")->uncountable, "one intact entry");
}

static void test_stripped(UNUSED void **state)
{
	CLEANUP(object_unref) struct object *named = fixture_open("sleds-fixed");
	CLEANUP(object_unref) struct object *stripped = fixture_open("stripped");
	const struct function *leaf = select_one(named, "leaf"), *unnamed;
	char name[64];

	assert_string_equal(object_info(named)->build_id, object_info(stripped)->build_id);
	check_against_llvm_xray(stripped, "stripped");
	snprintf(name, sizeof(name), "stripped+0x%" PRIx64, leaf->address - 0x400000);
	unnamed = select_one(stripped, name);
	assert_string_equal(unnamed->name, name);
	assert_int_equal(unnamed->address, leaf->address);
	assert_int_equal(unnamed->size, leaf->size);
	assert_int_equal(unnamed->n_symbols, 0);
	assert_null(unnamed->file);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		ON_FILE(test_build, "sleds-pie"),
		ON_FILE(test_build, "sleds-fixed"),
		ON_FILE(test_build, "sleds-lld"),
		ON_FILE(test_build, "sleds-shared"),
		ON_FILE(test_build, "sleds-noplt"),
		ON_FILE(test_build, "sleds-ibt"),
		ON_FILE(test_build, "sleds-retpoline"),
		ON_FILE(test_build, "sleds-clang-13"),
		ON_FILE(test_build, "sleds-clang-19"),
		ON_FILE(test_build, "x86-clang"),
		ON_FILE(test_build, "a64-clang"),
		ON_FILE(test_build, "a64-clang-13"),
		ON_FILE(test_build, "a64-clang-19"),
		ON_FILE(test_build, "a64-noplt"),
		ON_FILE(test_build, "a64-guarded"),
		ON_FILE(test_veneers, "a64-far-lld"),
		ON_FILE(test_veneers, "a64-far-bfd"),
		ON_FILE(test_map, "map-0"),
		ON_FILE(test_map, "map-1"),
		ON_FILE(test_map, "map-2"),
		cmocka_unit_test(test_missing_sleds),
		cmocka_unit_test(test_stripped),
	};

	object_parser_main(argc, argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
