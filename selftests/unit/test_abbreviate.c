// SPDX-License-Identifier: GPL-2.0
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "base/abbreviate.h"

static void folds_only_arguments(void **state)
{
	static const struct {
		const char *name;
		size_t width;
		const char *brief, *unscoped;
	} cases[] = {
		{ "a<b<c, d> >::f(int)", 19, "a<b<c, d> >::f(int)", "f(int)" },
		{ "a<b<c, d> >::f(int)", 18, "a<b<~> >::f(int)", "f(int)" },
		{ "char* a<b<c, d> >::f(int)", 0, "char* a<~>::f(~)", "f(~)" },
		{ "a<int>::operator<(a<int>)", 0, "a<~>::operator<(~)", "operator<(~)" },
		{ "a<int>::operator->()", 0, "a<~>::operator->()", "operator->()" },
		{ "(anonymous namespace)::f(int)", 0, "(anonymous namespace)::f(~)", "f(~)" },
		{ "unpaired<(text", 0, "unpaired<(text", "unpaired<(text" },
		{ "", 0, "", "" },
	};

	(void)state;
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		char name[64];

		snprintf(name, sizeof(name), "%s", cases[i].name);
		abbreviate(name, cases[i].width);
		assert_string_equal(name, cases[i].brief);
		assert_string_equal(abbreviate_unscoped(name), cases[i].unscoped);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(folds_only_arguments) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
