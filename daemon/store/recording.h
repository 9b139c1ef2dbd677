/* SPDX-License-Identifier: GPL-2.0 */
/* A snapshot as an SQLite database (Documentation/recording.rst). Neither call opens a path. */
#pragma once

#include "base/error.h"
#include "profile/snapshot.h"

/* Stores in @fd a new memfd that holds the recording, positioned at its start. */
int recording_write(const struct snapshot *snapshot, int *fd, struct error *error);

/*
 * Reads the whole regular file or memfd @fd, whatever its position. The content may be hostile:
 * in the result every index is in range and every string that must exist does.
 */
int recording_read(int fd, struct snapshot **snapshot, struct error *error);

/* The same without the call tree, which is neither read nor checked. */
int recording_read_flat(int fd, struct snapshot **snapshot, struct error *error);
