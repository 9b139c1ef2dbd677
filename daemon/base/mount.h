/* SPDX-License-Identifier: GPL-2.0 */
/* The kernel's own file systems, whether or not the host has mounted them. */
#pragma once

/*
 * A descriptor of the root of a mount of @type that is attached nowhere, or failing that of the
 * directory @usual. Returns the negative errno of the mount if there is neither.
 */
int mount_detached(const char *type, const char *usual);

static inline int mount_tracefs(void)
{
	/* The way through events/ fails if the directory is only an empty mount point. */
	return mount_detached("tracefs", "/sys/kernel/tracing/events/..");
}
