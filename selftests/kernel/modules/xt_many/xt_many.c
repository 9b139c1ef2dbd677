// SPDX-License-Identifier: GPL-2.0
/* The functions many_1000 to many_2999. Writing to the parameter "run" calls many_N N % 7 times. */
#include <linux/module.h>

#define FIRST 1000
#define PERIOD 7

/* clang-format off */
#define TEN(f, n) f(n##0) f(n##1) f(n##2) f(n##3) f(n##4) f(n##5) f(n##6) f(n##7) f(n##8) f(n##9)
#define HUNDRED(f, n) TEN(f, n##0) TEN(f, n##1) TEN(f, n##2) TEN(f, n##3) TEN(f, n##4) \
	TEN(f, n##5) TEN(f, n##6) TEN(f, n##7) TEN(f, n##8) TEN(f, n##9)
#define THOUSAND(f, n) HUNDRED(f, n##0) HUNDRED(f, n##1) HUNDRED(f, n##2) HUNDRED(f, n##3) \
	HUNDRED(f, n##4) HUNDRED(f, n##5) HUNDRED(f, n##6) HUNDRED(f, n##7) HUNDRED(f, n##8) \
	HUNDRED(f, n##9)
#define EACH(f) THOUSAND(f, 1) THOUSAND(f, 2)

#define DEFINE(n) static int many_##n(void) { return n; }
#define LIST(n) many_##n,

EACH(DEFINE)

static int (*const functions[])(void) = { EACH(LIST) };
/* clang-format on */

static int run(const char *value, const struct kernel_param *param)
{
	for (int i = 0; i < ARRAY_SIZE(functions); i++)
		for (int left = (FIRST + i) % PERIOD; left; left--)
			if (functions[i]() != FIRST + i)
				return -EIO;
	return 0;
}

module_param_call(run, run, NULL, NULL, 0200);
MODULE_DESCRIPTION("Thousands of functions, for the tests of xtrace");
MODULE_LICENSE("GPL");
