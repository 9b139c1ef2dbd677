// SPDX-License-Identifier: GPL-2.0
#include "engine/direct/plan.h"

#include <string.h>

#include "arch/isa.h"
#include "engine/site_captures.h"

/* How many stubs of one window and level are looked at. They differ in their captures. */
#define VARIANTS_MAX 256

_Static_assert(STUB_CODE_VALUE_HIGH == EVENT_VALUE_HIGH && STUB_CODE_VALUE == EVENT_VALUE &&
		       STUB_CODE_CALLER == EVENT_CALLER && STUB_RESULT == CAPTURE_RESULT,
	       "a stub's view of captures");

/* A copy, since an island's records move as it gets more. */
struct old {
	struct record record;
	uint64_t runtime;
	const struct old *earlier; /* of the same window and level */
};

#define FOR_EACH_VARIANT(old, latest)                                       \
	for (size_t left = ((old) = (latest), VARIANTS_MAX); (old) && left; \
	     (old) = (old)->earlier, left--)

static uint64_t stub_key(uint64_t address, enum probe_level level)
{
	return address << 2 | level;
}

int planner_init(struct planner *planner, struct residence *residence)
{
	const struct journal *journal = &residence->journal;
	struct old *next;
	size_t count = 1;

	*planner = (struct planner){ .residence = residence, .text.memory = residence->memory };
	for (size_t i = 0; i < journal->islands.count; i++)
		count += journal->islands.items[i]->records.count;
	next = planner->olds = calloc(count, sizeof(*next));
	if (!next)
		return -ENOMEM;
	for (size_t i = 0; i < journal->islands.count; i++) {
		const struct island *island = journal->islands.items[i];

		for (size_t j = 0; j < island->records.count; j++, next++) {
			const struct record *record = &island->records.items[j];
			const uint64_t key = stub_key(record->address, record->level);

			*next = (struct old){ *record, island_runtime(island),
					      map_get(&planner->stubs, key) };
			if (map_put(&planner->stubs, key, next) < 0)
				return -ENOMEM;
		}
	}
	return 0;
}

void planner_clear(struct planner *planner)
{
	text_clear(&planner->text);
	map_clear(&planner->stubs);
	free(planner->olds);
	free(planner->demands.items);
}

static uint32_t hits_of(const struct site *site, enum probe_level level)
{
	const uint32_t hits = level == PROBE_TIME ? HIT_EVENT : 0;

	if (site->role == SITE_ENTRY)
		return hits | HIT_COUNT;
	return site->role == SITE_LOOP ? hits | HIT_UNCOUNT : hits;
}

static bool holds(const struct window *window, const struct site *site)
{
	return site->address - window->address < window->code_size;
}

static const char *object_to(const struct isa *isa, const struct window *window,
			     const struct site *site)
{
	const bool suits = window && isa->suits_running_code(window);

	if (site->role == SITE_LOOP && !suits)
		return "it loops back to its entry in code that can only be patched in a pause; build it with -fxray-instrument";
	if (site->role != SITE_ENTRY)
		return suits ? NULL :
			       "one of its exits can only be patched in a pause; use --count, or build it with -fxray-instrument";
	if (!window || window->kind == WINDOW_PLAIN)
		return "its entry is plain code, which can only be patched in a pause; build it with -fxray-instrument or -pg";
	if (suits)
		return NULL;
	if (window->kind == WINDOW_NOPS)
		return "its entry is not one five-byte no-op, so it can only be patched in a pause; build it with -pg -mfentry, or with clang's -fpatchable-function-entry=5";
	return "its entry has an unusual form, which can only be patched in a pause; build it with -fxray-instrument";
}

const char *plan_running_objection(const struct function *function, enum probe_level level)
{
	const char *objection = NULL;

	for (size_t i = 0; level != PROBE_OFF && !objection && i < function->n_sites; i++) {
		const struct site *site = &function->sites[i];
		const struct window *window = NULL;

		if (!hits_of(site, level))
			continue;
		for (size_t j = 0; !window && j < function->n_windows; j++)
			if (holds(&function->windows[j], site))
				window = &function->windows[j];
		objection = object_to(function->isa, window, site);
	}
	return objection;
}

