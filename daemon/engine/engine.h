/* SPDX-License-Identifier: GPL-2.0 */
/* The one interface of the three engines. Every call belongs to the control thread. */
#pragma once

#include "engine/event.h"
#include "process/image.h"
#include "process/process.h"

enum probe_level {
	PROBE_OFF,
	PROBE_COUNT, /* the entry site counts */
	PROBE_TIME,  /* it counts, and every site sends events */
};

enum exit_style {
	EXITS_SITE,   /* at the function's own exit and tail sites */
	EXITS_RETURN, /* by a return probe, which swaps the return address */
};

#define PATCHED_BY_ANOTHER \
	"its code differs from the file's: a debugger, another tracer or the program itself has patched it"

/* One function in one attachment. The caller owns it, and keeps it while it is armed. */
struct probe {
	const struct image *image;
	const struct function *function;
	enum exit_style exits;
	enum probe_level wanted;
	uint8_t wanted_captures; /* CAPTURE_BIT()s; a change is a reason to arm it again */

	/* The engine's part, zero at first. */
	enum probe_level level;
	uint8_t captures;
	uint32_t number; /* in its events; unique among the attachment's probes */
	bool numbered;
	const char *refusal; /* static text: why @level stayed below @wanted */
	bool missed;	     /* something else has undone it, so calls may have gone uncounted */
	void *data;	     /* NULL again once the probe is off */
};

static inline bool probe_is_settled(const struct probe *probe)
{
	return probe->wanted == probe->level && probe->wanted_captures == probe->captures;
}

/* An engine's hold on one process, until that exits or calls exec. Engines embed it. */
struct attachment {
	const struct engine *engine;
	const struct process *process; /* NULL if it is file-wide, or in the kernel */
	struct sink *sink;
	const char *way_in; /* static text for status: "ptrace", "multi-uprobe links" */
	uint64_t pause_ns;  /* the longest time for which it stopped the process */
	uint64_t ring_bytes;
};

/* The dynamic loader calls this once it has mapped or unmapped libraries, before they run. */
#define LOADER_HOOK "_dl_debug_state"

struct knock {
	pid_t pid, tid;
};

struct engine {
	const char *name;
	bool has_return_probes;
	/*
	 * It writes jumps to its stubs into the process. So it needs windows, a library that is
	 * mapped anew has lost its probes, and stubs run on the process's stacks.
	 */
	bool patches_code;
	bool reuses_numbers; /* by itself, so a caller must not hand on those of old probes */

	/*
	 * Optional. Why the engine cannot bring @function to @level in any process, beyond the
	 * reasons that the function itself gives; or NULL. Static text.
	 */
	const char *(*objection)(const struct function *function, enum probe_level level);

	/* Whether this host and user can use the engine. */
	int (*check)(struct error *error);

	/*
	 * Changes nothing in the process yet. The trap engines also take a NULL @process: the
	 * probes then fire in every process but this one that maps their image's file, now or
	 * later. Such an image needs only its object, fd and path, and return probes are refused.
	 */
	int (*attach)(const struct process *process, struct sink *sink,
		      struct attachment **attachment, struct error *error);

	/* Optional. Probes in the kernel, for the calls of @filter, or for all if that is NULL. */
	int (*attach_kernel)(const struct process *filter, struct sink *sink,
			     struct attachment **attachment, struct error *error);

	/* Optional, for a dry run: whether arm() could stop @process. */
	int (*check_pause)(const struct process *process, struct error *error);

	/* Set the number of each of @probes that has none. Fails past the engine's limit. */
	int (*number)(struct attachment *attachment, struct probe *const *probes, size_t count,
		      struct error *error);

	/*
	 * Bring each of @probes to its wanted level, in one batch. A probe that cannot be raised
	 * keeps its level and gets a refusal; that is no failure. After a failure, the levels say
	 * what is armed. Going from counting to timing, or back, misses no call and counts none
	 * twice. Lowering succeeds if the process has exited or the image is gone. Once a probe is
	 * off, the code that it touched equals the file's.
	 */
	int (*arm)(struct attachment *attachment, struct probe *const *probes, size_t count,
		   struct error *error);

	/*
	 * Read the running totals of calls, of which only differences have meaning. Works from
	 * numbering until detach, also for a probe that is off and after the process has exited.
	 */
	int (*count)(struct attachment *attachment, struct probe *const *probes, size_t count,
		     uint64_t *calls);

	/* Deliver to the sink every event and loss that happened before this call. */
	void (*flush)(struct attachment *attachment);

	/* Free the attachment, whose probes are all off. The sink hears no more. */
	void (*detach)(struct attachment *attachment);

	/*
	 * Optional, and for a held process. From now on a thread that enters @function waits there,
	 * and a struct knock is sent to the datagram @socket, until admit() or the daemon's death.
	 */
	int (*gate)(struct attachment *attachment, const struct image *image,
		    const struct function *function, int socket, struct error *error);
	/* Returns false if a thread has stopped waiting since the last call, and so ran unseen. */
	bool (*admit)(struct attachment *attachment);
};

extern const struct engine engine_kmod, engine_bpf, engine_direct;

/*
 * The direct engine with the module as its way in, so it stops nothing. It has the same name.
 * Its attach() fails, with the cause, for a process that it must not or cannot change.
 */
extern const struct engine engine_direct_module;

/* The code of the events of @site. */
static inline uint32_t site_event_code(const struct site *site)
{
	switch (site->role) {
	case SITE_ENTRY:
		return EVENT_ENTRY;
	case SITE_EXIT:
		return EVENT_EXIT;
	case SITE_LOOP:
		return EVENT_LOOP;
	case SITE_TAIL:
		if (site->tail < EVENT_CODES - EVENT_TAIL_FIRST)
			return EVENT_TAIL_FIRST + site->tail;
		return EVENT_TAIL_UNKNOWN;
	default:
		return EVENT_TAIL_UNKNOWN;
	}
}
