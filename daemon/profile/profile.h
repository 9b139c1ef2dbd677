/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The aggregator: events in; times, histograms and a call tree out. Its memory does not depend on
 * the number of calls. It takes no lock: callers hold the reader lock.
 */
#pragma once

#include "engine/event.h"
#include "profile/snapshot.h"

/* The timings of one tracing session. Functions are numbered from 0 as they are added. */
struct profile;

struct profile *profile_new(void);
void profile_free(struct profile *profile);
DEFINE_CLEANUP(struct profile *, profile_free)

/* Before any event: keep a tree only beneath the roots that are @named in bindings, or @chosen. */
void profile_use_roots(struct profile *profile, bool named, bool chosen);

/* Make functions 0 to @count - 1 exist. Returns 0 or -ENOMEM. */
int profile_reserve(struct profile *profile, uint32_t count);

/*
 * Fill in the zeroed timing fields of @snapshot's functions, which the caller has listed in the
 * profile's order, its lost_events, owners and shares and, if @tree, its nodes and timelines.
 * Returns 0 or -ENOMEM.
 */
int profile_fill(const struct profile *profile, struct snapshot *snapshot, bool tree);

/* Past either cap, further calls go to OWNER_OTHER. */
#define OWNERS_MAX 32768U
#define SHARES_MAX 32768U

/* The owner that stands for the process which has @pid now, or had it last. It reads /proc. */
uint32_t profile_owner(struct profile *profile, uint32_t pid);

/* The owner for a feed of that process alone, which is in systemd's @unit; NULL for none. */
uint32_t profile_enrol(struct profile *profile, uint32_t pid, const char *unit);

/*
 * Once that feed is freed and its calls are credited. Sooner or later the owner's figures are
 * folded into those of its unit, and show as OWNER_OTHER's.
 */
void profile_retire(struct profile *profile, uint32_t owner);

/*
 * Credit @owner with @calls from counters of its own: for good, or only in a filled @snapshot.
 * Without memory they stay unattributed.
 */
void profile_count(struct profile *profile, uint32_t owner, uint32_t function, uint64_t calls,
		   struct snapshot *snapshot);

/* Once all calls are in @snapshot: order its shares, and hold them against the functions' calls. */
void snapshot_settle(struct snapshot *snapshot);

/* Pairs the events of one attachment into one profile, which must outlive it. */
struct feed;

struct feed *feed_new(struct profile *profile);
/* Before any event: all are @owner's, whose calls profile_count() gives. See thread_pid(). */
void feed_own(struct feed *feed, uint32_t owner);
/* Calls in flight get no duration. */
void feed_free(struct feed *feed);

#define FUNCTION_UNTRACED UINT32_MAX

/* What a session wants of one function besides its times. */
struct treatment {
	bool root;
	uint8_t captures; /* CAPTURE_BIT()s. Another session's can arrive too, and are ignored. */
	uint64_t slow_ns; /* keep the timeline of a call that takes longer; 0 for none */
};

/* What a probe's number means to a profile. */
struct binding {
	uint32_t function;
	bool return_probe; /* it has no tail events, and its exit comes when its chain returns */
	bool in_kernel;
	struct treatment treatment;
	uint64_t address, size; /* of its code in the target */
	const uint32_t *tails;	/* the function of each tail target, or FUNCTION_UNTRACED; copied */
	size_t n_tails;
};

/* Events of numbers that are not bound are ignored. Binding again replaces. */
int feed_bind(struct feed *feed, uint32_t number, const struct binding *binding);
void feed_unbind(struct feed *feed, uint32_t number);
/* Ignore the events of a bound number for now, or heed them again. Its open calls get no duration.
 */
void feed_mute(struct feed *feed, uint32_t number, bool muted);

/* As in struct sink, with @key for the thread. Without memory, events count as lost. */
void feed_events(struct feed *feed, uint64_t key, const struct event *events, size_t count);
void feed_loss(struct feed *feed, uint64_t key, uint64_t count);
void feed_thread_end(struct feed *feed, uint64_t key);
