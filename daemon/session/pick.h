/* SPDX-License-Identifier: GPL-2.0 */
/* From a session's targets and options to the holds of a watch. */
#pragma once

#include "session/watch.h"

/* The functions that @target picks from @file. */
int pick_functions(const struct watch *watch, const struct loaded *file, struct target *target,
		   struct selection *selection, struct error *error);

/* Add holds and omissions for the files that the watch has yet to go through. */
int pick_from_new_files(struct watch *watch, struct error *error);

/* Why @function can only be counted here, or NULL. */
const char *pick_why_untimable(const struct watch *watch, const struct function *function);

/* Mark the holds that the host denies now, and list their functions as skipped. */
int pick_mark_denied(struct watch *watch, struct error *error);
