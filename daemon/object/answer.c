// SPDX-License-Identifier: GPL-2.0
#include "object/answer.h"

#include <string.h>

#include "arch/isa.h"
#include "base/array.h"

#define LAST_ORIGIN ORIGIN_PLAIN
#define CLAIM_BITS 64
#define FUNCTION_SIZE_MIN (9 * sizeof(uint64_t))

static const struct {
	bool countable;
	const char *reason;
} obstacles[OBSTACLE_COUNT] = {
	[OBSTACLE_NONE] = { true, NULL },
	[OBSTACLE_INLINED_CALL] = { true, "it was inlined, and only its call to mcount is left" },
	[OBSTACLE_BAD_ENTRY_SLED] = { false,
				      "the XRay map does not give it one intact entry sled" },
	[OBSTACLE_BAD_EXIT_SLED] = { true, "one of its exits is not an intact XRay sled" },
	[OBSTACLE_NO_EXTENT] = { false,
				 "no symbol or unwind entry in a section of code says where it ends" },
	[OBSTACLE_UNDECODABLE] = { false,
				   "its code does not decode: it holds data, or a jump into an instruction" },
	[OBSTACLE_NOT_CALLED] = { false,
				  "it is not entered by a call: it starts a thread or a program, or goes on in the frame of other code" },
	[OBSTACLE_SIGNAL_RETURN] = { false,
				     "signal handlers return through it, and unwinders know it by its bytes" },
	[OBSTACLE_RESTARTABLE] = { false, "it holds a restartable sequence" },
	[OBSTACLE_ODD_LOOP] = { false,
				"it loops back to its entry in a way that cannot be told from a call" },
	[OBSTACLE_EXITS_UNKNOWN] = { true,
				     "the compiler marked only its entry, and decoding cannot find its exits" },
	[OBSTACLE_SHARED_CODE] = { true,
				   "it goes on in code that is not its own, and returns from there" },
	[OBSTACLE_ODD_EXIT] = { true,
				"it calls into its own code, or leaves by a jump that no probe can follow" },
	[OBSTACLE_FRAMELESS_CALL] = { true,
				      "it makes a call without a frame, which the stack pointer cannot tell from its return" },
	[OBSTACLE_EXCLUSIVE_ENTRY] = { false,
				       "its entry lies in the loop of an exclusive load and store, which a probe would keep from ending" },
	[OBSTACLE_EXCLUSIVE_EXIT] = { true,
				      "an exit may lie between an exclusive load and its store, which a probe would make fail" },
};

/* By the hindrance at a site that counting needs, and at one that only timing does. */
static const struct {
	const char *counting, *timing;
} hindrances[HINDRANCE_COUNT] = {
	[HINDRANCE_NO_ROOM] = { "there is no room for a jump at its entry, or at a loop back to it",
				"there is no room for a jump at one of its exits" },
	[HINDRANCE_UNRESOLVED] = { "it has an indirect jump that could land in a patch of its entry",
				   "it has an indirect jump that could land in a patch of an exit" },
	[HINDRANCE_PINNED] = { "the instruction at its entry cannot be moved",
			       "the instruction at one of its exits cannot be moved" },
};

static void function_free(struct function *function)
{
	for (size_t i = 0; i < function->n_symbols; i++)
		free((void *)function->symbols[i]);
	for (size_t i = 0; i < function->n_tails; i++)
		free((void *)function->tails[i].import);
	free((void *)function->name);
	free((void *)function->file);
	free((void *)function->symbols);
	free((void *)function->sites);
	free((void *)function->windows);
	free((void *)function->tails);
	strings_clear(&function->inlined_into);
	free(function);
}
DEFINE_CLEANUP(struct function *, function_free)

void facts_clear(struct facts *facts)
{
	MAP_FOREACH(entry, &facts->functions)
		function_free(entry->value);
	map_clear(&facts->functions);
	map_clear(&facts->claimed);
	free(facts->segments);
	*facts = (struct facts){};
}

const struct segment *facts_find_code(const struct facts *facts, uint64_t address, uint64_t size)
{
	for (size_t i = 0; i < facts->info.n_segments; i++) {
		const struct segment *segment = &facts->segments[i];

		if (segment->executable && address >= segment->address &&
		    size <= segment->file_size &&
		    address - segment->address <= segment->file_size - size)
			return segment;
	}
	return NULL;
}

