// SPDX-License-Identifier: GPL-2.0
/* Which instructions of x86-64 can carry a uprobe, by the rules of arch/x86/kernel/uprobes.c. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "arch/isa.h"
#include "base/macro.h"

#define FITS(code) native_isa->trap->fits((const uint8_t *)(code), sizeof(code) - 1)

static void ordinary_code_fits(void **state UNUSED)
{
	assert_true(FITS("\xf3\x0f\x1e\xfa")); /* endbr64 */
	assert_true(FITS("\x41\x57"));	       /* push %r15 */
	assert_true(FITS("\xf3\xc3"));	       /* repz ret */
	assert_true(FITS("\x66\x90"));	       /* xchg %ax,%ax */
	assert_true(FITS("\x66\x0f\xef\xc0")); /* pxor */
	assert_true(FITS("\xc5\xf8\x57\xc0")); /* vxorps */
}

static void what_the_kernel_refuses(void **state UNUSED)
{
	assert_false(FITS("\xcc"));			/* int3 */
	assert_false(FITS("\xf0\xff\x07"));		/* lock incl (%rdi) */
	assert_false(FITS("\x3e\xff\xe0"));		/* notrack jmp *%rax */
	assert_false(FITS("\x66\x66\x48\xe8\0\0\0\0")); /* the padded call of __tls_get_addr */
	assert_false(FITS("\xc5\xf9\xef\xc0"));		/* vpxor, which it takes for out */
	assert_false(FITS("\x48\x8b"));			/* cut short */
}

static void what_the_kernel_takes_for_a_jump(void **state UNUSED)
{
	assert_false(FITS("\xc5\xf8\x77"));		/* vzeroupper */
	assert_false(FITS("\xc5\xfe\x7f\x07"));		/* vmovdqu %ymm0,(%rdi) */
	assert_false(FITS("\x62\xe2\x7d\x28\x7a\xc6")); /* vpbroadcastb %esi,%ymm16 */
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(ordinary_code_fits),
		cmocka_unit_test(what_the_kernel_refuses),
		cmocka_unit_test(what_the_kernel_takes_for_a_jump),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
