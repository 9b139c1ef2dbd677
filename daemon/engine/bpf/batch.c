// SPDX-License-Identifier: GPL-2.0
#include "engine/bpf/batch.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/uio.h>

#include "base/log.h"
#include "engine/bpf/hook.h"
#include "engine/bpf/tracefs.h"
#include "process/stat.h"

/* The kernel's own code for an instruction that it cannot probe. */
#define ENOTSUPP 524
/* Each failed attempt costs a grace period, so the search for the culprits has an end. */
#define FAILURES_MAX 64

/* A batch as the kernel holds it, in one of two ways. */
struct link {
	uint32_t id;
	int multi;
	bool needs_leader;
	struct tracefs_event *event;
};

struct batch {
	const struct image *image; /* valid only while a hook is needed */
	enum part part;
	struct hooks hooks;
	struct link link;
	LIST_ENTRY(batch) node;
};

/*
 * A link finds the address space through the main thread, which loses it when it exits. That
 * happens before it shows as a zombie, but after it has set TASK_EXITING.
 */
static bool leader_has_exited(const struct process *process)
{
	const struct task_stat stat = task_stat_read_at(process->directory);

	return !stat.state || (stat.flags & TASK_EXITING);
}

static bool process_has_exited(const struct batches *batches)
{
	return batches->process && !process_is_alive(batches->process);
}

static void unlink_batch(const struct program *program, const struct batch *batch,
			 struct link *link)
{
	closep(&link->multi);
	link->needs_leader = false;
	if (link->event)
		tracefs_detach(TAKE_PTR(link->event));
	for (size_t i = 0; program->tracefs && i < batch->hooks.count; i++) {
		const struct trap_place place = { batch->hooks.items[i].ip, link->id };

		bpf_map_delete_elem(program->places, &place);
	}
}

static int link_by_event(const struct batches *batches, const struct batch *batch,
			 const struct uprobes *uprobes, struct link *link)
{
	struct program *program = batches->program;
	const int at_site = batches->process ? program->on_event : program->on_event_anywhere;

	if (uprobes->at_return && !program_knows_layout(program))
		return -ENODATA;
	for (size_t i = 0; i < uprobes->count; i++) {
		const struct hook *hook = &batch->hooks.items[i];
		const struct trap_place place = { hook->ip, link->id };
		const int r = bpf_map_update_elem(program->places, &place, &hook->action, 0);

		if (r < 0)
			return r;
	}
	return tracefs_attach(program->tracefs,
			      uprobes->at_return ? program->on_event_return : at_site, uprobes,
			      link->id, batches->process, &link->event);
}

/* Attach the first @count hooks of @batch. After a failure, @link still needs unlinking. */
static int link_batch(const struct batches *batches, const struct batch *batch, size_t count,
		      struct link *link)
{
	const struct program *program = batches->program;
	CLEANUP(free) uint64_t *offsets = calloc(count, sizeof(*offsets));
	CLEANUP(free) uint64_t *cookies = calloc(count, sizeof(*cookies));
	const struct uprobes uprobes = { batch->image->fd, offsets, (uint32_t)count,
					 batch->part == PART_RETURN };
	const bool has_leader = batches->process && !leader_has_exited(batches->process);

	if (!offsets || !cookies)
		return -ENOMEM;
	if (process_has_exited(batches))
		return -ESRCH;
	for (size_t i = 0; i < count; i++) {
		offsets[i] = batch->hooks.items[i].offset;
		cookies[i] = (uint64_t)link->id << 32 | batch->hooks.items[i].action;
	}
	if (program->on_link < 0 || (batches->process && !has_leader && program->tracefs))
		return link_by_event(batches, batch, &uprobes, link);
	/* Without a filter, return addresses would be swapped in other processes too. */
	if (!has_leader && uprobes.at_return)
		return -ECHILD;
	link->needs_leader = has_leader;
	link->multi = multi_attach(program->on_link, &uprobes, cookies,
				   has_leader ? batches->process->pid : 0);
	return MIN(link->multi, 0);
}

