// SPDX-License-Identifier: GPL-2.0
#include <linux/anon_inodes.h>
#include <linux/log2.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/sched/task_stack.h>
#include <linux/slab.h>
#include <linux/timekeeping.h>
#include <linux/vmalloc.h>

#include <asm/local64.h>

#include <xtrace/ring.h>

#include "guard.h"
#include "ring.h"

#define CONTEXT_SOFTIRQ 1

/* One CPU's side of its ring. User space can write to @shared, so the truth is kept here. */
struct xt_writer {
	struct xtrace_ring *shared;
	struct xtrace_ring_event *events;
	u64 mask;
	local64_t head; /* with the slots that are still being filled */
	local64_t dropped;
	local64_t stops;
	unsigned int depth; /* of writers that have interrupted one another */
};

struct xt_rings {
	u32 client_id;
	struct xt_writer __percpu *writers;
	void *memory;
	size_t size;
	int quota;
};

/* Client ids are not reused, so a client and its rings can end in either order. */
static struct xt_rings *table[XTRACE_MAX_RING_CLIENTS];
static DEFINE_MUTEX(table_lock); /* for changes */
static atomic_t bytes_used;

/* Under the lock, or with preemption off. */
static __always_inline struct xt_rings *find_rings(u32 client_id)
{
	for (size_t i = 0; i < ARRAY_SIZE(table); i++) {
		struct xt_rings *rings = READ_ONCE(table[i]);

		if (likely(rings && rings->client_id == client_id))
			return rings;
	}
	return NULL;
}

/*
 * An interrupt stays on its CPU, whichever task it hits. The code around one runs on the interrupt
 * stack before the context says so, and must not be taken for a call by the interrupted code.
 */
static __always_inline u64 thread_key(u64 sp, u64 context)
{
	const struct task_struct *task = current;
	const unsigned long stack = (unsigned long)task_stack_page(task);
	const bool own_stack = sp - stack < THREAD_SIZE;
	const bool can_migrate =
		!context || (IS_ENABLED(CONFIG_PREEMPT_RT) && context == CONTEXT_SOFTIRQ);

	if (likely(can_migrate && own_stack && task->pid)) {
		/* An exec hands the leader's thread id to another task. */
		const u64 mark = (stack / THREAD_SIZE) % BIT(XTRACE_THREAD_STACK_BITS);

		return mark << XTRACE_THREAD_STACK_SHIFT |
		       (u64)task->tgid << XTRACE_THREAD_PID_SHIFT | (u32)task->pid;
	}
	if (!context && !own_stack)
		context = CONTEXT_SOFTIRQ;
	return XTRACE_THREAD_CPU | (context << 1 | own_stack) << XTRACE_THREAD_STACK_SHIFT |
	       raw_smp_processor_id();
}

/* The loop mends what this has stored over the newer values of a writer that interrupted it. */
static noinline notrace void drop(struct xt_writer *writer, u64 restarts)
{
	u64 dropped;

	local64_cmpxchg(&writer->stops, restarts, restarts + 1);
	local64_inc(&writer->dropped);
	do {
		dropped = local64_read(&writer->dropped);
		WRITE_ONCE(writer->shared->dropped, dropped);
		WRITE_ONCE(writer->shared->stops, local64_read(&writer->stops));
	} while (dropped != local64_read(&writer->dropped));
}

static __always_inline struct xtrace_ring_event *reserve(struct xt_writer *writer)
{
	u64 head;

	do {
		/* Both pair with the reader's release: it has done with the slots before @tail. */
		const u64 restarts = smp_load_acquire(&writer->shared->restarts);
		const u64 tail = smp_load_acquire(&writer->shared->tail);

		head = local64_read(&writer->head);
		if (unlikely(restarts != local64_read(&writer->stops) ||
			     head - tail > writer->mask)) {
			drop(writer, restarts);
			return NULL;
		}
	} while (unlikely(local64_cmpxchg(&writer->head, head, head + 1) != head));
	return &writer->events[head & writer->mask];
}

/* Only the outermost writer knows that every slot is filled. */
static __always_inline void publish(struct xt_writer *writer, unsigned int outer_depth)
{
	barrier();
	if (unlikely(outer_depth)) {
		WRITE_ONCE(writer->depth, outer_depth);
		return;
	}
	for (;;) {
		const u64 head = local64_read(&writer->head);

		/* Pairs with the reader's acquire. */
		smp_store_release(&writer->shared->head, head);
		WRITE_ONCE(writer->depth, 0);
		if (likely(head == local64_read(&writer->head)))
			return;
		WRITE_ONCE(writer->depth, 1);
	}
}

