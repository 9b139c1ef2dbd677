// SPDX-License-Identifier: GPL-2.0
/* Entry sites in the no-ops of -fpatchable-function-entry=N,M. */
#include "object/parser/finder.h"
#include "object/parser/records.h"

/* Compilers take no larger M, and no processor's no-op for it is longer than four bytes. */
#define LEAD_MAX (UINT64_C(4) * UINT16_MAX)

struct patchable {
	const struct binary *binary;
	struct addresses records; /* sorted */
};

static int patchable_detect(const struct binary *binary, uint32_t *origins,
			    UNUSED struct error *error)
{
	*origins = records_exist(binary, PATCHABLE_RECORDS) ? ORIGIN_BIT(ORIGIN_PATCHABLE) : 0;
	return 0;
}

static int patchable_open(struct binary *binary, void **state, UNUSED struct extents *extents,
			  struct error *error)
{
	struct patchable *patchable = calloc(1, sizeof(*patchable));

	*state = patchable;
	if (!patchable || binary_read_relocations(binary) < 0 ||
	    records_read(binary, PATCHABLE_RECORDS, &patchable->records) < 0)
		return error_memory(error);
	patchable->binary = binary;
	SORT(&patchable->records, compare_addresses);
	return 0;
}

/* A record lies M no-ops before its function, or with M = 0 on either side of the landing mark. */
static int patchable_plan(const void *state, const struct candidate *candidate, struct plan *plan)
{
	const struct patchable *patchable = state;
	const struct isa *isa = patchable->binary->isa;
	const struct hook_code function =
		code_at(patchable->binary, candidate->address, candidate->size);
	const size_t after =
		FIRST_AT_OR_AFTER(&patchable->records, isa->hook->skip_landing(&function) + 1);
	const uint64_t record = after ? patchable->records.items[after - 1] : 0;
	const uint64_t lead = function.address - MIN(record, function.address);
	const struct hook_code before = code_at(patchable->binary, record, lead);
	struct window window;
	struct site site;

	if (!record || lead > LEAD_MAX || isa->hook->patchable(&before, &function, &window) < 0 ||
	    isa->hook->entry(&function, &window, &site) < 0)
		return 0;
	plan->origin = ORIGIN_PATCHABLE;
	plan->incomplete = true;
	return ARRAY_PUSH(&plan->sites, site) ?: ARRAY_PUSH(&plan->windows, window);
}

const struct finder patchable_finder = { .detect = patchable_detect,
					 .open = patchable_open,
					 .plan = patchable_plan };
