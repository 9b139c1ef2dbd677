/* SPDX-License-Identifier: GPL-2.0 */
/* Names listed under headings, such as functions under the reason that they share. */
#pragma once

#include "base/array.h"
#include "base/strings.h"
#include "terminal.h"

struct group {
	char *heading;
	struct strings names;
};

/* Zeroed groups are empty. */
struct groups {
	ARRAY(struct group) list;
};

void groups_clear(struct groups *groups);
#define groups_clearp groups_clear

/* Put @name under the heading "@what: @why". Returns 0 or -ENOMEM. */
int groups_add(struct groups *groups, const char *what, const char *why, const char *name);

/* On a terminal, only the first few names of each. */
void groups_print(const struct groups *groups, const struct screen *screen);
