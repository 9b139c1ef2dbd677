/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Checks a parser's answers and builds the daemon's structures from them. The file may have taken
 * the child over, so nothing is believed. -EBADMSG for an answer that breaks a rule.
 */
#pragma once

#include "base/map.h"
#include "object/object.h"
#include "object/protocol.h"
#include "object/wire.h"

/* All that is known of one object. A zeroed one is empty. */
struct facts {
	struct object_info info;
	char build_id[2 * BUILD_ID_MAX + 1];
	struct segment *segments;
	struct map functions; /* by address */
	struct map claimed;   /* which bytes lie in windows: a bit mask for each 64 of them */
};

void facts_clear(struct facts *facts);

/* The executable segment whose bytes in the file include these @size at @address, or NULL. */
const struct segment *facts_find_code(const struct facts *facts, uint64_t address, uint64_t size);

int answer_read_info(struct wire *wire, uint64_t file_size, struct facts *facts);

/* Functions that @facts does not have yet are added to it. */
int answer_read_selection(struct wire *wire, struct facts *facts, bool *matched, size_t n_patterns,
			  struct selection *selection);
