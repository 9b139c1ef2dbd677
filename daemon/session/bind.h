/* SPDX-License-Identifier: GPL-2.0 */
/* Telling a watch's feed what each probe number means. */
#pragma once

#include "session/watch.h"

/* Bind the timed holds anew, since a tail jump may lead to any of them. Returns 0 or -ENOMEM. */
int bind_holds(const struct watch *watch);
