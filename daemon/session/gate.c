// SPDX-License-Identifier: GPL-2.0
#include "session/gate.h"

#include <string.h>

/* The loader is a file of its own, or part of a static program. */
static const struct image *find_loader(const struct tracee *tracee)
{
	for (size_t i = 0; i < tracee->files.count; i++) {
		const struct image *image = tracee->files.items[i]->image;

		if (image && !image->gone && strncmp(basename(image->path), "ld-", 3) == 0)
			return image;
	}
	return tracee_program(tracee);
}

int gate_set(struct tracee *tracee, int socket, struct error *error)
{
	const struct engine *engine = tracee->attachment->engine;
	const struct image *loader = find_loader(tracee);
	const struct strings patterns = { .items = (char *[]){ LOADER_HOOK }, .count = 1 };
	const struct strings none = {};
	const struct selector selector = { .patterns = &patterns, .excludes = &none };
	CLEANUP(array_free) struct selection hook = {};
	int r;

	if (!engine->gate || !loader)
		return 0;
	r = object_select(loader->object, &selector, &hook, NULL, error);
	if (r < 0)
		return r;
	if (!hook.count || hook.items[0]->uncountable)
		return error_set(error, -ENOTSUP, "name the library with LD_PRELOAD",
				 "%s has no " LOADER_HOOK " to watch", loader->path);
	tracee_lock(tracee);
	r = engine->gate(tracee->attachment, loader, hook.items[0], socket, error);
	tracee_unlock(tracee);
	return r;
}

bool gate_admit(const struct tracee *tracee)
{
	const struct engine *engine = tracee->attachment->engine;

	return !engine->admit || engine->admit(tracee->attachment);
}
