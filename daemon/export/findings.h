/* SPDX-License-Identifier: GPL-2.0 */
/* The answers of 'doctor' and of a dry run, as JSON in a memfd. */
#pragma once

#include "engine/checkup.h"
#include "process/process.h"
#include "profile/snapshot.h"

int findings_write(const struct findings *findings, int *fd, struct error *error);

/* @snapshot is that of a session that was only rehearsed, in the processes @pids. */
int rehearsal_write(const struct snapshot *snapshot, const struct tids *pids, int *fd,
		    struct error *error);
