/* SPDX-License-Identifier: GPL-2.0 */
/* How stubs tell the threads of a process apart, with no system call. */
#pragma once

#include "engine/direct/way.h"

/* -ENOTSUP unless every thread has a control block that stubs can read. */
int thread_key_check(const struct visit *visit);

/* Fill in the key of @settings from what the threads show, or else from @image. */
int thread_key_choose(const struct visit *visit, const struct image *image,
		      struct runtime_settings *settings);

/*
 * Give a paused thread that has no thread pointer yet the anchor's block, so that stubs need not
 * test for that. Its C library replaces the pointer when it sets up its own.
 */
int thread_key_lend_block(const struct visit *visit, uint32_t tid);
