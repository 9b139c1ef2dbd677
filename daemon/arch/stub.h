/* SPDX-License-Identifier: GPL-2.0 */
/* Stubs: the code to which a patched window jumps. Addresses here are those of the process. */
#pragma once

#include <stdbool.h>

#include "arch/runtime/layout.h"
#include "arch/site.h"

/* The routines that stubs call. It starts with a struct runtime_head. */
extern const uint8_t runtime_code[], runtime_code_end[];

/* How far a stub may be from its window, and from the code around that. */
extern const uint64_t stub_reach;
/* How much of its object that is, on either side. */
extern const uint64_t stub_surroundings;

#define STUB_MAX 768
/* The most that stub_place() skips. */
#define STUB_GAP_MAX 256
#define STUB_HITS_MAX 8

/* A landing is a jump to a stub, for a window whose own jump may only go to very few places. */
#define LANDING_SIZE 5
#define LANDING_PERIOD (1U << 16) /* how far apart those places are */

/* The codes of events that hold data, and the index that a result has among the values. */
#define STUB_CODE_VALUE_HIGH 4
#define STUB_CODE_VALUE 5
#define STUB_CODE_CALLER 6
#define STUB_RESULT 6

struct stub_hit {
	const struct site *site;
	uint32_t request; /* a tag and HIT_ bits */

	/* What an unconditional hit with an event sends besides it. */
	uint8_t arguments; /* a bit for each, after the event */
	bool result;	   /* before it */
	bool caller;	   /* before it */
};

struct stub_plan {
	const struct window *window;
	uint64_t bias;
	uint64_t address; /* from stub_place() */
	uint64_t landing; /* from stub_place_landing(), or 0 */
	uint64_t runtime;
	struct runtime_settings settings;
	struct stub_hit hits[STUB_HITS_MAX]; /* the entry first */
	size_t n_hits;
};

#define STUB_NOT_MOVED UINT16_MAX

/* The most that one store can change in code that threads are running. */
#define TOGGLE_MAX 4
extern const size_t toggle_size;

/* Whether a write to /proc/PID/mem is sure to be that one store. A switch does not depend on it. */
bool toggle_survives_copy(void);

/* The places at which a stub can be held back. Each is one toggle. */
enum stub_switch {
	SWITCH_BYPASS, /* when thrown, the stub only runs the window's code */
	SWITCH_MUTE,   /* it counts, and sends no events; only where it does both */
	SWITCHES,
};

struct toggle {
	bool present;
	uint8_t offset; /* in the stub */
	uint8_t normal[TOGGLE_MAX], thrown[TOGGLE_MAX];
};

struct stub {
	struct toggle switches[SWITCHES];
	size_t size;
	/* For each instruction of the window, by its offset: where the stub goes on with it. */
	uint16_t moved[WINDOW_MAX];
	uint8_t code[STUB_MAX];
	uint8_t landing[LANDING_SIZE];
};

#define JUMP_MAX 6

/* The bytes that lead into a stub. */
struct stub_jumps {
	uint8_t size, hop_size;
	uint8_t code[JUMP_MAX];	    /* at the window */
	uint8_t hop_code[JUMP_MAX]; /* at its hop */
};

/* The first address from @from on that suits the stub of the window. */
uint64_t stub_place(const struct window *window, uint64_t bias, uint64_t from);

/* The same for its landing; 0 if it needs none. */
uint64_t stub_place_landing(const struct window *window, uint64_t bias, uint64_t from);

/*
 * Whether the patched window does what the file's code does, once its first @toggle_size bytes
 * alone are the file's again.
 */
bool stub_can_unhook(const struct window *window);

/* Whether the processor lets a jump and the instruction @original take turns under running threads.
 */
bool stub_may_swap_running(const uint8_t *original);

/* Whether @code starts with a debugger's or a uprobe's breakpoint. */
bool stub_is_breakpoint(const uint8_t *code);

/* An empty function with an entry and an exit sled, at address 0, on which to measure stubs. */
#define SAMPLE_WINDOWS 2
extern const struct window stub_sample[SAMPLE_WINDOWS];

/* -EINVAL if the window holds something that cannot be moved, -ERANGE if it is out of reach. */
int stub_build(const struct stub_plan *plan, struct stub *stub, struct stub_jumps *jumps);

/* The most that stub_place() and stub_build() take for @plan, wherever the stub comes to lie. */
size_t stub_room(const struct stub_plan *plan);

/* A request for another event of the probe of @hit. */
uint32_t stub_data_request(const struct stub_hit *hit, uint32_t code);

/* Make @muted do only the counting of @plan. Returns whether there is any, and events besides. */
bool stub_plan_muted(const struct stub_plan *plan, struct stub_plan *muted);
