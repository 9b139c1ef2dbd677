// SPDX-License-Identifier: GPL-2.0
#include "engine/site_captures.h"

static uint64_t seen_at(const struct site *site, enum vantage vantage)
{
	return vantage == AT_TRAPS ? site->trap_address : site->address;
}

/*
 * Only a landing mark precedes an entry site, except a call to mcount. That follows the prologue,
 * into which a compiler may have moved other work.
 */
static bool sees_arguments(const struct function *function, enum vantage vantage)
{
	const struct site *entry = &function->sites[0];
	const uint64_t address = seen_at(entry, vantage);

	if (function->origin == ORIGIN_MCOUNT)
		return address == function->address || address < entry->address;
	/* A trap can also lie further on in a compiler's no-ops. */
	return address <= entry->address ||
	       (function->n_windows && function->windows[0].kind == WINDOW_NOPS &&
		function->windows[0].address == entry->address &&
		address - entry->address < function->windows[0].code_size);
}

static bool sees_result(const struct function *function, enum vantage vantage)
{
	bool returns = false;

	for (size_t i = 0; i < function->n_sites; i++) {
		const struct site *site = &function->sites[i];

		if (site->role != SITE_EXIT)
			continue;
		if (seen_at(site, vantage) != site->address || site->condition != SITE_ALWAYS)
			return false;
		returns = true;
	}
	return returns;
}

uint8_t site_captures(const struct probe *probe, enum vantage vantage)
{
	const struct function *function = probe->function;
	const bool swaps_return = vantage == AT_TRAPS && probe->exits == EXITS_RETURN;
	uint8_t possible = 0;

	if (!probe->wanted_captures || probe->wanted != PROBE_TIME || !function->n_sites ||
	    function->inlined)
		return 0;
	if (sees_arguments(function, vantage))
		possible |= ARGUMENT_CAPTURES;
	if (swaps_return || sees_result(function, vantage))
		possible |= CAPTURE_BIT(CAPTURE_RESULT);
	/* The stack may hold the kernel's trampoline in place of the caller. */
	if (!swaps_return)
		possible |= CAPTURE_BIT(CAPTURE_CALLER);
	return probe->wanted_captures & possible;
}
