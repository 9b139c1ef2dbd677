/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A tracing session's results at one moment, as plain data that it owns. Everything that is
 * stored, reported or exported starts from one. Strings may hold any bytes.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"
#include "base/strings.h"
#include "profile/timeline.h"

/* Who a function is. */
struct label {
	char *name;
	char *symbol;		/* the linker name */
	struct strings aliases; /* the other names of its address */
	char *object;
	char *build_id;	  /* empty without one */
	uint64_t address; /* in the object */
	char *file;	  /* NULL without debug information */
	uint32_t line;
	bool inlined; /* the row of an inlined copy, which can only be counted */
	struct strings
		inlined_into;	 /* functions with inlined copies, whose calls are not counted */
	_Atomic size_t *sharers; /* how many labels have these strings; NULL unless it is a copy */
};

/* The strings of a copy must not change: copies of it share them, across threads too. */
int label_copy(struct label *to, const struct label *from);
void label_clear(struct label *label);

/* The calls whose duration falls in one bucket of profile/histogram.h. */
struct bucket {
	uint32_t index;
	uint64_t calls;
};

/* How often an argument or result had one value. Calls and doubts sum to all that were seen. */
struct value_count {
	uint32_t capture; /* enum capture */
	uint64_t value;
	uint64_t calls;
	uint64_t doubt; /* calls whose values were not kept, and may have been this one */
};

/* How a budget lets a function be traced. Recordings hold these numbers. */
enum pace {
	PACE_FULL,    /* as it was asked for */
	PACE_COUNTED, /* every call is counted, and timed only in short windows */
	PACE_SAMPLED, /* armed only in short windows, so its calls are an estimate */
	PACES,
};

struct snapshot_function {
	struct label label;
	uint64_t calls;	   /* counted at the site */
	bool exact;	   /* false if calls may have been missed */
	uint32_t pace;	   /* enum pace: the furthest that it has been stepped down */
	uint32_t pace_now; /* the furthest among its processes at this moment */
	char *untimed;	   /* why it is only counted, though timing was asked for; or NULL */

	uint64_t timed_calls;
	uint64_t unwound_calls;	  /* left by an exception or longjmp: no duration */
	uint64_t cut_calls;	  /* timed only up to a tail jump into untraced code */
	uint64_t estimated_calls; /* timed through a tail jump whose target was not seen */
	uint64_t total_ns;	  /* recursion counts once */
	uint64_t self_ns;
	uint64_t min_ns, max_ns;
	ARRAY(struct bucket) buckets;	  /* those in use, by rising index */
	ARRAY(struct value_count) values; /* by rising capture, then the most frequent first */
};

/* What a row of a report shows. */
struct figures {
	uint64_t calls, timed_calls, unwound_calls, cut_calls, estimated_calls;
	uint64_t total_ns, self_ns;
	uint64_t p50_ns, p99_ns, max_ns;
};

/* A process. Two may have had the same pid. */
struct owner {
	uint32_t pid;	 /* 0 for idle tasks and interrupts */
	uint64_t start;	 /* from process_start_time() */
	char *command;	 /* NULL if it was gone before that could be read */
	uint64_t serial; /* in a live session, tells it from others that have had its place */
};

/* The owner of the shares past a profile's caps. */
#define OWNER_OTHER UINT32_MAX

/* One process's part of a function's figures. The parts hold all its times, but may lack calls. */
struct share {
	uint32_t function;
	uint32_t owner;
	bool counted; /* the calls are from the process's own counter, not from events */
	bool exact;
	struct figures figures;
};

static inline bool share_has_times(const struct share *share)
{
	return share->figures.timed_calls || share->figures.unwound_calls;
}

/* The upper bounds of the few buckets that are kept per unit. One more has no bound. */
#define BAND_BOUNDS 12
extern const uint64_t band_bounds_ns[BAND_BOUNDS];

/* Figures that only rise, and that add up. */
struct counters {
	uint64_t calls;
	uint64_t total_ns, self_ns;
	uint64_t floor_ns; /* no more than the sum of the durations, recursive calls included */
	uint64_t bands[BAND_BOUNDS + 1]; /* the timed calls */
};

void counters_add(struct counters *sum, const struct counters *part);

/* Of processes outside any unit, and of probes that are not tied to a process. */
#define UNIT_NONE 0U

/* One systemd unit's part of a function's figures. The parts add up to the whole. */
struct portion {
	uint32_t function;
	uint32_t unit; /* UNIT_NONE, or the index of its name + 1 */
	struct counters counters;
};

#define NODE_NO_PARENT UINT32_MAX
/* The function of the node that takes the calls past the tree's cap. */
#define NODE_OTHER UINT32_MAX

/* A calling context. A parent comes before its children. */
struct snapshot_node {
	uint32_t parent;
	uint32_t function;
	uint64_t calls;	  /* entries seen in the event stream */
	uint64_t self_ns; /* its total is the sum of this over its subtree */
	bool estimated;	  /* its parent is a guess: a stack switch, an indirect tail jump, a loss */
	bool recursive;	  /* deeper calls of the function are folded into it */
	uint32_t site;	  /* the offset in the parent's function that its calls return to, or 0 */
};

/* A function that matched and is not traced. */
struct skipped {
	char *name;
	char *object;
	char *reason;
};

struct snapshot {
	char *name;
	struct strings targets;
	char *engine;
	char *engine_reason; /* why that engine was taken */
	char *way_in;
	bool active;
	bool count_only;
	uint64_t started_ns; /* CLOCK_REALTIME */
	uint64_t duration_ns;
	uint64_t processes; /* how many it has covered */
	uint64_t sites;
	uint64_t lost_events;
	uint64_t pause_ns;	/* the longest stop of a process */
	uint64_t ring_bytes;	/* held now */
	bool is_rule;		/* the configuration has started it, under the rule's name */
	const char *rule_state; /* a constant, while the configuration has the rule; or NULL */
	uint32_t budget_ppm;	/* millionths of the target's CPU time; 0 without a budget */
	uint64_t cost_ns;	/* CPU time that tracing has taken, in the target and the daemon */
	uint64_t residual_ns; /* on top of that: what sites cost that are off and cannot be removed
			       */
	uint64_t target_cpu_ns; /* the CPU time of its processes, where a budget has watched them */
	struct strings notes;	/* what the user should know, as sentences without a full stop */
	ARRAY(struct skipped) skipped;
	ARRAY(struct snapshot_function) functions;
	ARRAY(struct snapshot_node) nodes;
	struct timelines timelines;
	uint64_t *inverted_totals; /* of the nodes, if export/callers.h has made them; else NULL */
	struct strings units;	   /* these two only in the snapshot of a live session */
	ARRAY(struct portion) portions;
	ARRAY(struct owner) owners;
	ARRAY(struct share) shares; /* by rising function */
	bool unsplit;		    /* it is from a recording whose format has no shares */
};

/* Frees a snapshot from calloc(), however little of it is filled. */
void snapshot_free(struct snapshot *snapshot);
DEFINE_CLEANUP(struct snapshot *, snapshot_free)

/* The duration below which @fraction of the timed calls lie, within 2%; 0 without any. */
uint64_t snapshot_percentile(const struct snapshot_function *function, double fraction);

/* A time of the timed calls, scaled up to all calls if a budget has timed them only in windows. */
uint64_t snapshot_project(const struct snapshot_function *function, uint64_t ns);

struct figures snapshot_figures(const struct snapshot_function *function);

/* Add all of @part's numbers but its buckets to @sum, whose min_ns starts at UINT64_MAX. */
void snapshot_add(struct snapshot_function *sum, const struct snapshot_function *part);
