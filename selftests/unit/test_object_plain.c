// SPDX-License-Identifier: GPL-2.0
/* The plans for the hard shapes of plain code, with and without a symbol table. */
#include "objects.h"
#include "xtrace/a64_condition.h"

#define IF_SIGN 9 /* 1 plus the condition code of x86-64 */

static const struct shape {
	const char *name;
	const char *roles;  /* a letter for each site: entry, return, tail, unknown, loop */
	const char *reason; /* part of why the direct engine cannot time it */
	bool countable;	    /* by the direct engine */
} shapes[] = {
	{ "control", "er", NULL, true },
	{ "tiny", "er", NULL, true },
	{ "cramped", "er", "no room", false },
	{ "marked", "er", NULL, true },
	{ "hopping", "er", NULL, true },
	{ "looping", "elr", NULL, true },
	{ "counting_down", "", "loops back", false },
	{ "near_entered", "er", NULL, true },
	{ "near_jumper", "et", NULL, true },
	{ "far_entered", "er", NULL, true },
	{ "pointed_at", "er", NULL, true },
	{ "address_taken", "er", NULL, true },
	{ "landing", "er", NULL, true },
	{ "switching", "er", NULL, true },
	{ "computing", "eur", "indirect jump", true },
	{ "decoy_target", "er", NULL, true },
	{ "system_call", "er", "no room", false },
	{ "falling", "e", "not its own", true },
	{ "tails", "ettu", NULL, true },
	{ "endless", "e", NULL, true },
	{ "with_data", "er", NULL, true },
	{ "garbage", "", "does not decode", false },
	{ "restorer", "", "signal handlers", false },
	{ "outermost", "", "not entered by a call", false },
	{ "restartable", "", "restartable", false },
	{ "sizeless", "er", NULL, true },
	{ "framed", "err", NULL, true },
	{ "frameless", "err", NULL, true },
};

static const struct shape a64_shapes[] = {
	{ "control", "er", NULL, true },
	{ "marked", "er", NULL, true },
	{ "signing", "er", NULL, true },
	{ "looping", "elr", NULL, true },
	{ "tails", "ettu", NULL, true },
	{ "framed_tail", "et", NULL, true },
	{ "by_link", "er", NULL, true },
	{ "system_call", "er", "cannot be moved", false },
	{ "falling", "e", "not its own", true },
	{ "garbage", "", "does not decode", false },
	{ "restorer", "", "signal handlers", false },
	{ "outermost", "", "not entered by a call", false },
	{ "restartable", "", "restartable", false },
	{ "with_data", "er", NULL, true },
	{ "pool", "e", NULL, true },
	{ "exclusive_entry", "", "exclusive", false },
	{ "exclusive_retry", "", "exclusive", false },
	{ "exclusive_inside", "er", NULL, true },
	{ "exclusive_open", "e", "exclusive", true },
	{ "shared_epilogue", "", "not entered by a call", false },
	{ "sharing", "er", NULL, true },
	{ "calling_epilogue", "et", NULL, true },
	{ "release", "", "not entered by a call", false },
	{ "frameless_call", "e", "without a frame", true },
	{ "switching", "ertr", NULL, true },
	{ "switching_back", "", "loops back", false },
	{ "computing", "et", NULL, true },
	{ "landing", "ert", NULL, true },
	{ "detouring", "er", NULL, true },
	{ "veneered", "et", NULL, true },
	{ "far", "er", NULL, true },
	{ "framed", "err", NULL, true },
};

static void check_shape(const struct function *function, const struct shape *shape)
{
	char roles[8] = "";

	for (size_t i = 0; i < MIN(function->n_sites, sizeof(roles) - 1); i++)
		roles[i] = "ertul"[function->sites[i].role];
	if (strcmp(roles, shape->roles) != 0 || !function->direct_uncountable != shape->countable ||
	    !function->direct_untimable != !shape->reason)
		fail_msg("%s has the sites \"%s\", and the obstacle: %s", shape->name, roles,
			 function->direct_untimable ?: "none");
	if (shape->reason)
		assert_contains(function->direct_untimable, shape->reason);
}

/* Control can arrive just before the return of each, so its exit needs a hop in a donor. */
static const char *const labelled[] = { "near_entered",	 "far_entered", "pointed_at",
					"address_taken", "landing",	"switching" };