notrace void xt_ring_emit_data(const struct xt_probe *probe, u64 sp, u64 data, u8 code, u8 flags,
			       u8 context)
{
	const struct xt_rings *rings = find_rings(probe->client_id);
	struct xtrace_ring_event *event;
	struct xt_writer *writer;
	unsigned int depth;
	u64 time_ns;

	if (unlikely(!rings))
		return;
	/* Taken first, so that a dropped event is older than its ring's restart. */
	time_ns = ktime_get_mono_fast_ns();
	writer = raw_cpu_ptr(rings->writers);
	depth = READ_ONCE(writer->depth);
	WRITE_ONCE(writer->depth, depth + 1);
	barrier();
	event = reserve(writer);
	if (likely(event)) {
		event->time_ns = time_ns;
		event->word = data << XTRACE_WORD_SP_SHIFT |
			      probe->number << XTRACE_WORD_NUMBER_SHIFT | code;
		event->thread = thread_key(sp, context);
		event->set = probe->set_id;
		event->flags = flags;
	}
	publish(writer, depth);
}

static void rings_free(struct xt_rings *rings)
{
	vfree(rings->memory);
	free_percpu(rings->writers);
	atomic_sub(rings->quota, &bytes_used);
	kfree(rings);
}

/* Every possible CPU gets a ring, so there is nothing to do when one comes or goes. */
static struct xt_rings *rings_new(const struct xt_rings_shape *shape)
{
	const size_t bytes = (size_t)shape->cpus * shape->slots * sizeof(struct xtrace_ring_event);
	struct xt_rings *rings = kzalloc(sizeof(*rings), GFP_KERNEL_ACCOUNT);
	struct xtrace_ring_event *events;
	struct xtrace_ring *shared;
	int cpu;

	if (!rings)
		return ERR_PTR(-ENOMEM);
	if (!xt_quota_take(&bytes_used, bytes, XTRACE_MAX_MODULE_RING_BYTES)) {
		rings_free(rings);
		return ERR_PTR(-ENOSPC);
	}
	rings->quota = bytes;
	rings->size = PAGE_ALIGN(shape->cpus * sizeof(*shared) + bytes);
	rings->memory = vmalloc_user(rings->size);
	rings->writers = alloc_percpu_gfp(struct xt_writer, GFP_KERNEL_ACCOUNT);
	if (!rings->memory || !rings->writers) {
		rings_free(rings);
		return ERR_PTR(-ENOMEM);
	}
	shared = rings->memory;
	events = (struct xtrace_ring_event *)(shared + shape->cpus);
	for_each_possible_cpu(cpu) {
		struct xt_writer *writer = per_cpu_ptr(rings->writers, cpu);

		writer->shared = shared + cpu;
		writer->events = events + (size_t)cpu * shape->slots;
		writer->mask = shape->slots - 1;
	}
	return rings;
}

static int rings_mmap(struct file *file, struct vm_area_struct *area)
{
	const struct xt_rings *rings = file->private_data;

	if (!(area->vm_flags & VM_SHARED) || area->vm_pgoff ||
	    area->vm_end - area->vm_start != rings->size)
		return -EINVAL;
	return remap_vmalloc_range(area, rings->memory, 0);
}

/* Under the lock. For NULL it finds a free place, if there is one. */
static struct xt_rings **place_of(const struct xt_rings *rings)
{
	for (size_t i = 0; i < ARRAY_SIZE(table); i++) {
		if (table[i] == rings)
			return &table[i];
	}
	return NULL;
}

/* A mapping holds the file, and the file holds the module. */
static int rings_release(struct inode *inode, struct file *file)
{
	struct xt_rings *rings = file->private_data;

	mutex_lock(&table_lock);
	WRITE_ONCE(*place_of(rings), NULL);
	mutex_unlock(&table_lock);
	xt_handlers_sync();
	rings_free(rings);
	return 0;
}

static const struct file_operations rings_operations = {
	.owner = THIS_MODULE,
	.mmap = rings_mmap,
	.release = rings_release,
};

static struct file *open_locked(u32 client_id, const struct xt_rings_shape *shape)
{
	struct xt_rings **place = place_of(NULL);
	struct xt_rings *rings;
	struct file *file;

	if (find_rings(client_id))
		return ERR_PTR(-EBUSY);
	rings = place ? rings_new(shape) : ERR_PTR(-ENOSPC);
	if (IS_ERR(rings))
		return ERR_CAST(rings);
	file = anon_inode_getfile("[xtrace-rings]", &rings_operations, rings, O_RDWR);
	if (IS_ERR(file)) {
		rings_free(rings);
		return file;
	}
	rings->client_id = client_id;
	/* Pairs with the dependent loads in find_rings(). */
	smp_store_release(place, rings);
	return file;
}

struct file *xt_rings_open(u32 client_id, struct xt_rings_shape *shape)
{
	const u32 bytes =
		min_t(u32, XTRACE_MAX_CLIENT_RING_BYTES / nr_cpu_ids, XTRACE_MAX_RING_BYTES);
	struct file *file;

	shape->cpus = nr_cpu_ids;
	shape->slots = rounddown_pow_of_two(bytes / sizeof(struct xtrace_ring_event));
	mutex_lock(&table_lock);
	file = open_locked(client_id, shape);
	mutex_unlock(&table_lock);
	return file;
}
