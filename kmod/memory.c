// SPDX-License-Identifier: GPL-2.0
#include <linux/anon_inodes.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "hold.h"
#include "memory.h"
#include "rewrite.h"

static bool is_toggle(struct mm_struct *mm, unsigned long address, const u8 *bytes, size_t size)
{
	struct xt_ledger *ledger = size == 1 ? xt_mm_ledger(mm) : NULL;
	const bool toggles = xt_rewrite_may_toggle(mm, ledger, address, bytes[0]);

	xt_ledger_put(ledger);
	return toggles;
}

/* How many of the @size bytes at @address, all in one page, are open to the daemon. */
static size_t allowed(const struct xt_space *space, unsigned long address, size_t size, bool write)
{
	struct vm_area_struct *vma = vma_lookup(space->mm, address);

	if (xt_region_is(vma, XTRACE_REGION_ANCHOR) || xt_region_is(vma, XTRACE_REGION_ARENA) ||
	    xt_region_is(vma, XTRACE_REGION_ISLAND))
		return size;
	if (write || !vma)
		return 0;
	return xt_vma_is_private_file(vma) ? size :
					     min(size, xt_space_thread_block(space, address));
}

static ssize_t access_page(const struct xt_space *space, unsigned long address, void *bounce,
			   size_t size, bool write)
{
	int err = xt_mm_enter(space->mm, false);

	if (err)
		return err == -ESRCH ? 0 : err;
	size = allowed(space, address, size, write) ?:
		       write && is_toggle(space->mm, address, bounce, size);
	if (!size)
		err = -EIO;
	else if (write)
		err = xt_mm_write(space->mm, address, bounce, size);
	else
		err = xt_mm_read(space->mm, address, bounce, size);
	xt_mm_leave(space->mm, false);
	if (err)
		return err == -EFAULT ? -EIO : err;
	return size;
}

/* The daemon's buffer may fault, so it is never touched under the process's lock. */
static ssize_t transfer(struct file *file, char __user *buffer, size_t size, loff_t *position,
			bool write)
{
	void *bounce = kmalloc(PAGE_SIZE, GFP_KERNEL);
	ssize_t part = 0;
	size_t done = 0;

	if (!bounce)
		return -ENOMEM;
	while (done < size) {
		part = min_t(size_t, size - done, PAGE_SIZE - offset_in_page(*position));
		if (write && copy_from_user(bounce, buffer + done, part))
			part = -EFAULT;
		else
			part = access_page(file->private_data, *position, bounce, part, write);
		if (part > 0 && !write && copy_to_user(buffer + done, bounce, part))
			part = -EFAULT;
		if (part <= 0)
			break;
		done += part;
		*position += part;
		cond_resched();
	}
	kfree(bounce);
	return done ?: part;
}

static ssize_t memory_read(struct file *file, char __user *to, size_t size, loff_t *position)
{
	return transfer(file, to, size, position, false);
}

static ssize_t memory_write(struct file *file, const char __user *from, size_t size,
			    loff_t *position)
{
	return transfer(file, (char __user *)from, size, position, true);
}

static int memory_release(struct inode *inode, struct file *file)
{
	xt_space_clear(file->private_data);
	kfree(file->private_data);
	return 0;
}

static const struct file_operations memory_operations = {
	.owner = THIS_MODULE,
	.read = memory_read,
	.write = memory_write,
	.release = memory_release,
};

struct file *xt_memory_open(const struct xt_space *space)
{
	struct xt_space *copy = kmalloc(sizeof(*copy), GFP_KERNEL_ACCOUNT);
	struct file *file;

	if (!copy)
		return ERR_PTR(-ENOMEM);
	file = anon_inode_getfile("[xtrace-memory]", &memory_operations, copy, O_RDWR);
	if (IS_ERR(file)) {
		kfree(copy);
		return file;
	}
	xt_space_copy(copy, space);
	file->f_mode |= FMODE_PREAD | FMODE_PWRITE;
	return file;
}