static size_t lent_by(const struct function *function)
{
	size_t lent = 0;

	for (size_t i = 0; i < function->n_windows; i++)
		lent += function->windows[i].lent;
	return lent;
}

static void test_shapes(void **state)
{
	CLEANUP(object_unref) struct object *object = fixture_open(*state);
	CLEANUP(array_free) struct selection all = {};

	for (size_t i = 0; i < ARRAY_SIZE(shapes); i++)
		check_shape(select_one(object, shapes[i].name), &shapes[i]);
	for (size_t i = 0; i < ARRAY_SIZE(labelled); i++)
		assert_int_equal(lent_by(select_one(object, labelled[i])), 5);
	assert_int_equal(lent_by(select_one(object, "control")), 0);
	assert_int_equal(lent_by(select_one(object, "decoy_target")), 0);
	/* The decoy is the only other function: neither cold part is one. */
	all = select_functions(object, NULL, NULL);
	assert_int_equal(all.count, ARRAY_SIZE(shapes) + 1);
}

static void test_details(UNUSED void **state)
{
	CLEANUP(object_unref) struct object *object = fixture_open("shapes-named");
	const struct function *function = select_one(object, "tiny");

	assert_int_equal(function->n_windows, 1);
	assert_int_equal(function->windows[0].code_size, 3);
	assert_int_equal(function->windows[0].size, 5);

	function = select_one(object, "marked");
	assert_int_equal(function->windows[0].address, function->address + 4);
	assert_int_equal(function->sites[0].trap_address, function->address + 7);
	assert_int_equal(function->sites[0].trap_sp_offset, 0);

	function = select_one(object, "hopping");
	assert_int_equal(function->windows[0].size, 2);
	assert_int_equal(function->windows[0].hop, function->address + function->size);

	function = select_one(object, "far_entered");
	assert_int_equal(function->windows[0].code_size, 10);
	assert_int_equal(function->windows[1].hop, function->address + 5);

	function = select_one(object, "tails");
	assert_int_equal(function->sites[1].condition, IF_SIGN);
	assert_int_equal(function->tails[function->sites[1].tail].address,
			 select_one(object, "control")->address);

	/* The trap engines need no room. */
	assert_null(select_one(object, "cramped")->untimable);
}

static void test_a64_shapes(void **state)
{
	CLEANUP(object_unref) struct object *object = fixture_open(*state);
	CLEANUP(array_free) struct selection all = select_functions(object, NULL, NULL);
	const struct function *function;

	for (size_t i = 0; i < ARRAY_SIZE(a64_shapes); i++)
		check_shape(select_one(object, a64_shapes[i].name), &a64_shapes[i]);
	assert_int_equal(all.count, ARRAY_SIZE(a64_shapes));

	function = select_one(object, "marked");
	assert_int_equal(function->windows[0].address, function->address + 4);

	/* The kernel refuses a uprobe on retab, so it goes where the frame is still there. */
	function = select_one(object, "signing");
	assert_int_equal(function->sites[0].address, function->address + 4);
	assert_int_equal(function->sites[1].sp_offset, 0);
	assert_int_equal(function->sites[1].trap_address, function->sites[1].address - 4);
	assert_int_equal(function->sites[1].trap_sp_offset, 16);

	assert_int_equal(select_one(object, "sharing")->sites[1].sp_offset, 16);
	assert_int_equal(select_one(object, "tails")->sites[2].condition - 1,
			 A64_TEST_BIT | A64_TEST_NONZERO | 40 << A64_TEST_BIT_SHIFT | 3);
	assert_int_equal(select_one(object, "veneered")->tails[0].address,
			 select_one(object, "far")->address);
	function = select_one(object, "exclusive_inside");
	assert_int_equal(function->sites[0].trap_address, function->address);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_prestate(test_shapes, "shapes-named"),
		cmocka_unit_test_prestate(test_shapes, "shapes-stripped"),
		cmocka_unit_test(test_details),
		cmocka_unit_test_prestate(test_a64_shapes, "shapes64-named"),
		cmocka_unit_test_prestate(test_a64_shapes, "shapes64-stripped"),
	};

	object_parser_main(argc, argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
