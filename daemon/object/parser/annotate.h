/* SPDX-License-Identifier: GPL-2.0 */
/* All that is said of a selection besides its sites. */
#pragma once

#include "object/parser/catalog.h"
#include "object/wire.h"

/*
 * Give @selected its places, and put the remarks of object/protocol.h in @answer. A pattern that
 * names a function without code becomes @matched. Returns 0 or -ENOMEM.
 */
int annotate(struct binary *binary, struct catalog *selected, const struct selector *selector,
	     bool is_program, bool *matched, struct message *answer);
