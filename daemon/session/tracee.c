// SPDX-License-Identifier: GPL-2.0
#include "session/tracee.h"

#include <string.h>

#include "process/memory.h"

static struct tracee *tracee_of(struct sink *sink)
{
	return CONTAINER_OF(sink, struct tracee, sink);
}

static void share_events(struct sink *sink, uint64_t thread, const struct event *events,
			 size_t count)
{
	const struct listener *listener;

	LIST_FOREACH(listener, &tracee_of(sink)->listeners, link)
		if (listener->feed)
			feed_events(listener->feed, thread, events, count);
}

static void share_loss(struct sink *sink, uint64_t thread, uint64_t count)
{
	const struct listener *listener;

	LIST_FOREACH(listener, &tracee_of(sink)->listeners, link)
		if (listener->feed)
			feed_loss(listener->feed, thread, count);
}

static void share_thread_end(struct sink *sink, uint64_t thread)
{
	const struct listener *listener;

	LIST_FOREACH(listener, &tracee_of(sink)->listeners, link)
		if (listener->feed)
			feed_thread_end(listener->feed, thread);
}

static int check_traceable(const struct process *process, struct error *error)
{
	if (process->pid == getpid())
		return error_set(error, -EINVAL, "trace it with a second xtraced, through 'record'",
				 "process %d is the daemon itself", process->pid);
	if (!process_thread_has_memory(process, process_live_thread(process)))
		return error_set(error, -ESRCH, "give the pid of a running program",
				 "process %d is a kernel thread, or is exiting", process->pid);
	return 0;
}

int tracee_new(pid_t pid, pid_t held, const struct engine *engine, struct tracee **tracee,
	       struct error *error)
{
	CLEANUP(tracee_free) struct tracee *t = calloc(1, sizeof(*t));
	int r;

	if (!t)
		return error_memory(error);
	t->memory = -1;
	t->sink = (struct sink){ share_events, share_loss, share_thread_end };
	r = process_open(pid, &t->process, error) ?: check_traceable(t->process, error);
	if (r < 0)
		return r;
	t->process->held = held;
	t->memory = memory_open(t->process, error);
	if (t->memory < 0)
		return t->memory;
	r = engine->attach(t->process, &t->sink, &t->attachment, error);
	if (r < 0)
		return r;
	*tracee = TAKE_PTR(t);
	return 0;
}

static void loaded_free(struct loaded *file)
{
	MAP_FOREACH(entry, &file->probes)
		free(entry->value);
	map_clear(&file->probes);
	image_freep(&file->image);
	free(file->error);
	free(file);
}
DEFINE_CLEANUP(struct loaded *, loaded_free)

void tracee_free(struct tracee *tracee)
{
	if (tracee->attachment)
		tracee->attachment->engine->detach(tracee->attachment);
	for (size_t i = 0; i < tracee->files.count; i++)
		loaded_free(tracee->files.items[i]);
	free(tracee->files.items);
	closep(&tracee->memory);
	process_freep(&tracee->process);
	free(tracee);
}

bool tracee_has_ended(const struct tracee *tracee)
{
	return memory_is_gone(tracee->memory) || !process_is_alive(tracee->process);
}

static bool loaded_owns(const struct loaded *file, const struct mapping *mapping)
{
	if (file->gone)
		return false;
	if (file->image)
		return image_owns(file->image, mapping);
	return file->text.start == mapping->start && file->text.inode == mapping->inode;
}

static int add_file(struct tracee *tracee, const struct mapping *mapping)
{
	CLEANUP(loaded_free) struct loaded *file = calloc(1, sizeof(*file));
	struct error error;

	if (!file)
		return -ENOMEM;
	file->text = *mapping;
	file->text.path = NULL;
	if (image_open(tracee->process, mapping, &file->image, &error) < 0) {
		file->error = malloc(sizeof(error));
		if (!file->error)
			return -ENOMEM;
		*file->error = error;
	}
	if (ARRAY_PUSH(&tracee->files, file) < 0)
		return -ENOMEM;
	file = NULL;
	return 0;
}

int tracee_scan(struct tracee *tracee, struct error *error)
{
	CLEANUP(maps_clear) struct maps maps = {};
	const int r = maps_read(tracee->process, &maps, error);

	if (r < 0)
		return r;
	for (size_t i = 0; i < tracee->files.count; i++) {
		struct loaded *file = tracee->files.items[i];
		const struct mapping *mapping = maps_find(&maps, file->text.start);

		file->gone = !mapping || !loaded_owns(file, mapping);
		if (file->image)
			file->image->gone = file->gone;
	}
	for (size_t i = 0; i < maps.list.count; i++) {
		const struct mapping *mapping = &maps.list.items[i];
		bool known = !mapping_is_object_code(mapping);

		for (size_t j = 0; !known && j < tracee->files.count; j++)
			known = loaded_owns(tracee->files.items[j], mapping);
		if (!known && add_file(tracee, mapping) < 0)
			return error_memory(error);
	}
	return 0;
}

const struct image *tracee_program(const struct tracee *tracee)
{
	for (size_t i = 0; i < tracee->files.count; i++)
		if (tracee->files.items[i]->image && tracee->files.items[i]->image->is_program)
			return tracee->files.items[i]->image;
	return NULL;
}

static bool is_language_library(const struct image *image)
{
	static const char *const prefixes[] = { "libc.so", "libc-2.",	   "ld-linux",
						"ld-musl", "libstdc++.so", "libc++.so" };
	const char *name = basename(image->path);

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
			return !image->is_program;
	return false;
}

static uint32_t gather_traits(const struct tracee *tracee, bool all)
{
	uint32_t traits = 0;

	for (size_t i = 0; i < tracee->files.count; i++) {
		const struct image *image = tracee->files.items[i]->image;

		if (image && (all || !is_language_library(image)))
			traits |= object_info(image->object)->traits;
	}
	return traits;
}

uint32_t tracee_traits(const struct tracee *tracee)
{
	return gather_traits(tracee, true);
}

uint32_t tracee_own_traits(const struct tracee *tracee)
{
	return gather_traits(tracee, false);
}

struct shared_probe *loaded_probe(struct loaded *file, const struct function *function)
{
	struct shared_probe *shared = map_get(&file->probes, (uintptr_t)function);

	if (shared)
		return shared;
	shared = calloc(1, sizeof(*shared));
	if (!shared || map_put(&file->probes, (uintptr_t)function, shared) < 0) {
		free(shared);
		return NULL;
	}
	shared->probe = (struct probe){ .image = file->image, .function = function };
	return shared;
}

void shared_probe_move(struct shared_probe *shared, enum probe_level from, enum probe_level to)
{
	shared->users[from]--;
	shared->users[to]++;
	if (shared->users[PROBE_TIME])
		shared->probe.wanted = PROBE_TIME;
	else
		shared->probe.wanted = shared->users[PROBE_COUNT] ? PROBE_COUNT : PROBE_OFF;
}
