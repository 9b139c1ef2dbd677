// SPDX-License-Identifier: GPL-2.0
#include "engine/kmod/encode.h"

/* The type of an array's items means nothing. */
#define ITEM 1

_Static_assert(EVENT_NUMBERS - 1 == XTRACE_MAX_NUMBER, "events and the module share numbers");

static bool is_at_call(const struct site *entry)
{
	return entry->base == SITE_BASE_SP && entry->trap_sp_offset == 0;
}

/*
 * A return probe must be set before the function touches its stack. An entry site that comes later
 * gives way to the first instruction.
 */
static struct site site_to_probe(const struct probe *probe, size_t index)
{
	const struct function *function = probe->function;

	if (index == 0 && probe->exits == EXITS_RETURN && !is_at_call(&function->sites[0]))
		return (struct site){ .trap_address = function->address, .role = SITE_ENTRY };
	return function->sites[index];
}

const char *kmod_refusal(const struct probe *probe)
{
	const struct function *function = probe->function;
	uint64_t offset;

	if (probe->image->gone)
		return "its file is no longer mapped";
	if (!function->n_sites)
		return function->uncountable ? function->uncountable : "it has no sites";
	if (probe->wanted == PROBE_TIME && probe->exits == EXITS_SITE && function->untimable)
		return function->untimable;
	if (function->n_sites > XTRACE_MAX_PROBE_SITES)
		return "it has more sites than the module takes for one function";
	for (size_t i = 0; i < function->n_sites; i++) {
		if (object_file_offset(probe->image->object, site_to_probe(probe, i).trap_address,
				       &offset) < 0)
			return "one of its sites lies outside the code in its file";
	}
	return NULL;
}

const char *kmod_refusal_for(int code)
{
	switch (code) {
	case -EOPNOTSUPP:
	case -ENOEXEC:
		return "the kernel cannot put a uprobe on one of its instructions";
	case -EIO:
		return "its file system does not support uprobes";
	case -ENOSPC:
		return "the module holds as many probes as it can";
	case -ENOMEM:
		return "the kernel has no memory for its uprobes";
	default:
		return "the kernel has refused one of its uprobes";
	}
}

static enum xtrace_level wanted_level(const struct probe *probe)
{
	if (probe->wanted == PROBE_TIME)
		return probe->exits == EXITS_RETURN ? XTRACE_LEVEL_RETURN : XTRACE_LEVEL_TIME;
	return probe->wanted == PROBE_COUNT ? XTRACE_LEVEL_COUNT : XTRACE_LEVEL_OFF;
}

/* At most 56 bytes, so that the most sites of a probe fit in one array. */
static void put_site(struct nlmsghdr *message, const struct object *object, const struct site *site)
{
	struct nlattr *item = mnl_attr_nest_start(message, ITEM);
	uint64_t offset = 0;

	object_file_offset(object, site->trap_address, &offset);
	mnl_attr_put_u64(message, XTRACE_SITE_A_OFFSET, offset);
	mnl_attr_put_u8(message, XTRACE_SITE_A_CODE, (uint8_t)site_event_code(site));
	if (site->role == SITE_ENTRY)
		mnl_attr_put_u8(message, XTRACE_SITE_A_EFFECT, XTRACE_EFFECT_ADD);
	else if (site->role == SITE_LOOP)
		mnl_attr_put_u8(message, XTRACE_SITE_A_EFFECT, XTRACE_EFFECT_SUBTRACT);
	else if (site->role == SITE_EXIT)
		mnl_attr_put(message, XTRACE_SITE_A_IS_EXIT, 0, "");
	if (site->base == SITE_BASE_FP)
		mnl_attr_put_u8(message, XTRACE_SITE_A_BASE, XTRACE_BASE_FP);
	if (site->trap_sp_offset)
		mnl_attr_put_u32(message, XTRACE_SITE_A_SP_OFFSET, (uint32_t)site->trap_sp_offset);
	if (site->condition != SITE_ALWAYS)
		mnl_attr_put_u8(message, XTRACE_SITE_A_CONDITION, site->condition);
	mnl_attr_nest_end(message, item);
}

static void put_sites(struct nlmsghdr *message, const struct probe *probe)
{
	const struct site entry = site_to_probe(probe, 0);
	struct nlattr *array = mnl_attr_nest_start(message, XTRACE_PROBE_A_SITES);

	for (size_t i = 0; i < probe->function->n_sites; i++) {
		const struct site site = site_to_probe(probe, i);

		put_site(message, probe->image->object, &site);
	}
	mnl_attr_nest_end(message, array);
	if (is_at_call(&entry))
		mnl_attr_put_u8(message, XTRACE_PROBE_A_RETURN_CODE, EVENT_EXIT);
}

void kmod_put_probe(struct nlmsghdr *message, const struct probe *probe)
{
	struct nlattr *item = mnl_attr_nest_start(message, ITEM);

	mnl_attr_put_u32(message, XTRACE_PROBE_A_NUMBER, probe->number);
	mnl_attr_put_u8(message, XTRACE_PROBE_A_LEVEL, wanted_level(probe));
	if (probe->level == PROBE_OFF)
		put_sites(message, probe);
	mnl_attr_nest_end(message, item);
}
