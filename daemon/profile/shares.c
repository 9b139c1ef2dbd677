// SPDX-License-Identifier: GPL-2.0
/* Which process a tally belongs to, and the split of a snapshot's calls among processes. */
#include <fcntl.h>
#include <string.h>

#include "base/io.h"
#include "process/process.h"
#include "profile/internal.h"

#define COMMAND_BYTES_MAX 256

/* A process that is gone keeps the name that it had. */
static void read_command(struct owner *owner)
{
	char path[sizeof("/proc/4294967295/comm")];
	char *text;
	size_t size;

	snprintf(path, sizeof(path), "/proc/%u/comm", owner->pid);
	if (read_file_at(AT_FDCWD, path, COMMAND_BYTES_MAX, &text, &size) < 0)
		return;
	if (size && text[size - 1] == '\n')
		text[size - 1] = '\0';
	free(owner->command);
	owner->command = text;
}

/* Returns the index + 1 of a place for an owner, or 0. */
static size_t find_place(struct profile *profile)
{
	const size_t count = profile->owners.count;

	/* Only a profile that folds has vacancies, and its list stays short. */
	for (size_t i = 0; profile->vacancies && i < count; i++) {
		if (profile->standings.items[i].vacant) {
			profile->vacancies--;
			return i + 1;
		}
	}
	if (count >= OWNERS_MAX || ARRAY_RESERVE(&profile->owners, count + 1) < 0 ||
	    ARRAY_RESERVE(&profile->standings, count + 1) < 0)
		return 0;
	profile->standings.count = ++profile->owners.count;
	return count + 1;
}

uint32_t owner_find(struct profile *profile, uint32_t pid)
{
	uintptr_t place = (uintptr_t)map_get(&profile->pids, pid);
	uint64_t start;

	if (!place && profile->owners.count >= OWNERS_MAX && !profile->vacancies)
		return OWNER_OTHER;
	start = pid ? process_start_time((pid_t)pid) : 0;
	if (!place || (start && start != profile->owners.items[place - 1].start)) {
		place = find_place(profile);
		if (!place)
			return OWNER_OTHER;
		profile->owners.items[place - 1] =
			(struct owner){ .pid = pid, .start = start, .serial = ++profile->serials };
		profile->standings.items[place - 1] = (struct standing){};
		if (map_put(&profile->pids, pid, (void *)place) < 0)
			return OWNER_OTHER;
	}
	if (start)
		read_command(&profile->owners.items[place - 1]);
	return (uint32_t)(place - 1);
}

uint32_t profile_owner(struct profile *profile, uint32_t pid)
{
	const uint32_t owner = owner_find(profile, pid);

	if (!owner_is_rest(owner))
		profile->standings.items[owner].pinned = true;
	return owner;
}

/* It lasts when folding makes room, or the calls of a running counter would change hands. */
static bool is_crowded_out(struct profile *profile, uint32_t owner)
{
	const bool full = profile->tallies.count >= SHARES_MAX;

	if (owner_is_rest(owner))
		return full;
	profile->standings.items[owner].crowded_out |= full;
	return profile->standings.items[owner].crowded_out;
}

struct tally *profile_tally(struct profile *profile, uint32_t owner, uint32_t function,
			    bool counted)
{
	struct tally *tally = map_get(&profile->tallies, tally_key(owner, function, counted));
	struct tally **first = &profile->functions.items[function].tallies;
	uint16_t unit = counted ? owner_unit(profile, owner) : UNIT_NONE;

	if (!tally && is_crowded_out(profile, owner)) {
		owner = rest_of_unit(unit);
		tally = map_get(&profile->tallies, tally_key(owner, function, counted));
	}
	if (!tally && unit != UNIT_NONE && profile->tallies.count >= TALLIES_MAX) {
		unit = UNIT_OTHER;
		owner = rest_of_unit(unit);
		tally = map_get(&profile->tallies, tally_key(owner, function, counted));
	}
	if (tally)
		return tally;
	tally = malloc(sizeof(*tally));
	if (!tally || map_put(&profile->tallies, tally_key(owner, function, counted), tally) < 0) {
		free(tally);
		return NULL;
	}
	*tally = (struct tally){ .min_ns = UINT64_MAX,
				 .owner = owner,
				 .unit = unit,
				 .counted = counted,
				 .next = *first };
	*first = tally;
	return tally;
}