static struct link new_link(struct program *program)
{
	return (struct link){ .id = ++program->last_batch, .multi = -1 };
}

static void drop_hooks(struct program *program, struct batch *batch, size_t kept)
{
	while (batch->hooks.count > kept)
		hook_release(program, &batch->hooks.items[--batch->hooks.count]);
}

static void batch_free(struct program *program, struct batch *batch)
{
	unlink_batch(program, batch, &batch->link);
	drop_hooks(program, batch, 0);
	free(batch->hooks.items);
	free(batch);
}

static int try_batch(struct batches *batches, enum part part, const struct rising *probes,
		     size_t count)
{
	struct batch *batch = calloc(1, sizeof(*batch));
	int r = 0;

	if (!batch)
		return -ENOMEM;
	batch->image = probes[0].probe->image;
	batch->part = part;
	batch->hooks.file_wide = !batches->process;
	batch->link = new_link(batches->program);
	for (size_t i = 0; i < count && r == 0; i++) {
		if (!probes[i].probe->refusal)
			r = hooks_add(batches->program, &batch->hooks, part, &probes[i]);
	}
	if (r == 0 && batch->hooks.count)
		r = link_batch(batches, batch, batch->hooks.count, &batch->link);
	if (r == 0 && batch->hooks.count)
		LIST_INSERT_HEAD(&batches->list, batch, node);
	else
		batch_free(batches->program, batch);
	return r;
}

static int refuse(const struct rising *probes, size_t count, const char *refusal)
{
	for (size_t i = 0; i < count; i++) {
		if (!probes[i].probe->refusal)
			probes[i].probe->refusal = refusal;
	}
	return 0;
}

/* One bad uprobe fails its batch, and the kernel does not say which: so halve the batch. */
static int add_or_halve(struct batches *batches, enum part part, const struct rising *probes,
			size_t count, unsigned int *failures)
{
	const size_t half = count / 2;
	int r = try_batch(batches, part, probes, count);

	switch (-r) {
	case ENODATA:
		return refuse(probes, count, "return probes need BTF, which this kernel lacks");
	case ECHILD:
		return refuse(probes, count,
			      "return probes need tracefs once the main thread has exited");
	case ENOTSUPP:
	case EOPNOTSUPP:
	case ENOEXEC:
	case EILSEQ:
	case EINVAL:
	case EEXIST:
		break;
	default:
		return r;
	}
	if (count == 1)
		return refuse(probes, count, "the kernel cannot put a uprobe on one of its sites");
	if (++*failures > FAILURES_MAX)
		return refuse(probes, count, "the kernel refused too many uprobes near it");
	r = add_or_halve(batches, part, probes, half, failures);
	return r < 0 ? r : add_or_halve(batches, part, probes + half, count - half, failures);
}

int batches_add(struct batches *batches, enum part part, const struct rising *probes, size_t count)
{
	unsigned int failures = 0;

	return count ? add_or_halve(batches, part, probes, count, &failures) : 0;
}

/* Move the needed hooks to the front and return their number. The others fall silent for good. */
static size_t sort_out(struct program *program, struct batch *batch)
{
	static const uint8_t needed_by[PARTS] = {
		[PART_COUNT] = TRAP_COUNTING,
		[PART_TIME] = TRAP_TIMING_SITES | TRAP_TIMING_RETURN,
		[PART_RETURN] = TRAP_TIMING_RETURN,
	};
	struct hook *hooks = batch->hooks.items;
	size_t kept = 0;

	for (size_t i = 0; i < batch->hooks.count; i++) {
		const struct hook hook = hooks[i];
		struct trap_action *action = &program->actions[hook.action];

		if (program->counters[action->counter].mode & needed_by[batch->part]) {
			hooks[i] = hooks[kept];
			hooks[kept++] = hook;
		} else {
			action->counter = 0;
		}
	}
	return kept;
}

