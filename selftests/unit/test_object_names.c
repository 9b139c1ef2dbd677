// SPDX-License-Identifier: GPL-2.0
/* Symbols, patterns, source positions and traits. */
#include <inttypes.h>
#include <limits.h>

#include "object/parser/names.h"
#include "objects.h"

static size_t count_matches(struct object *object, const char *pattern, const char *exclude)
{
	CLEANUP(array_free) struct selection selection = select_functions(object, pattern, exclude);

	return selection.count;
}

static void test_symbols_equal_readelf(UNUSED void **state)
{
	CLEANUP(object_unref) struct object *object = fixture_open("sleds-pie");
	CLEANUP(array_free) struct selection all = select_functions(object, NULL, NULL);
	CLEANUP(free)
	char *listed = command_output(
		"readelf -sW '%s' | awk '$4 == \"FUNC\" && $7 != \"UND\" && $8 !~ /[.]cold/ { print $2, $8 }' | sort -u",
		fixture_path("sleds-pie"));
	size_t unseen = 0;
	char line[1024];

	for (const char *at = listed; *at; at++)
		unseen += *at == '\n';
	assert_true(unseen > 100);
	for (size_t i = 0; i < all.count; i++)
		for (size_t j = 0; j < all.items[i]->n_symbols; j++, unseen--) {
			snprintf(line, sizeof(line), "%016" PRIx64 " %s\n", all.items[i]->address,
				 all.items[i]->symbols[j]);
			assert_contains(listed, line);
		}
	assert_int_equal(unseen, 0);
}

static void test_aliases(UNUSED void **state)
{
	CLEANUP(object_unref) struct object *object = fixture_open("sleds-pie");
	CLEANUP(object_unref) struct object *folded = fixture_open("sleds-lld");

	assert_ptr_equal(select_one(object, "leaf"), select_one(object, "leaf_alias"));
	assert_int_equal(select_one(object, "leaf")->n_symbols, 2);
	assert_int_equal(count_matches(object, "leaf", "leaf_alias"), 0);
	assert_null(select_one(folded, "leaf_again")->untimable);
}

/* nm gives the line of the declaration, and the body opens on the next. */
static void check_position(const struct function *function, const char *fixture)
{
	CLEANUP(free)
	char *listed = command_output("nm -l '%s' | grep ^%016" PRIx64, fixture_path(fixture),
				      function->address);
	char position[PATH_MAX];

	assert_non_null(function->file);
	snprintf(position, sizeof(position), "\t%s:%u\n", function->file, function->line - 1);
	assert_contains(listed, position);
}

static void test_positions(UNUSED void **state)
{
	CLEANUP(object_unref) struct object *object = fixture_open("sleds-pie");
	CLEANUP(object_unref) struct object *dwarf5 = fixture_open("clones");
	CLEANUP(array_free) struct selection twins = select_functions(object, "twin", NULL);

	assert_int_equal(twins.count, 2);
	assert_contains(twins.items[0]->file, "sleds.c");
	assert_contains(twins.items[1]->file, "twin.c");
	check_position(twins.items[0], "sleds-pie");
	check_position(twins.items[1], "sleds-pie");
	check_position(select_one(dwarf5, "_RNv*"), "clones");
}

static void test_cxx(UNUSED void **state)
{
	CLEANUP(object_unref) struct object *object = fixture_open("names-dynamic");
	const struct function *many = select_one(object, "shop::many<*");

	assert_string_equal(select_one(object, "_ZN4shop4Cart3addEi")->name,
			    "shop::Cart::add(int)");
	assert_string_equal(select_one(object, "shop::Cart::operator[]")->symbols[0],
			    "_ZN4shop4CartixEi");
	assert_string_equal(select_one(object, "shop::twice<int>")->name,
			    "int shop::twice<int>(int)");
	/* As a glob it would also match the overload with two stars. */
	assert_string_equal(select_one(object, "shop::Cart::add(char const*)")->symbols[0],
			    "_ZN4shop4Cart3addEPKc");
	assert_int_equal(count_matches(object, "shop::Cart::add(char *)", NULL), 2);
	assert_int_equal(count_matches(object, "shop::Cart::add", NULL), 3);
	assert_int_equal(count_matches(object, "*::[a-b]d?", NULL), 3);
	assert_int_equal(count_matches(object, "shop::Cart::*", "*add"), 1);
	assert_int_equal(count_matches(object, "add", NULL), 0);
	assert_int_equal(strlen(many->name),
			 strlen("int shop::many<>()") + 256 * strlen("1000000, ") - 2);
}

