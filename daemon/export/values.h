/* SPDX-License-Identifier: GPL-2.0 */
/* A function's captured values in JSON. */
#pragma once

#include "export/writer.h"
#include "profile/snapshot.h"

/* Adds "captures" to the item, if @function has any. */
void json_add_captures(struct writer *writer, const struct snapshot_function *function);
