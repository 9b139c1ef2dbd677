// SPDX-License-Identifier: GPL-2.0
#include <linux/module.h>
#include <linux/mutex.h>
#include <linux/slab.h>

#define BLOCK_SIZE_BYTES 96
/* A stale copy of one pointer, on some stack, hides that block from kmemleak. */
#define LEAKED_BLOCKS 32

static char *fault = "warning";
module_param(fault, charp, 0);
MODULE_PARM_DESC(fault, "warning, freed, locks or leak");

static DEFINE_MUTEX(first);
static DEFINE_MUTEX(second);
static char *block;

static void lock_both(struct mutex *outer, struct mutex *inner)
{
	mutex_lock(outer);
	mutex_lock(inner);
	mutex_unlock(inner);
	mutex_unlock(outer);
}

static int __init warn_init(void)
{
	if (!strcmp(fault, "freed")) {
		WRITE_ONCE(block, kzalloc(BLOCK_SIZE_BYTES, GFP_KERNEL | __GFP_NOFAIL));
		kfree(block);
		pr_info("read %d\n", *READ_ONCE(block));
	} else if (!strcmp(fault, "locks")) {
		lock_both(&first, &second);
		lock_both(&second, &first);
	} else if (!strcmp(fault, "leak")) {
		for (int i = 0; i < LEAKED_BLOCKS; i++)
			WRITE_ONCE(block, kzalloc(BLOCK_SIZE_BYTES, GFP_KERNEL));
	} else {
		WARN(1, "a deliberate warning");
	}
	return 0;
}
module_init(warn_init);

MODULE_DESCRIPTION("Commits a fault as it loads, to show that the guest harness notices");
MODULE_LICENSE("GPL");