static void test_clones_and_rust(UNUSED void **state)
{
	CLEANUP(object_unref) struct object *object = fixture_open("clones");
	CLEANUP(free) char *symbols = command_output("nm '%s'", fixture_path("clones"));

	assert_contains(symbols, "guarded.cold");
	assert_string_equal(select_one(object, "guarded*")->name, "guarded");
	assert_int_equal(count_matches(object, "guarded.cold", NULL), 0);
	assert_contains(select_one(object, "scale")->name, "scale.constprop.0");
	assert_ptr_equal(select_one(object, "scale"), select_one(object, "scale.constprop.*"));
	assert_string_equal(select_one(object, "*::pad")->name, "core::fmt::Formatter::pad");
	assert_string_equal(select_one(object, "_RNv*")->name, "mycrate::parser::parse");
	assert_string_equal(select_one(object, "<a::cold::B as C>::run")->name,
			    "<a::cold::B as C>::run [clone .llvm.42]");
}

static void test_suffixes(UNUSED void **state)
{
	assert_int_equal(name_stem_length("f.part.0.isra.0"), 1);
	assert_int_equal(name_stem_length("f.17"), 1);
	assert_int_equal(name_stem_length("f@@V_1.0"), 1);
	assert_int_equal(name_stem_length("main.partial"), strlen("main.partial"));
	assert_true(name_is_cold("f.constprop.0.cold"));
	assert_true(name_is_cold("f.cold.1"));
	assert_false(name_is_cold("f.colder"));
}

/* Each parameter holds the one before it twice, which makes gigabytes of text. */
static void test_name_that_explodes(UNUSED void **state)
{
	char symbol[512] = "_Z1f1AIiiE", *end = symbol + strlen(symbol);

	for (const char *digit = "0123456789ABCDEFGHIJKLMNOPQRSTU"; *digit; digit++) {
		CLEANUP(free) char *name = NULL;

		end += sprintf(end, "S_IS%c_S%c_E", *digit, *digit);
		name = name_display(symbol);
		if (*digit == '0')
			assert_string_equal(name, "f(A<int, int>, A<A<int, int>, A<int, int> >)");
		if (!digit[1])
			assert_string_equal(name, symbol);
	}
}

static void test_matched(UNUSED void **state)
{
	CLEANUP(object_unref) struct object *object = fixture_open("sleds-pie");
	char *texts[] = { "tail_*", "absent", "main", "main" }, *unwanted[] = { "main", "tail_i*" };
	const struct strings patterns = { texts, 4, 4 }, excludes = { unwanted, 2, 2 };
	CLEANUP(array_free) struct selection selection = {};
	bool matched[4] = {};
	struct error error;

	assert_int_equal(
		object_select(object,
			      &(struct selector){ .patterns = &patterns, .excludes = &excludes },
			      &selection, matched, &error),
		0);
	assert_memory_equal(matched, ((bool[]){ true, false, true, true }), sizeof(matched));
	assert_int_equal(selection.count, 2);
}

static void test_suggestions(UNUSED void **state)
{
	static const char *const cases[][2] = {
		{ "mian", "main" },
		{ "TAIL_DIRECT", "tail_direct" },
		{ "tial_cond*", "tail_conditional" },
		{ "Cart::ad", "shop::Cart::add" },
		{ "qqqqqqqq", NULL },
	};
	struct object *objects[] = { fixture_open("sleds-pie"), fixture_open("names-dynamic") };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(strings_clear) struct strings names = {};

		assert_int_equal(object_suggest(objects, 2, cases[i][0], &names), 0);
		assert_int_equal(names.count > 0, cases[i][1] != NULL);
		for (size_t j = 0; j < names.count; j++)
			assert_int_equal(strcmp(names.items[j], cases[i][1]) == 0, j == 0);
	}
	object_unref(objects[0]);
	object_unref(objects[1]);
}

static void test_traits(UNUSED void **state)
{
	static const struct {
		const char *name;
		uint32_t traits;
	} cases[] = {
		{ "sleds-pie", OBJECT_INSTRUMENTED }, /* with the XRay runtime, which is C++ */
		{ "stripped", OBJECT_INSTRUMENTED },
		{ "clones", OBJECT_BRINGS_CODE },
		{ "names-dynamic", OBJECT_CXX },
		{ "names-static", OBJECT_CXX | OBJECT_BRINGS_CODE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(object_unref) struct object *object = fixture_open(cases[i].name);
		CLEANUP(free)
		char *notes = command_output("readelf -n '%s'", fixture_path(cases[i].name));

		/* The later traits describe the build, not what the code does. */
		assert_int_equal(object_info(object)->traits & (OBJECT_IS_PROGRAM - 1),
				 cases[i].traits | OBJECT_GLIBC);
		assert_int_equal(strlen(object_info(object)->build_id), 40);
		assert_contains(notes, object_info(object)->build_id);
	}
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_symbols_equal_readelf),
		cmocka_unit_test(test_aliases),
		cmocka_unit_test(test_positions),
		cmocka_unit_test(test_cxx),
		cmocka_unit_test(test_clones_and_rust),
		cmocka_unit_test(test_suffixes),
		cmocka_unit_test(test_name_that_explodes),
		cmocka_unit_test(test_matched),
		cmocka_unit_test(test_suggestions),
		cmocka_unit_test(test_traits),
	};

	object_parser_main(argc, argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
