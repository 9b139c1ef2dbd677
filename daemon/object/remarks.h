/* SPDX-License-Identifier: GPL-2.0 */
/* What the answer to a selector holds besides functions with code. */
#pragma once

#include "base/array.h"
#include "object/answer.h"

/* A zeroed one is empty. */
struct remarks {
	struct strings notes;
	ARRAY(struct ifunc_choice) choices;
	struct selection codeless; /* owned by the facts */
};

int remarks_read(struct wire *wire, struct facts *facts, struct remarks *remarks);
void remarks_clear(struct remarks *remarks);

/* Whether @function was picked only as an IFUNC's implementation, and the process has another. */
bool remarks_rule_out(const struct remarks *remarks, const struct function *function,
		      const struct lookup *lookup);
