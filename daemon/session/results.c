// SPDX-License-Identifier: GPL-2.0
#include "session/results.h"

#include <stdarg.h>
#include <string.h>

#include "base/text.h"
#include "engine/reader.h"

#define NOTES_MAX 32
#define LISTED_MAX 6

enum object_fate {
	FATE_TRACED = 1 << 0,
	FATE_UNLOADED = 1 << 1,
	FATE_DOUBTED = 1 << 2,
};

enum attempt {
	ATTEMPT_REFUSED = 1 << 0,
	ATTEMPT_TAKEN = 1 << 1,
};

/* Processes with different roots spell one file differently, so only its name counts. */
static uint64_t object_key(const char *path)
{
	return hash_bytes(basename(path), strlen(basename(path)));
}

static uintptr_t fate_of(const struct results *results, const char *path)
{
	return (uintptr_t)map_get(&results->objects, object_key(path));
}

static int add_fate(struct results *results, const char *path, enum object_fate fate)
{
	return map_put(&results->objects, object_key(path),
		       (void *)(fate_of(results, path) | fate));
}

void results_doubt_object(struct results *results, const char *path)
{
	if (fate_of(results, path) && add_fate(results, path, FATE_DOUBTED) < 0)
		results->incomplete = true;
}

void results_doubt_for_good(struct results *results, const char *path)
{
	if (add_fate(results, path, FATE_DOUBTED) < 0)
		results->incomplete = true;
}

void results_note_unload(struct results *results, const char *path)
{
	if (add_fate(results, path, FATE_UNLOADED) < 0)
		results->incomplete = true;
}

static void apply_doubts(const struct results *results, struct snapshot *snapshot)
{
	const uintptr_t doubtful = FATE_DOUBTED | (results->blind ? FATE_UNLOADED : 0);

	for (size_t i = 0; i < snapshot->functions.count; i++) {
		struct snapshot_function *row = &snapshot->functions.items[i];

		if (results->incomplete || (fate_of(results, row->label.object) & doubtful))
			row->exact = false;
	}
}

int results_init(struct results *results)
{
	*results = (struct results){ .base = calloc(1, sizeof(*results->base)),
				     .profile = profile_new() };
	return results->base && results->profile ? 0 : -ENOMEM;
}

void results_clear(struct results *results)
{
	snapshot_freep(&results->base);
	profile_freep(&results->profile);
	map_clear(&results->rows);
	map_clear(&results->skipped);
	map_clear(&results->objects);
	map_clear(&results->attempts);
	strings_clear(&results->engines);
	strings_clear(&results->ways_in);
	strings_clear(&results->reasons);
}

static uint64_t identity(const struct image *image, const struct function *function)
{
	const struct object_info *info = object_info(image->object);
	/* A module that is caught as it loads does not show its build id yet. */
	const char *build_id = info->traits & OBJECT_IS_MODULE ? "" : info->build_id;
	const uint64_t parts[] = { hash_bytes(image->path, strlen(image->path)),
				   hash_bytes(build_id, strlen(build_id)),
				   object_place(image->object, function->address),
				   hash_bytes(function->name, strlen(function->name)) };

	return hash_bytes(parts, sizeof(parts));
}

static int make_label(const struct image *image, const struct function *function,
		      struct label *label)
{
	/* Borrowed, for label_copy() to read. */
	const struct label view = {
		.name = (char *)function->name,
		.symbol = (char *)(function->n_symbols ? function->symbols[0] : function->name),
		.aliases = { .items = function->n_symbols ? (char **)function->symbols + 1 : NULL,
			     .count = function->n_symbols ? function->n_symbols - 1 : 0 },
		.object = image->path,
		.build_id = (char *)object_info(image->object)->build_id,
		.address = object_place(image->object, function->address),
		.file = (char *)function->file,
		.line = function->line,
		.inlined = function->inlined,
		.inlined_into = function->inlined_into,
	};

	return label_copy(label, &view);
}

