/* SPDX-License-Identifier: GPL-2.0 */
/* The table of what differs between two recordings. */
#pragma once

#include "arguments.h"

/* Print the comparison in @fd. The two words name its sides. */
int changes_show(const struct arguments *arguments, int fd, struct error *error);