static uint32_t request_of(const struct planner *planner, const struct probe *probe,
			   const struct site *site)
{
	const uint32_t request = hits_of(site, probe->wanted);

	if (probe == planner->gate)
		return site->role == SITE_ENTRY ? HIT_GATE : 0;
	return request ? request | event_tag(probe->number, site_event_code(site)) : 0;
}

/* Returns whether the window has any hits at the wanted level. */
static bool plan_hits(const struct planner *planner, const struct probe *probe,
		      const struct window *window, struct stub_plan *plan)
{
	const struct function *function = probe->function;

	*plan = (struct stub_plan){ .window = window,
				    .bias = probe->image->bias,
				    .settings = planner->residence->settings };
	for (const struct site *site = function->sites; site < function->sites + function->n_sites;
	     site++)
		if (holds(window, site) && request_of(planner, probe, site) &&
		    plan->n_hits < STUB_HITS_MAX)
			plan->hits[plan->n_hits++] =
				(struct stub_hit){ .site = site,
						   .request = request_of(planner, probe, site) };
	return plan->n_hits;
}

static void add_captures(struct stub_plan *plan, uint8_t captures)
{
	for (struct stub_hit *hit = plan->hits; hit < plan->hits + plan->n_hits; hit++) {
		if (hit->site->role == SITE_ENTRY) {
			hit->arguments = captures & ARGUMENT_CAPTURES;
			hit->caller = captures & CAPTURE_BIT(CAPTURE_CALLER);
		} else if (hit->site->role == SITE_EXIT) {
			hit->result = captures & CAPTURE_BIT(CAPTURE_RESULT);
		}
	}
}

static bool stubs_can_hold(const struct planner *planner, const struct probe *probe,
			   uint8_t captures)
{
	struct stub_jumps jumps;
	struct stub_plan plan;
	struct stub stub;

	for (size_t i = 0; captures && i < probe->function->n_windows; i++) {
		if (!plan_hits(planner, probe, &probe->function->windows[i], &plan))
			continue;
		add_captures(&plan, captures);
		/* Elsewhere a stub has the same size, or a few more words that always fit. */
		plan.address = plan.runtime = plan.window->address + plan.bias;
		if (stub_build(&plan, &stub, &jumps) < 0)
			return false;
	}
	return true;
}

uint8_t planner_captures(const struct planner *planner, const struct probe *probe)
{
	const uint8_t captures = site_captures(probe, AT_SITES);

	return stubs_can_hold(planner, probe, captures) ? captures : 0;
}

static bool lends_to(const struct window *donor, const struct window *window)
{
	return donor->lent && window->hop - donor->address < donor->code_size;
}

/* Returns whether the wanted level needs the window, for its own hits or for a hop that it holds.
 */
static bool plan_window(const struct planner *planner, const struct probe *probe,
			const struct window *window, struct stub_plan *plan)
{
	const struct function *function = probe->function;
	bool needed = false;

	for (size_t i = 0; window->lent && !needed && i < function->n_windows; i++)
		needed = lends_to(window, &function->windows[i]) &&
			 plan_hits(planner, probe, &function->windows[i], plan);
	return plan_hits(planner, probe, window, plan) || needed;
}

static const struct old *find_old(const struct planner *planner, const struct stub_plan *plan,
				  enum probe_level level)
{
	return map_get(&planner->stubs, stub_key(plan->window->address + plan->bias, level));
}

/* Take our hop for @guest, if it is there, out of @bytes, a copy of the window that @plan is for.
 */
static void discount_hop(struct planner *planner, const struct stub_plan *plan,
			 const struct window *guest, uint8_t *bytes)
{
	const size_t offset = guest->hop - plan->window->address;

	for (enum probe_level level = PROBE_COUNT; level <= PROBE_TIME; level++) {
		const struct old *old;

		FOR_EACH_VARIANT(
			old, map_get(&planner->stubs, stub_key(guest->address + plan->bias, level)))
			if (offset + old->record.patched.hop_size <= plan->window->size &&
			    memcmp(bytes + offset, old->record.patched.hop_code,
				   old->record.patched.hop_size) == 0)
				memcpy(bytes + offset, old->record.hop_original,
				       old->record.patched.hop_size);
	}
}