int results_row(struct results *results, const struct image *image, const struct function *function,
		uint32_t *row)
{
	const uint64_t key = identity(image, function);
	const uintptr_t known = (uintptr_t)map_get(&results->rows, key);
	const size_t count = results->base->functions.count;
	struct snapshot_function *added;
	int r;

	*row = (uint32_t)(known ? known - 1 : count);
	if (known)
		return 0;
	reader_lock();
	r = profile_reserve(results->profile, *row + 1);
	reader_unlock();
	if (r < 0 || add_fate(results, image->path, FATE_TRACED) < 0 ||
	    ARRAY_RESERVE(&results->base->functions, count + 1) < 0)
		return -ENOMEM;
	added = &results->base->functions.items[count];
	*added = (struct snapshot_function){ .exact = !map_get(&results->skipped, key) };
	if (make_label(image, function, &added->label) < 0)
		return -ENOMEM;
	results->base->functions.count++;
	return map_put(&results->rows, key, (void *)(uintptr_t)(count + 1));
}

static int add_skipped(struct snapshot *snapshot, const char *name, const char *object,
		       const char *reason)
{
	struct skipped *added;

	if (ARRAY_RESERVE(&snapshot->skipped, snapshot->skipped.count + 1) < 0)
		return -ENOMEM;
	added = &snapshot->skipped.items[snapshot->skipped.count];
	*added = (struct skipped){ strdup(name), strdup(object), strdup(reason) };
	if (added->name && added->object && added->reason) {
		snapshot->skipped.count++;
		return 0;
	}
	free(added->name);
	free(added->object);
	free(added->reason);
	return -ENOMEM;
}

int results_skip(struct results *results, const struct image *image,
		 const struct function *function, const char *reason)
{
	const uint64_t key = identity(image, function);
	const uintptr_t row = (uintptr_t)map_get(&results->rows, key);

	if (row)
		results->base->functions.items[row - 1].exact = false;
	if (map_get(&results->skipped, key))
		return 0;
	return add_skipped(results->base, function->name, image->path, reason) ?:
		       map_put(&results->skipped, key, results);
}

static uintptr_t attempts_of(const struct results *results, size_t row)
{
	return (uintptr_t)map_get(&results->attempts, row + 1);
}

void results_note_attempt(struct results *results, uint32_t row, bool taken)
{
	const uintptr_t all = attempts_of(results, row) | (taken ? ATTEMPT_TAKEN : ATTEMPT_REFUSED);

	if (map_put(&results->attempts, (uint64_t)row + 1, (void *)all) < 0)
		results->incomplete = true;
}

/* @places holds each row's new index, or NODE_OTHER if it has gone. */
static void renumber(struct snapshot *snapshot, const uint32_t *places)
{
	size_t kept = 0;

	for (size_t i = 0; i < snapshot->nodes.count; i++) {
		struct snapshot_node *node = &snapshot->nodes.items[i];

		if (node->function != NODE_OTHER)
			node->function = places[node->function];
	}
	for (size_t i = 0; i < snapshot->shares.count; i++) {
		struct share share = snapshot->shares.items[i];

		share.function = places[share.function];
		if (share.function != NODE_OTHER)
			snapshot->shares.items[kept++] = share;
	}
	snapshot->shares.count = kept;
	kept = 0;
	for (size_t i = 0; i < snapshot->portions.count; i++) {
		struct portion portion = snapshot->portions.items[i];

		portion.function = places[portion.function];
		if (portion.function != NODE_OTHER)
			snapshot->portions.items[kept++] = portion;
	}
	snapshot->portions.count = kept;
}

int results_drop_refused(const struct results *results, struct snapshot *snapshot)
{
	CLEANUP(free) uint32_t *places = NULL;
	uint32_t kept = 0;

	if (!results->attempts.count)
		return 0;
	places = calloc(snapshot->functions.count + 1, sizeof(*places));
	if (!places)
		return -ENOMEM;
	for (size_t i = 0; i < snapshot->functions.count; i++) {
		struct snapshot_function *row = &snapshot->functions.items[i];

		if (attempts_of(results, i) != ATTEMPT_REFUSED || row->calls) {
			places[i] = kept;
			snapshot->functions.items[kept++] = *row;
			continue;
		}
		places[i] = NODE_OTHER;
		label_clear(&row->label);
		free(row->untimed);
		free(row->buckets.items);
	}
	snapshot->functions.count = kept;
	renumber(snapshot, places);
	return 0;
}

