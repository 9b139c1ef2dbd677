/* SPDX-License-Identifier: GPL-2.0 */
/* What uprobes cost on this host, on either trap engine. For the control thread. */
#pragma once

#include "arch/trap.h"
#include "engine/engine.h"

/* Nanoseconds. */
struct trap_costs {
	double trap[TRAP_KINDS];
	double return_probe; /* on top of the trap at the entry */
	double event;	     /* on top of the trap that sends it */
};

/* One function for each kind of trap, and one for a return probe. */
#define SPECIMEN_RETURN TRAP_KINDS
#define SPECIMENS (TRAP_KINDS + 1)

/* Probes on the daemon's own code. The image has no object: its addresses are file offsets. */
struct specimens {
	struct process *process;
	struct image image;
	struct site sites[SPECIMENS];
	struct function functions[SPECIMENS];
	struct probe probes[SPECIMENS];
};

int specimens_new(struct specimens **result);
void specimens_free(struct specimens *specimens);
DEFINE_CLEANUP(struct specimens *, specimens_free)

/*
 * Time the specimens, or take the defaults unless they are @armed. An event costs @event_part of an
 * emulated trap.
 */
struct trap_costs trap_costs_measure(bool armed, double event_part);

/* The prices of one attachment's probes, by number. Zero it, and free @items. */
struct trap_prices {
	struct known_price *items;
	size_t count;
	size_t capacity;
};

struct price trap_price(struct trap_prices *prices, const struct trap_costs *costs,
			const struct probe *probe);
