// SPDX-License-Identifier: GPL-2.0
/* Sums the intervals of a range of time: those in the file, those that wait, and the current one.
 */
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/moment.h"
#include "profile/arithmetic.h"
#include "store/ledger.h"
#include "store/recording.h"

/* An interval ends a little after the round time that it aims at. */
#define LATENESS_NS (250 * NS_PER_MS)
#define LATENESS_SHARE 20

struct stretch {
	uint64_t start_ns, end_ns;
	size_t intervals;
};

struct reading {
	struct ledger *ledger;
	struct history_range range;
	const char *name;
	struct snapshot *sum, *recent; /* the second is all that is not in the file */
	struct stretch covered, known;
	uint64_t longest_ns; /* of those that reach into the range */
};

static void reading_clear(struct reading *reading)
{
	snapshot_free(reading->sum);
	snapshot_free(reading->recent);
}

#define reading_clearp reading_clear

static void extend(struct stretch *stretch, uint64_t start_ns, uint64_t end_ns)
{
	stretch->start_ns = stretch->intervals++ ? MIN(stretch->start_ns, start_ns) : start_ns;
	stretch->end_ns = MAX(stretch->end_ns, end_ns);
}

static bool is_wanted(struct reading *reading, uint64_t start_ns, uint64_t end_ns)
{
	const struct history_range *range = &reading->range;
	const uint64_t length_ns = end_ns - MIN(start_ns, end_ns);
	const uint64_t slack_ns = MIN(LATENESS_NS, length_ns / LATENESS_SHARE);

	extend(&reading->known, start_ns, end_ns);
	if (end_ns - (range->since_ns % NS_PER_S ? 0 : slack_ns) <= range->since_ns ||
	    start_ns + (range->until_ns % NS_PER_S ? 0 : slack_ns) >= range->until_ns)
		return false;
	reading->longest_ns = MAX(reading->longest_ns, length_ns);
	return !range->strict_end ||
	       end_ns - (range->until_ns % NS_PER_S ? 0 : slack_ns) <= range->until_ns;
}

/* Only an idle stretch can be cut to the range, since all its parts are alike. */
static struct snapshot trim(struct reading *reading, const struct snapshot *part, uint64_t end_ns)
{
	struct snapshot view = *part;

	if (interval_is_idle(part) && end_ns > part->started_ns) {
		const double length_ns = (double)(end_ns - part->started_ns);
		double kept;

		view.started_ns = MAX(part->started_ns, reading->range.since_ns);
		end_ns = MIN(end_ns, reading->range.until_ns);
		kept = (double)(end_ns - view.started_ns) / length_ns;
		view.duration_ns = (uint64_t)((double)part->duration_ns * kept);
		view.cost_ns = (uint64_t)((double)part->cost_ns * kept);
		view.residual_ns = (uint64_t)((double)part->residual_ns * kept);
		view.target_cpu_ns = (uint64_t)((double)part->target_cpu_ns * kept);
	}
	extend(&reading->covered, view.started_ns, end_ns);
	return view;
}

static int add_recent(struct reading *reading, const struct snapshot *part, uint64_t end_ns)
{
	struct snapshot view;

	if (strcmp(part->name, reading->name) != 0 || !is_wanted(reading, part->started_ns, end_ns))
		return 0;
	view = trim(reading, part, end_ns);
	return snapshot_merge(reading->recent, &view);
}

static int gather_recent(struct reading *reading, const struct snapshot *live, struct instant taken)
{
	CLEANUP(snapshot_free) struct snapshot *current = NULL;
	const struct ledger *ledger = reading->ledger;

	for (size_t i = 0; i < ledger->accounts.count; i++) {
		const struct account *account = &ledger->accounts.items[i];

		if (account->unwritten &&
		    add_recent(reading, account->unwritten, account->until.wall_ns) < 0)
			return -ENOMEM;
	}
	if (!live || !ledger->settings.enabled)
		return 0;
	return ledger_interval(ledger, live, taken, &current) ?:
		       add_recent(reading, current, taken.wall_ns);
}

