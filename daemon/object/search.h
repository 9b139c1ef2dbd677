/* SPDX-License-Identifier: GPL-2.0 */
/* Where an object's separate debug file may be. */
#pragma once

#include <sys/stat.h>

#include "object/object.h"

struct search {
	const char *build_id;	    /* empty without one */
	const char *link;	    /* the file name in .gnu_debuglink, or NULL */
	const struct strings *dirs; /* the user's, or NULL */
	const struct lookup *lookup;
	uid_t owner; /* of the object */

	/* Returns 1 to take the file, 0 to go on, or a negative errno. */
	int (*try)(void *context, int fd, const struct stat *status, const char *path);
	void *context;
};

/* Sets @fd to the first file that is taken, or to -1. Returns 0 or a negative errno. */
int search_debug_file(const struct search *search, int *fd);