static void set_successor(struct program *program, const struct batch *batch, size_t count,
			  uint32_t id)
{
	for (size_t i = 0; i < count; i++)
		__atomic_store_n(&program->actions[batch->hooks.items[i].action].successor, id,
				 __ATOMIC_SEQ_CST);
}

/* A link cannot shrink, so a smaller one takes over. The program keeps the overlap exact. */
static int shrink(struct batches *batches, struct batch *batch, size_t kept)
{
	struct program *program = batches->program;
	struct link link = new_link(program);
	int r = 0;

	set_successor(program, batch, kept, link.id);
	if (!batch->image->gone)
		r = link_batch(batches, batch, kept, &link);
	/* A trap that is under way could miss both links. */
	if (r == 0 && program->on_link >= 0)
		r = multi_wait_for_traps(program->on_link);
	else if (r == 0 && link.event)
		r = tracefs_wait_for_traps(link.event);
	if (r < 0)
		unlink_batch(program, batch, &link);
	if (r == 0 || r == -ESRCH || process_has_exited(batches)) {
		unlink_batch(program, batch, &batch->link);
		batch->link = link;
		drop_hooks(program, batch, kept);
		r = 0;
	}
	set_successor(program, batch, kept, 0);
	return r;
}

int batches_prune(struct batches *batches)
{
	struct batch *next;
	int failure = 0;

	for (struct batch *batch = LIST_FIRST(&batches->list); batch; batch = next) {
		const size_t kept = sort_out(batches->program, batch);

		next = LIST_NEXT(batch, node);
		if (!kept) {
			LIST_REMOVE(batch, node);
			batch_free(batches->program, batch);
		} else if (kept < batch->hooks.count) {
			const int r = shrink(batches, batch, kept);

			failure = failure ? failure : r;
		}
	}
	return failure;
}

static bool needs_leader(const struct batches *batches)
{
	const struct batch *batch;

	LIST_FOREACH(batch, &batches->list, node) {
		if (batch->link.needs_leader)
			return true;
	}
	return false;
}

/* Code that cannot be read is no longer mapped, so it has no calls to miss. */
static bool lacks_breakpoint(pid_t tid, const struct image *image, const struct hook *hook)
{
	uint8_t memory, file;
	const struct iovec here = { &memory, 1 };
	const struct iovec there = { (void *)(uintptr_t)hook->ip, 1 };

	return process_vm_readv(tid, &here, 1, &there, 1, 0) == 1 &&
	       pread(image->fd, &file, 1, (off_t)hook->offset) == 1 && memory == file;
}

void batches_check_breakpoints(struct batches *batches)
{
	const struct batch *batch;
	pid_t tid;

	if (!batches->process || !leader_has_exited(batches->process) ||
	    process_has_exited(batches))
		return;
	tid = process_live_thread(batches->process);
	LIST_FOREACH(batch, &batches->list, node) {
		if (batch->part != PART_COUNT || batch->image->gone)
			continue;
		for (size_t i = 0; i < batch->hooks.count && !batches->lost_breakpoint; i++)
			batches->lost_breakpoint =
				lacks_breakpoint(tid, batch->image, &batch->hooks.items[i]);
	}
}

void batches_outlive_leader(struct batches *batches)
{
	const struct process *process = batches->process;
	struct batch *batch;

	if (!needs_leader(batches) || !leader_has_exited(process) || !process_is_alive(process))
		return;
	/* The new links put back what is missing, and would hide the loss. */
	batches_check_breakpoints(batches);
	LIST_FOREACH(batch, &batches->list, node) {
		const int r =
			batch->link.needs_leader ? shrink(batches, batch, batch->hooks.count) : 0;

		if (r < 0)
			log_warning(
				"process %d may lose uprobes, as its main thread has exited: %s",
				process->pid, strerror(-r));
	}
}