/* Add @item to @list, which @text spells out. */
static void enlist(struct strings *list, const char *item, const char *separator, char **text)
{
	char *joined;

	if (!item || list->count > LISTED_MAX || strings_contain(list, item) ||
	    strings_add(list, list->count < LISTED_MAX ? item : "and more") < 0)
		return;
	joined = strings_join(list, separator);
	if (joined) {
		free(*text);
		*text = joined;
	}
}

void results_note_engine(struct results *results, const struct attachment *attachment,
			 const char *reason)
{
	struct snapshot *base = results->base;

	enlist(&results->engines, attachment->engine->name, "+", &base->engine);
	enlist(&results->ways_in, attachment->way_in, "+", &base->way_in);
	enlist(&results->reasons, reason, "; elsewhere, ", &base->engine_reason);
}

void results_note(struct results *results, const char *format, ...)
{
	struct strings *notes = &results->base->notes;
	char note[2048];
	va_list args;

	va_start(args, format);
	vsnprintf(note, sizeof(note), format, args);
	va_end(args);
	if (notes->count > NOTES_MAX || strings_contain(notes, note))
		return;
	strings_add(notes, notes->count < NOTES_MAX ? note : "further notes were left out");
}

static int copy_functions(struct snapshot *to, const struct snapshot *from)
{
	if (ARRAY_RESERVE(&to->functions, from->functions.count) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < from->functions.count; i++) {
		const struct snapshot_function *source = &from->functions.items[i];
		struct snapshot_function *copy = &to->functions.items[i];

		if (label_copy(&copy->label, &source->label) < 0)
			return -ENOMEM;
		to->functions.count++;
		copy->calls = source->calls;
		copy->exact = source->exact;
		copy->pace = source->pace;
		if (source->untimed && text_copy(&copy->untimed, source->untimed) < 0)
			return -ENOMEM;
	}
	return 0;
}

int results_snapshot(const struct results *results, bool tree, struct snapshot **snapshot)
{
	const struct snapshot *base = results->base;
	CLEANUP(snapshot_free) struct snapshot *copy = malloc(sizeof(*copy));
	int r;

	if (!copy)
		return -ENOMEM;
	*copy = (struct snapshot){ .active = base->active,
				   .count_only = base->count_only,
				   .started_ns = base->started_ns,
				   .duration_ns = base->duration_ns,
				   .processes = base->processes,
				   .sites = base->sites,
				   .pause_ns = base->pause_ns,
				   .is_rule = base->is_rule,
				   .budget_ppm = base->budget_ppm,
				   .cost_ns = base->cost_ns,
				   .residual_ns = base->residual_ns,
				   .target_cpu_ns = base->target_cpu_ns };
	if (text_copy(&copy->name, base->name ?: "") < 0 ||
	    text_copy(&copy->engine, base->engine ?: "") < 0 ||
	    text_copy(&copy->engine_reason, base->engine_reason ?: "") < 0 ||
	    text_copy(&copy->way_in, base->way_in ?: "") < 0 ||
	    strings_add_all(&copy->targets, &base->targets) < 0 ||
	    strings_add_all(&copy->notes, &base->notes) < 0)
		return -ENOMEM;
	r = copy_functions(copy, base);
	apply_doubts(results, copy);
	for (size_t i = 0; r == 0 && i < base->skipped.count; i++)
		r = add_skipped(copy, base->skipped.items[i].name, base->skipped.items[i].object,
				base->skipped.items[i].reason);
	if (r < 0)
		return r;
	reader_lock();
	r = profile_fill(results->profile, copy, tree);
	reader_unlock();
	if (r == 0)
		*snapshot = TAKE_PTR(copy);
	return r;
}
