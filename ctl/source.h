/* SPDX-License-Identifier: GPL-2.0 */
/* What a reading verb reads: a session of the service, or a recording through a private daemon. */
#pragma once

#include "client.h"

/* Opens @client, and exports what @arguments name. */
int source_export(struct client *client, const struct arguments *arguments, const char *format,
		  int *fd, struct error *error);

/* Open @path for a private daemon to read. "-" is standard input. */
int source_open_recording(const char *path, int *fd, struct error *error);

/* As source_export(), and then the summary of the same results in @status, unless that is NULL. */
int source_export_with_status(struct client *client, const struct arguments *arguments,
			      const char *format, int *fd, int *status, struct error *error);
