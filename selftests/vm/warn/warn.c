// SPDX-License-Identifier: GPL-2.0
#include <linux/module.h>

static int __init warn_init(void)
{
	WARN(1, "a deliberate warning");
	return 0;
}
module_init(warn_init);

MODULE_DESCRIPTION("Warns as it loads, to show that the guest harness notices");
MODULE_LICENSE("GPL");