int answer_read_info(struct wire *wire, uint64_t file_size, struct facts *facts)
{
	const char *build_id = get_text(wire, sizeof(facts->build_id) - 1);
	const uint32_t traits = (uint32_t)get_number(wire, OBJECT_ALL_TRAITS);
	const uint32_t origins = (uint32_t)get_number(wire, COMPILER_ORIGINS);
	const struct isa *isa = isa_for_machine((uint16_t)get_number(wire, UINT16_MAX));
	const size_t count = get_number(wire, SEGMENTS_MAX);
	uint64_t end = 0;

	if (!isa || !count || build_id[strspn(build_id, "0123456789abcdef")])
		return -EBADMSG;
	facts->segments = calloc(count, sizeof(*facts->segments));
	if (!facts->segments)
		return -ENOMEM;
	for (struct segment *segment = facts->segments; segment < facts->segments + count;
	     segment++) {
		segment->address = get_number(wire, ADDRESS_MAX);
		segment->offset = get_number(wire, file_size);
		segment->file_size = get_number(wire, file_size - segment->offset);
		segment->memory_size = get_number(wire, ADDRESS_MAX);
		segment->executable = get_number(wire, 1);
		if (segment->address < end || segment->file_size > segment->memory_size)
			return -EBADMSG;
		end = segment->address + segment->memory_size;
	}
	memcpy(facts->build_id, build_id, strlen(build_id) + 1);
	facts->info = (struct object_info){ isa,     facts->build_id, traits,
					    origins, facts->segments, count };
	return wire_is_done(wire) ? 0 : -EBADMSG;
}

/* An empty text becomes NULL. */
static int read_text(struct wire *wire, const char **copy)
{
	const char *text = get_text(wire, TEXT_MAX);

	*copy = *text ? strdup(text) : NULL;
	return *text && !*copy ? -ENOMEM : 0;
}

static int read_symbols(struct wire *wire, struct function *function)
{
	const size_t count = get_count(wire, 2);
	const char **symbols = count ? calloc(count, sizeof(*symbols)) : NULL;

	if (count && !symbols)
		return -ENOMEM;
	function->symbols = symbols;
	function->n_symbols = count;
	for (size_t i = 0; i < count; i++) {
		if (read_text(wire, &symbols[i]) < 0)
			return -ENOMEM;
		if (!symbols[i])
			return -EBADMSG;
	}
	return 0;
}