/* The file's bytes, but for patches of ours. */
static bool window_is_intact(struct planner *planner, const struct function *function,
			     const struct stub_plan *plan)
{
	const struct window *window = plan->window;
	uint8_t bytes[WINDOW_MAX];

	if (text_read(&planner->text, window->address + plan->bias, bytes, window->size) < 0)
		return false;
	for (enum probe_level level = PROBE_COUNT; level <= PROBE_TIME; level++) {
		const struct old *old;

		FOR_EACH_VARIANT(old, find_old(planner, plan, level))
			if (patch_state(&planner->text, &old->record) == PATCH_PRESENT)
				memcpy(bytes, old->record.original, old->record.patched.size);
	}
	for (size_t i = 0; window->lent && i < function->n_windows; i++)
		if (lends_to(window, &function->windows[i]))
			discount_hop(planner, plan, &function->windows[i], bytes);
	return memcmp(bytes, window->bytes, window->size) == 0;
}

const char *planner_check(struct planner *planner, const struct probe *probe)
{
	const struct function *function = probe->function;
	struct stub_plan plan;
	size_t wanted = 0, covered = 0;

	for (size_t i = 0; i < function->n_sites; i++)
		wanted += request_of(planner, probe, &function->sites[i]) != 0;
	for (size_t i = 0; i < function->n_windows; i++) {
		if (!plan_window(planner, probe, &function->windows[i], &plan))
			continue;
		if (!window_is_intact(planner, function, &plan))
			return PATCHED_BY_ANOTHER;
		covered += plan.n_hits;
	}
	return covered == wanted ? NULL : "one of its sites has no room for a jump";
}

/* Whether the process holds @stub at @address, however its switches are set. */
static bool holds_stub(struct planner *planner, uint64_t address, const struct stub *stub)
{
	uint8_t held[STUB_MAX];

	if (text_read(&planner->text, address, held, stub->size) < 0)
		return false;
	for (const struct toggle *at = stub->switches; at < stub->switches + SWITCHES; at++)
		if (at->present && memcmp(held + at->offset, at->thrown, toggle_size) == 0)
			memcpy(held + at->offset, at->normal, toggle_size);
	return memcmp(held, stub->code, stub->size) == 0;
}

/* A stub keeps its switches as they were when its patch went, or when the process was forked. */
static int reset_switches(struct planner *planner, uint64_t address, const struct stub *stub)
{
	int r = 0;

	for (const struct toggle *at = stub->switches; r == 0 && at < stub->switches + SWITCHES;
	     at++)
		if (at->present)
			r = text_write(&planner->text, address + at->offset, at->normal,
				       toggle_size);
	return r;
}

static bool rebuild_at(struct planner *planner, const struct old *old, struct stub_plan *plan,
		       struct stub *stub)
{
	struct stub_jumps jumps;
	uint8_t held[LANDING_SIZE];

	plan->address = old->record.stub;
	plan->landing = old->record.landing;
	plan->runtime = old->runtime;
	plan->settings = planner->residence->journal.islands.items[0]->head.settings;
	if (stub_build(plan, stub, &jumps) < 0 || !holds_stub(planner, plan->address, stub) ||
	    memcmp(&jumps, &old->record.patched, sizeof(jumps)) != 0 ||
	    memcmp(plan->window->bytes, old->record.original, jumps.size) != 0 ||
	    old->record.lent != plan->window->lent ||
	    memcmp(plan->window->bytes + jumps.size, old->record.lent_original, old->record.lent) !=
		    0)
		return false;
	return !plan->landing ||
	       (text_read(&planner->text, plan->landing, held, LANDING_SIZE) == 0 &&
		memcmp(held, stub->landing, LANDING_SIZE) == 0);
}

/* Build the stub where the process holds it already, if it does. */
static const struct old *rebuild(struct planner *planner, const struct probe *probe,
				 struct stub_plan *plan, struct stub *stub)
{
	const struct old *old;

	FOR_EACH_VARIANT(old, find_old(planner, plan, probe->wanted))
		if (rebuild_at(planner, old, plan, stub))
			return old;
	return NULL;
}

