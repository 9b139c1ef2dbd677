/* SPDX-License-Identifier: GPL-2.0 */
/* What a tracing session has found so far. It outlives the processes and the probes. */
#pragma once

#include "base/map.h"
#include "engine/engine.h"
#include "profile/profile.h"

struct results {
	/* Every field but the timings and the tree. Its calls are those of finished probes. */
	struct snapshot *base;
	struct profile *profile;
	struct map rows;     /* by a function's identity; holds its index + 1 */
	struct map skipped;  /* the same, as a set */
	struct map objects;  /* by file name, for those with rows; holds enum object_fate */
	struct map attempts; /* by row + 1, for the kernel's; holds enum attempt */
	struct strings engines, ways_in, reasons; /* those that have led to a probe */
	bool incomplete;			  /* any row may lack calls */
	bool curtailed;				  /* the host's policy has kept something from it */
	bool blind;				  /* a library may have been loaded unseen */
};

int results_init(struct results *results);
void results_clear(struct results *results);

/* The index of the row of @function, which all processes share. Adds it if need be. */
int results_row(struct results *results, const struct image *image, const struct function *function,
		uint32_t *row);

/* List @function as matched but not traced. If it is traced elsewhere, its row is not exact. */
int results_skip(struct results *results, const struct image *image,
		 const struct function *function, const char *reason);

/* Whether the kernel has taken the probe of @row. Some refusals show only in the attempt. */
void results_note_attempt(struct results *results, uint32_t row, bool taken);

/* Remove the rows whose probes were only ever refused. That renumbers the rest, so it comes last.
 */
int results_drop_refused(const struct results *results, struct snapshot *snapshot);

/* The file at @path has run untraced, so its rows are not exact. */
void results_doubt_object(struct results *results, const char *path);

/* The same, also for the rows that it has yet to get. */
void results_doubt_for_good(struct results *results, const char *path);

/* The file at @path has been unloaded. */
void results_note_unload(struct results *results, const char *path);

/* @attachment has got a probe, and was taken for @reason. The snapshot names every such engine. */
void results_note_engine(struct results *results, const struct attachment *attachment,
			 const char *reason);

/* Tell the user something, once. */
void results_note(struct results *results, const char *format, ...) PRINTF(2, 3);

/* A copy with the timings filled in. */
int results_snapshot(const struct results *results, bool tree, struct snapshot **snapshot);