static int read_tails(struct wire *wire, struct function *function)
{
	const size_t count = get_count(wire, sizeof(uint64_t));
	struct tail_target *tails = count ? calloc(count, sizeof(*tails)) : NULL;

	if (count && !tails)
		return -ENOMEM;
	function->tails = tails;
	function->n_tails = count;
	for (size_t i = 0; i < count; i++) {
		tails[i].address = get_number(wire, ADDRESS_MAX);
		if (read_text(wire, &tails[i].import) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* NULL if the array is empty, or without memory. */
static void *read_array(struct wire *wire, size_t item_size, size_t *count)
{
	void *items;

	*count = get_count(wire, item_size);
	items = *count ? calloc(*count, item_size) : NULL;
	if (items)
		get_bytes(wire, items, *count * item_size);
	return items;
}

static int read_function(struct wire *wire, struct function *function)
{
	enum obstacle obstacle;
	int r;

	function->address = get_number(wire, ADDRESS_MAX);
	function->size = get_number(wire, ADDRESS_MAX);
	function->line = (uint32_t)get_number(wire, UINT32_MAX);
	function->origin = (enum function_origin)get_number(wire, LAST_ORIGIN);
	obstacle = (enum obstacle)get_number(wire, OBSTACLE_COUNT - 1);
	function->untimable = obstacles[obstacle].reason;
	function->uncountable = obstacles[obstacle].countable ? NULL : function->untimable;

	if (read_text(wire, &function->name) < 0 || read_text(wire, &function->file) < 0)
		return -ENOMEM;
	r = read_symbols(wire, function);
	if (r < 0)
		return r;
	function->sites = read_array(wire, sizeof(struct site), &function->n_sites);
	function->windows = read_array(wire, sizeof(struct window), &function->n_windows);
	if ((function->n_sites && !function->sites) || (function->n_windows && !function->windows))
		return -ENOMEM;
	r = read_tails(wire, function);
	function->inlined = get_number(wire, 1);
	return r ?: get_texts(wire, &function->inlined_into);
}

static bool is_sound_window(const struct facts *facts, const struct window *window)
{
	return window->kind <= WINDOW_PLAIN && window->code_size &&
	       window->code_size <= window->size && window->size <= WINDOW_MAX &&
	       facts_find_code(facts, window->address, window->size) &&
	       (!window->hop || facts_find_code(facts, window->hop, 1));
}

static bool lends_soundly(const struct isa *isa, const struct window *window)
{
	return !window->lent ||
	       (window->kind == WINDOW_PLAIN && !window->hop && window->lent <= LENT_MAX &&
		isa->decode->rules->jump_size + window->lent <= window->code_size);
}

/* A hop may touch a window's code only where that is lent. */
static bool is_sound_hop(const struct isa *isa, const struct function *function, uint64_t hop)
{
	const size_t jump = isa->decode->rules->jump_size;

	for (size_t i = 0; hop && i < function->n_windows; i++) {
		const struct window *window = &function->windows[i];

		if (hop + jump > window->address && hop < window->address + window->code_size &&
		    (hop < window->address + jump || hop > window->address + window->lent))
			return false;
	}
	return true;
}

static bool is_sound_site(const struct facts *facts, const struct function *function,
			  const struct site *site)
{
	const bool is_entry = site == function->sites || function->inlined;

	return site->role <= SITE_LOOP && (site->role == SITE_ENTRY) == is_entry &&
	       site->hindrance < HINDRANCE_COUNT && site->base <= SITE_BASE_FP &&
	       site->condition <= facts->info.isa->decode->rules->condition_max &&
	       (site->role != SITE_ENTRY || site->condition == SITE_ALWAYS) &&
	       (site->role == SITE_TAIL ? site->tail < function->n_tails : !site->tail) &&
	       facts_find_code(facts, site->address, 1) &&
	       facts_find_code(facts, site->trap_address, 1);
}

static bool is_sound_function(const struct facts *facts, const struct function *function)
{
	if (!function->name || !facts_find_code(facts, function->address, MAX(function->size, 1)))
		return false;
	if (function->uncountable)
		return function->origin == ORIGIN_NONE && !function->n_sites &&
		       !function->n_windows && !function->n_tails;
	for (size_t i = 0; i < function->n_sites; i++)
		if (!is_sound_site(facts, function, &function->sites[i]))
			return false;
	for (size_t i = 0; i < function->n_windows; i++)
		if (!is_sound_window(facts, &function->windows[i]) ||
		    !lends_soundly(facts->info.isa, &function->windows[i]) ||
		    !is_sound_hop(facts->info.isa, function, function->windows[i].hop))
			return false;
	return function->origin != ORIGIN_NONE && (!function->inlined || function->untimable) &&
	       function->n_sites;
}

static void judge_for_direct(struct function *function)
{
	const char *counting = function->uncountable, *timing = function->untimable;

	for (const struct site *site = function->sites; site < function->sites + function->n_sites;
	     site++) {
		if (site->role == SITE_ENTRY || site->role == SITE_LOOP)
			counting = counting ?: hindrances[site->hindrance].counting;
		else
			timing = timing ?: hindrances[site->hindrance].timing;
	}
	function->direct_uncountable = counting;
	function->direct_untimable = counting ?: timing;
}

/* Mark the window's bytes as taken. -EBADMSG if another window has any of them. */
static int claim(struct map *claimed, const struct window *window)
{
	const uint64_t end = window->address + window->size;

	for (uint64_t at = window->address; at < end; at = ALIGN_UP(at + 1, CLAIM_BITS)) {
		const uint64_t bytes = ((UINT64_C(1) << (end - at)) - 1) << at % CLAIM_BITS;
		const uintptr_t taken = (uintptr_t)map_get(claimed, at / CLAIM_BITS);

		if (taken & bytes)
			return -EBADMSG;
		if (map_put(claimed, at / CLAIM_BITS, (void *)(taken | bytes)) < 0)
			return -ENOMEM;
	}
	return 0;
}

#define SWAP(a, b)                           \
	do {                                 \
		const typeof(a) kept_ = (a); \
		(a) = (b);                   \
		(b) = kept_;                 \
	} while (0)

/* A debug file can turn up later. The sites stay, since they may be in use. */
static void take_better_names(struct function *known, struct function *fresh)
{
	if (fresh->n_symbols <= known->n_symbols && (!fresh->line || known->line))
		return;
	SWAP(known->name, fresh->name);
	SWAP(known->symbols, fresh->symbols);
	SWAP(known->n_symbols, fresh->n_symbols);
	SWAP(known->file, fresh->file);
	SWAP(known->line, fresh->line);
	SWAP(known->inlined_into, fresh->inlined_into);
}

static int intern_function(struct wire *wire, struct facts *facts, const struct function **interned)
{
	CLEANUP(function_free) struct function *function = calloc(1, sizeof(*function));
	int r = function ? read_function(wire, function) : -ENOMEM;

	if (r < 0)
		return r;
	if (wire->failed || !is_sound_function(facts, function))
		return -EBADMSG;
	function->isa = facts->info.isa;
	judge_for_direct(function);
	*interned = map_get(&facts->functions, function->address);
	if (*interned) {
		take_better_names((struct function *)*interned, function);
		return 0;
	}
	for (size_t i = 0; i < function->n_windows; i++) {
		r = claim(&facts->claimed, &function->windows[i]);
		if (r < 0)
			return r;
	}
	if (map_put(&facts->functions, function->address, function) < 0)
		return -ENOMEM;
	*interned = TAKE_PTR(function);
	return 0;
}

int answer_read_selection(struct wire *wire, struct facts *facts, bool *matched, size_t n_patterns,
			  struct selection *selection)
{
	const struct function *previous = NULL;

	for (size_t i = 0; i < n_patterns; i++)
		matched[i] = get_number(wire, 1);
	for (size_t left = get_count(wire, FUNCTION_SIZE_MIN); left; left--) {
		const struct function *function = NULL;
		const int r = intern_function(wire, facts, &function);

		if (r < 0)
			return r;
		if (previous && function->address <= previous->address)
			return -EBADMSG;
		if (ARRAY_PUSH(selection, function) < 0)
			return -ENOMEM;
		previous = function;
	}
	return wire_is_done(wire) ? 0 : -EBADMSG;
}
