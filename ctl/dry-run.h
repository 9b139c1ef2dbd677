/* SPDX-License-Identifier: GPL-2.0 */
/* enable --dry-run. */
#pragma once

#include "client.h"

int dry_run(struct client *client, const struct arguments *arguments, struct error *error);