static int add_demand(struct planner *planner, const struct image *image,
		      const struct window *window, size_t bytes)
{
	const struct zone zone = zone_of(image, window->address + image->bias);

	for (size_t i = planner->demands.count; i--;) {
		struct demand *demand = &planner->demands.items[i];

		if (demand->image == image && demand->zone.start == zone.start) {
			demand->bytes += bytes;
			return 0;
		}
	}
	return ARRAY_PUSH(&planner->demands, (struct demand){ image, zone, bytes });
}

int planner_demand(struct planner *planner, const struct probe *probe)
{
	struct stub_plan plan;
	struct stub stub;
	const uint8_t captures = planner_captures(planner, probe);
	int r = 0;

	for (size_t i = 0; r == 0 && i < probe->function->n_windows; i++) {
		const struct window *window = &probe->function->windows[i];
		const uint64_t landing =
			stub_place_landing(window, probe->image->bias, LANDING_PERIOD);
		bool is_new;

		if (!plan_window(planner, probe, window, &plan))
			continue;
		add_captures(&plan, captures);
		is_new = !rebuild(planner, probe, &plan, &stub);
		r = add_demand(planner, probe->image, window, is_new ? window_room(&plan) : 0);
		if (is_new && landing)
			crowd_add(&planner->crowd, landing);
	}
	return r;
}

static int read_hop_original(const struct image *image, const struct window *window,
			     struct record *record)
{
	const size_t size = record->patched.hop_size;
	uint64_t offset;

	if (object_file_offset(image->object, window->hop, &offset) < 0 ||
	    pread(image->fd, record->hop_original, size, (off_t)offset) != (ssize_t)size)
		return -EINVAL;
	record->hop = window->hop + image->bias;
	return 0;
}

static int build_new(struct planner *planner, const struct probe *probe, struct stub_plan *plan,
		     struct stub *stub, struct record *record)
{
	const struct image *image = probe->image;
	const struct window *window = plan->window;
	struct island *island = journal_place(&planner->residence->journal,
					      zone_of(image, window->address + image->bias), plan);
	int r;

	if (!island)
		return -ERANGE;
	*record = (struct record){ .function = probe->function->address + image->bias,
				   .address = window->address + image->bias,
				   .stub = plan->address,
				   .landing = plan->landing,
				   .number = probe->number,
				   .level = (uint8_t)probe->wanted,
				   .unhooks = stub_can_unhook(window) };
	r = stub_build(plan, stub, &record->patched);
	if (r < 0)
		return r;
	if (window->hop && read_hop_original(image, window, record) < 0)
		return -EINVAL;
	record->live = MIN(window->code_size, record->patched.size);
	memcpy(record->original, window->bytes, record->patched.size);
	record->lent = window->lent;
	memcpy(record->lent_original, window->bytes + record->patched.size, record->lent);
	return island_append(island, record, stub);
}

int planner_build(struct planner *planner, const struct probe *probe, struct patches **patches)
{
	const struct function *function = probe->function;
	CLEANUP(free) struct patches *built = patches_new(function->n_windows);
	struct stub_plan plan;
	struct stub stub;

	if (!built)
		return -ENOMEM;
	built->captures = planner_captures(planner, probe);
	for (size_t i = 0; i < function->n_windows; i++) {
		struct patch *patch = &built->items[built->count];
		const struct old *old;
		int r = 0;

		if (!plan_window(planner, probe, &function->windows[i], &plan))
			continue;
		add_captures(&plan, built->captures);
		old = rebuild(planner, probe, &plan, &stub);
		if (old) {
			patch->record = old->record;
			r = reset_switches(planner, old->record.stub, &stub);
		} else {
			r = build_new(planner, probe, &plan, &stub, &patch->record);
		}
		if (r < 0)
			return r;
		memcpy(patch->moved, stub.moved, sizeof(patch->moved));
		memcpy(patch->switches, stub.switches, sizeof(patch->switches));
		for (size_t j = 0; j < plan.n_hits; j++)
			patch->counts |= !!(plan.hits[j].request & (HIT_COUNT | HIT_UNCOUNT));
		built->count++;
	}
	*patches = TAKE_PTR(built);
	return 0;
}