static int gather_stored(struct reading *reading, const archived_list *list,
			 bool (*pause)(struct ledger *ledger), struct error *error)
{
	CLEANUP(summation_free) struct summation *summation = summation_new(reading->sum);

	if (!summation)
		return error_memory(error);
	for (size_t i = 0; i < list->count; i++) {
		const struct archived *entry = &list->items[i];
		CLEANUP(snapshot_free) struct snapshot *part = NULL;
		struct snapshot view;
		int r;

		if (!is_wanted(reading, entry->start_ns, entry->end.end_ns))
			continue;
		if (!pause(reading->ledger))
			return error_set(error, -ECANCELED, "start it again",
					 "xtraced is stopping");
		r = archive_read(&reading->ledger->archive, entry->profile, &part, error);
		if (r == -ENOENT)
			continue;
		if (r < 0)
			return r;
		view = trim(reading, part, entry->end.end_ns);
		if (summation_add(summation, &view) < 0)
			return error_memory(error);
	}
	if (reading->recent->name && summation_add(summation, reading->recent) < 0)
		return error_memory(error);
	summation_finish(summation);
	return 0;
}

static int explain_nothing(const struct reading *reading, const struct strings *names,
			   struct error *error)
{
	CLEANUP(free) char *list = strings_join(names, ", ");

	if (reading->longest_ns)
		return error_set(
			error, -ENOENT, "give a longer range",
			"the range holds no whole interval of '%s': they are %.0f s long there",
			reading->name, (double)reading->longest_ns / NS_PER_S);
	if (reading->known.intervals) {
		error_format(error, "", "'%s' has no history in that range", reading->name);
		error_remedy(error, "its history runs from %s to %s",
			     moment_format(reading->known.start_ns).text,
			     moment_format(reading->known.end_ns).text);
		return -ENOENT;
	}
	if (!names->count)
		return error_set(error, -ENOENT,
				 reading->ledger->settings.enabled ?
					 "start a session with 'xtracectl enable', or add a rule" :
					 "set 'enabled = yes' under [history], and reload",
				 "there is no history yet");
	error_format(error, "", "there is no history of '%s'", reading->name);
	error_remedy(error, "there is history of %s", list ?: "others");
	return -ENOENT;
}

/* The first note, since it says what all the figures are of. */
static int note_span(struct reading *reading)
{
	const struct stretch *covered = &reading->covered;
	CLEANUP(strings_clear) struct strings notes = {};

	if (strings_addf(&notes, "this is the history from %s to %s, in %zu interval%s",
			 moment_format(covered->start_ns).text, moment_format(covered->end_ns).text,
			 covered->intervals, covered->intervals == 1 ? "" : "s") < 0 ||
	    strings_add_all(&notes, &reading->sum->notes) < 0)
		return -ENOMEM;
	strings_clear(&reading->sum->notes);
	reading->sum->notes = notes;
	notes = (struct strings){};
	return 0;
}

int ledger_read(struct ledger *ledger, const struct history_read *read, struct instant taken,
		bool (*pause)(struct ledger *ledger), int *fd, struct error *error)
{
	CLEANUP(strings_clear) struct strings names = {};
	CLEANUP(array_free) archived_list list = {};
	CLEANUP(reading_clear)
	struct reading reading = { .ledger = ledger,
				   .range = read->range,
				   .sum = calloc(1, sizeof(struct snapshot)),
				   .recent = calloc(1, sizeof(struct snapshot)) };
	struct stat status;
	const bool has_file = stat(ledger->archive.path, &status) == 0 && status.st_size;
	int r = has_file ? archive_names(&ledger->archive, &names, error) : 0;

	reading.name = !*read->name && names.count ? names.items[0] : read->name;
	if (r == 0 && has_file)
		r = archive_list(&ledger->archive, reading.name, &list, error);
	if (r < 0)
		return r;
	/* Before the first pause, which moves what is recent to rows that the list lacks. */
	if (!reading.sum || !reading.recent || gather_recent(&reading, read->live, taken) < 0)
		return error_memory(error);
	r = gather_stored(&reading, &list, pause, error);
	if (r < 0)
		return r;
	if (!reading.covered.intervals)
		return explain_nothing(&reading, &names, error);
	r = read->vet ? read->vet(read->context, reading.sum, error) : 0;
	if (r < 0)
		return r;
	reading.sum->active = read->live && reading.recent->active;
	snapshot_free(TAKE_PTR(reading.recent));
	return note_span(&reading) < 0 ? error_memory(error) :
					 recording_write(reading.sum, fd, error);
}
