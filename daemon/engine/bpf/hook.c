// SPDX-License-Identifier: GPL-2.0
#include "engine/bpf/hook.h"

#include "engine/uprobe.h"
#include "trap_regs.h"

static int8_t site_step(const struct site *site)
{
	if (site->role == SITE_LOOP)
		return -1;
	return site->role == SITE_ENTRY ? 1 : 0;
}

/*
 * Tail sites also serve beside a return probe: without them, the callee's entry would look like
 * the unwinding of its caller.
 */
static uint8_t site_modes(const struct site *site)
{
	return site->role == SITE_EXIT ? TRAP_TIMING_SITES : TRAP_TIMING_SITES | TRAP_TIMING_RETURN;
}

/* What the sites at one address have in common. */
struct spot {
	size_t first, count;
	bool counts;
	uint8_t modes;
};

static struct spot spot_at(const struct function *function, uint64_t address)
{
	struct spot spot = { 0 };

	for (size_t i = function->n_sites; i-- > 0;) {
		const struct site *site = &function->sites[i];

		if (site->trap_address != address)
			continue;
		spot.first = i;
		spot.count++;
		spot.counts |= site_step(site) != 0;
		spot.modes |= site_modes(site);
	}
	return spot;
}

const char *hooks_refusal(const struct attachment *attachment, const struct probe *probe)
{
	const struct function *function = probe->function;

	for (size_t i = 0; i < function->n_sites; i++) {
		if (spot_at(function, function->sites[i].trap_address).count > TRAP_CHAIN_MAX)
			return "too many of its sites share one address";
	}
	return uprobe_refusal(attachment, probe);
}

static int start_hook(struct hooks *hooks, const struct image *image, uint64_t address)
{
	struct hook hook = { .ip = address + image->bias };
	const int r = uprobe_offset(image, address, &hook.offset);

	if (hooks->file_wide)
		hook.ip = hook.offset;
	return r < 0 ? -ENOEXEC : ARRAY_PUSH(hooks, hook);
}

/* Put @action at the head of the chain of the last hook. */
static int prepend_action(struct program *program, struct hooks *hooks, struct trap_action action)
{
	struct hook *hook = &hooks->items[hooks->count - 1];
	const uint32_t index = slots_take(&program->action_slots);

	if (!index)
		return -E2BIG;
	action.ip = (uint32_t)hook->ip;
	action.flags |= hooks->file_wide ? TRAP_ANY_ADDRESS : 0;
	action.next = hook->action;
	program->actions[index] = action;
	hook->action = index;
	return 0;
}

static int add_spot(struct program *program, struct hooks *hooks, const struct rising *rising,
		    uint64_t address)
{
	const struct function *function = rising->probe->function;
	int r = start_hook(hooks, rising->probe->image, address);

	for (size_t i = function->n_sites; r == 0 && i-- > 0;) {
		const struct site *site = &function->sites[i];
		const struct trap_action action = {
			.counter = rising->counter,
			.sp_offset = site->trap_sp_offset,
			.code = (uint8_t)site_event_code(site),
			.condition = site->condition,
			.flags = site_modes(site) | (site->base == SITE_BASE_FP ? TRAP_FROM_FP : 0),
			.step = site_step(site),
		};

		if (site->trap_address == address)
			r = prepend_action(program, hooks, action);
	}
	return r;
}

static int add_return(struct program *program, struct hooks *hooks, const struct rising *rising)
{
	const struct probe *probe = rising->probe;
	const struct trap_action action = {
		.counter = rising->counter,
		.sp_offset = TRAP_RETURN_SP_OFFSET,
		.code = EVENT_EXIT,
		.flags = TRAP_TIMING_RETURN | TRAP_AT_RETURN,
	};
	const int r = start_hook(hooks, probe->image, probe->function->address);

	return r < 0 ? r : prepend_action(program, hooks, action);
}

int hooks_add(struct program *program, struct hooks *hooks, enum part part,
	      const struct rising *rising)
{
	const struct probe *probe = rising->probe;
	const uint8_t mode = probe->exits == EXITS_RETURN ? TRAP_TIMING_RETURN : TRAP_TIMING_SITES;
	int r = 0;

	if (!rising_needs(rising, part))
		return 0;
	if (part == PART_RETURN)
		return probe->exits == EXITS_RETURN ? add_return(program, hooks, rising) : 0;
	for (size_t i = 0; i < probe->function->n_sites && r == 0; i++) {
		const uint64_t address = probe->function->sites[i].trap_address;
		const struct spot spot = spot_at(probe->function, address);

		if (spot.first == i && spot.counts == (part == PART_COUNT) &&
		    (spot.counts || spot.modes & mode))
			r = add_spot(program, hooks, rising, address);
	}
	return r;
}

void hook_release(struct program *program, const struct hook *hook)
{
	for (uint32_t index = hook->action; index; index = program->actions[index].next)
		slots_give(&program->action_slots, index);
}
