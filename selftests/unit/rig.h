/* SPDX-License-Identifier: GPL-2.0 */
/* A profile with one feed, for tests that make up their events. */
#pragma once

#include "profile/profile.h"

/* Probe N is function N. Its tail target T is function T, and the one after those is untraced. */
#define RIG_TAILS 8
#define RIG_UNTRACED RIG_TAILS

struct rig {
	struct profile *profile;
	struct feed *feed;
	uint32_t n_functions;
	struct snapshot *snapshot; /* from the last rig_look() */
};

void rig_init(struct rig *rig, uint32_t n_functions);
void rig_bind(struct rig *rig, uint32_t function, bool return_probe);
void rig_clear(struct rig *rig);
#define rig_clearp rig_clear

/* Takes a snapshot, and checks what must hold after any events at all. */
const struct snapshot *rig_look(struct rig *rig);

static inline struct event rig_event(uint64_t time_ns, uint32_t function, uint32_t code,
				     uint64_t sp)
{
	return (struct event){ time_ns, event_word(sp, event_tag(function, code)) };
}
