/* SPDX-License-Identifier: GPL-2.0 */
/* A report with its calls grouped by process or by object. */
#pragma once

#include "export/order.h"
#include "export/writer.h"

/* Write the list "rows". @order has its functions. A lack of memory shows in @writer. */
void split_write_pids(struct writer *writer, const struct snapshot *snapshot,
		      const struct order *order);
void split_write_objects(struct writer *writer, const struct snapshot *snapshot,
			 const struct order *order);
