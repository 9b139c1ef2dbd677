/* SPDX-License-Identifier: GPL-2.0 */
/* A tree in the making, with one node for each path of functions. */
#pragma once

#include "base/map.h"
#include "profile/snapshot.h"

#define MAX_PATHS (1U << 21)

/* Zeroed paths are empty. */
struct paths {
	ARRAY(struct snapshot_node) nodes;
	struct map places; /* from parent and function to a node's index plus 1 */
};

/*
 * Move *@place, which may be NODE_NO_PARENT, to its child for @function, made if need be. Returns
 * 0, -ENOMEM, or -E2BIG past MAX_PATHS.
 */
int paths_descend(struct paths *paths, uint32_t function, uint32_t *place);

/* The same without making one. Returns whether there is such a child. */
bool paths_find(const struct paths *paths, uint32_t function, uint32_t *place);

void paths_clear(struct paths *paths);
#define paths_clearp paths_clear