void profile_count(struct profile *profile, uint32_t owner, uint32_t function, uint64_t calls,
		   struct snapshot *snapshot)
{
	struct tally *tally = profile_tally(profile, owner, function, true);

	if (!tally)
		return;
	if (!snapshot) {
		tally->counted_calls += calls;
		return;
	}
	ARRAY_PUSH(
		&snapshot->shares,
		(struct share){ .owner = owner_is_rest(tally->owner) ? OWNER_OTHER : tally->owner,
				.function = function,
				.counted = true,
				.figures.calls = calls });
	if (tally->unit != UNIT_NONE)
		ARRAY_PUSH(&snapshot->portions, (struct portion){ .function = function,
								  .unit = tally->unit,
								  .counters.calls = calls });
}

static int compare_shares(const void *left, const void *right)
{
	const struct share *a = left, *b = right;
	const uint64_t x = tally_key(a->owner, 0, a->counted),
		       y = tally_key(b->owner, 0, b->counted);

	if (a->function != b->function)
		return a->function < b->function ? -1 : 1;
	if (x != y)
		return x < y ? -1 : 1;
	return share_has_times(b) - share_has_times(a);
}

/* What profile_count() added holds only calls, and sorts after the share with the times. */
static void merge_shares(struct snapshot *snapshot)
{
	struct share *shares = snapshot->shares.items;
	size_t kept = 0;

	qsort(shares, snapshot->shares.count, sizeof(*shares), compare_shares);
	for (size_t i = 0; i < snapshot->shares.count; i++) {
		struct share *last = kept ? &shares[kept - 1] : NULL;

		if (last && last->function == shares[i].function &&
		    last->owner == shares[i].owner && last->counted == shares[i].counted)
			last->figures.calls += shares[i].figures.calls;
		else if (shares[i].figures.calls || share_has_times(&shares[i]))
			shares[kept++] = shares[i];
	}
	snapshot->shares.count = kept;
	/* There was one for every process and function, and history keeps the snapshot. */
	shares = kept ? reallocarray(shares, kept, sizeof(*shares)) : NULL;
	if (shares) {
		snapshot->shares.items = shares;
		snapshot->shares.capacity = kept;
	}
}

/* The counter is right. A ring may still have held entries from before it was first read. */
static void settle_function(const struct snapshot *snapshot, struct share *shares, size_t count)
{
	const struct snapshot_function *function = &snapshot->functions.items[shares->function];
	uint64_t sum = 0, excess;

	for (size_t i = 0; i < count; i++)
		sum += shares[i].figures.calls;
	excess = sum - MIN(sum, function->calls);
	for (struct share *share = shares; share < shares + count; share++) {
		const uint64_t cut = share->counted ? 0 : MIN(excess, share->figures.calls);

		share->figures.calls -= cut;
		excess -= cut;
		share->exact =
			function->exact &&
			(share->counted || (sum == function->calls && !snapshot->lost_events));
	}
}

void snapshot_settle(struct snapshot *snapshot)
{
	struct share *shares;

	units_settle(snapshot);
	if (!snapshot->shares.items)
		return;
	merge_shares(snapshot);
	shares = snapshot->shares.items;
	for (size_t first = 0, end = 0; first < snapshot->shares.count; first = end) {
		while (end < snapshot->shares.count &&
		       shares[end].function == shares[first].function)
			end++;
		settle_function(snapshot, shares + first, end - first);
	}
}
