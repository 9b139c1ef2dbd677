// SPDX-License-Identifier: GPL-2.0
#include "profile/match.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"

/* All that tells one item from another of its kind. */
struct identity {
	uint64_t numbers[3];
	const char *texts[3];
};

static struct identity identify(enum match_kind kind, const void *item)
{
	const struct snapshot_node *node = item;
	const struct skipped *skipped = item;
	const struct label *label = item;
	const struct owner *owner = item;
	const struct share *share = item;

	switch (kind) {
	case MATCH_FUNCTION:
		return (struct identity){ { label->address, label->inlined },
					  { label->name, label->object, label->build_id } };
	case MATCH_NODE:
		return (struct identity){ .numbers = { node->parent, node->function, node->site } };
	case MATCH_OWNER:
		return (struct identity){ .numbers = { owner->pid, owner->start } };
	case MATCH_SHARE:
		return (struct identity){ .numbers = { share->function, share->owner,
						       share->counted } };
	default:
		return (struct identity){ .texts = { skipped->name, skipped->object } };
	}
}

/* NULL past the end. */
static const void *item_at(const struct snapshot *snapshot, enum match_kind kind, size_t at)
{
	switch (kind) {
	case MATCH_FUNCTION:
		return at < snapshot->functions.count ? &snapshot->functions.items[at].label : NULL;
	case MATCH_NODE:
		return at < snapshot->nodes.count ? &snapshot->nodes.items[at] : NULL;
	case MATCH_OWNER:
		return at < snapshot->owners.count ? &snapshot->owners.items[at] : NULL;
	case MATCH_SHARE:
		return at < snapshot->shares.count ? &snapshot->shares.items[at] : NULL;
	default:
		return at < snapshot->skipped.count ? &snapshot->skipped.items[at] : NULL;
	}
}

static uint64_t key_of(const struct identity *identity)
{
	uint64_t key = hash_bytes(identity->numbers, sizeof(identity->numbers));

	for (size_t i = 0; i < ARRAY_SIZE(identity->texts); i++)
		if (identity->texts[i] && *identity->texts[i])
			key = key * 31 + hash_bytes(identity->texts[i], strlen(identity->texts[i]));
	return key;
}

static bool is_same(const struct identity *a, const struct identity *b)
{
	for (size_t i = 0; i < ARRAY_SIZE(a->texts); i++)
		if (a->texts[i] != b->texts[i] && strcmp(a->texts[i] ?: "", b->texts[i] ?: "") != 0)
			return false;
	return memcmp(a->numbers, b->numbers, sizeof(a->numbers)) == 0;
}

/* Without a match, @key is a free one for the item. */
static uint32_t look_up(const struct matcher *matcher, enum match_kind kind, const void *item,
			uint64_t *key)
{
	const struct identity wanted = identify(kind, item);

	for (*key = key_of(&wanted);; ++*key) {
		const uintptr_t known = (uintptr_t)map_get(&matcher->places[kind], *key);
		const void *held = known ? item_at(matcher->snapshot, kind, known - 1) : NULL;
		struct identity found;

		if (!held)
			return MATCH_NONE;
		found = identify(kind, held);
		if (is_same(&wanted, &found))
			return (uint32_t)(known - 1);
	}
}

int matcher_find(struct matcher *matcher, enum match_kind kind, const void *item, uint32_t *place)
{
	size_t *seen = &matcher->seen[kind];
	const void *next;
	uint64_t key;

	for (; (next = item_at(matcher->snapshot, kind, *seen)); ++*seen)
		if (look_up(matcher, kind, next, &key) == MATCH_NONE &&
		    map_put(&matcher->places[kind], key, (void *)(*seen + 1)) < 0)
			return -ENOMEM;
	*place = look_up(matcher, kind, item, &key);
	return 0;
}

void matcher_clear(struct matcher *matcher)
{
	for (int kind = 0; kind < MATCH_KINDS; kind++) {
		map_clear(&matcher->places[kind]);
		matcher->seen[kind] = 0;
	}
}

int timelines_append(struct timelines *to, const struct timelines *from,
		     const struct slow_call *call, const uint32_t *places)
{
	struct slow_call copy = *call;

	copy.first_span = (uint32_t)to->spans.count;
	for (uint32_t i = 0; i < call->n_spans; i++) {
		struct span span = from->spans.items[call->first_span + i];

		if (places)
			span.function = places[span.function];
		if (ARRAY_PUSH(&to->spans, span) < 0)
			return -ENOMEM;
	}
	return ARRAY_PUSH(&to->calls, copy);
}

static int replace_text(char **to, const char *from)
{
	free(*to);
	*to = NULL;
	return text_copy(to, from ?: "");
}

int snapshot_describe(struct snapshot *to, const struct snapshot *from)
{
	to->active = from->active;
	to->count_only = from->count_only;
	to->processes = from->processes;
	to->sites = from->sites;
	to->pause_ns = from->pause_ns;
	to->ring_bytes = from->ring_bytes;
	to->is_rule = from->is_rule;
	to->budget_ppm = from->budget_ppm;
	to->unsplit = from->unsplit;
	strings_clear(&to->targets);
	if (replace_text(&to->name, from->name) < 0 ||
	    replace_text(&to->engine, from->engine) < 0 ||
	    replace_text(&to->engine_reason, from->engine_reason) < 0 ||
	    replace_text(&to->way_in, from->way_in) < 0)
		return -ENOMEM;
	return strings_add_all(&to->targets, &from->targets);
}

int snapshot_add_skipped(struct snapshot *to, const struct skipped *skipped)
{
	struct skipped *copy;

	if (ARRAY_PUSH(&to->skipped, (struct skipped){}) < 0)
		return -ENOMEM;
	copy = &to->skipped.items[to->skipped.count - 1];
	if (text_copy(&copy->name, skipped->name) < 0 ||
	    text_copy(&copy->object, skipped->object) < 0)
		return -ENOMEM;
	return text_copy(&copy->reason, skipped->reason);
}

int snapshot_add_owner(struct snapshot *to, const struct owner *owner)
{
	if (ARRAY_PUSH(&to->owners, (struct owner){ .pid = owner->pid, .start = owner->start }) < 0)
		return -ENOMEM;
	return text_copy(&to->owners.items[to->owners.count - 1].command, owner->command);
}

static int compare_shares(const void *left, const void *right)
{
	const struct share *a = left, *b = right;

	if (a->function != b->function)
		return a->function < b->function ? -1 : 1;
	if (a->owner != b->owner)
		return a->owner < b->owner ? -1 : 1;
	return a->counted - b->counted;
}

void shares_tidy(struct snapshot *snapshot)
{
	struct share *shares = snapshot->shares.items;
	uint64_t calls_left = 0;

	if (!snapshot->shares.count)
		return;
	qsort(shares, snapshot->shares.count, sizeof(*shares), compare_shares);
	for (size_t i = 0; i < snapshot->shares.count; i++) {
		const struct snapshot_function *row =
			&snapshot->functions.items[shares[i].function];
		struct figures *figures = &shares[i].figures;

		if (!i || shares[i].function != shares[i - 1].function)
			calls_left = row->calls;
		shares[i].exact &= figures->calls <= calls_left;
		figures->calls = MIN(figures->calls, calls_left);
		calls_left -= figures->calls;
		if (figures->timed_calls != row->timed_calls)
			continue;
		figures->p50_ns = snapshot_percentile(row, 0.50);
		figures->p99_ns = snapshot_percentile(row, 0.99);
		figures->max_ns = row->max_ns;
	}
}
