/* SPDX-License-Identifier: GPL-2.0 */
/* One of the many profiles of a history, to and from its rows. The caller has a transaction. */
#pragma once

#include "base/error.h"
#include "profile/snapshot.h"
#include "store/schema.h"

/* These two return SQLite's status. */
int rows_create_tables(sqlite3 *db, int application_id);
int rows_write(sqlite3 *db, uint64_t profile, const struct snapshot *snapshot,
	       const struct interval_end *end);

/* Checks as much as recording_read() does. */
int rows_read(sqlite3 *db, uint64_t profile, struct snapshot **snapshot, struct error *error);
