/* SPDX-License-Identifier: GPL-2.0 */
/* How stubs tell the threads of a process apart, with no system call. */
#pragma once

#include "arch/runtime/layout.h"
#include "process/image.h"
#include "process/pause.h"

/* Fill in the key of @settings from what the paused threads show, or else from @image. */
int thread_key_choose(const struct pause *pause, int memory, const struct image *image,
		      struct runtime_settings *settings, struct error *error);

/*
 * Give a thread that has no thread pointer yet the anchor's block, so that stubs need not test for
 * that. Its C library replaces the pointer when it sets up its own.
 */
int thread_key_lend_block(struct pause *pause, int memory, const struct runtime_settings *settings,
			  uint32_t tid);
