// SPDX-License-Identifier: GPL-2.0
#include "session/kernel/files.h"

#include <string.h>

#include "base/text.h"
#include "engine/kmod/loads.h"
#include "object/kernel.h"

int kernel_files_new(pid_t filter, struct kernel_files **result, struct error *error)
{
	CLEANUP(kernel_files_free) struct kernel_files *files = calloc(1, sizeof(*files));
	int r;

	if (!files)
		return error_memory(error);
	r = filter ? process_open(filter, &files->filter, error) : 0;
	r = r ?: kmod_link_new(&files->link, error);
	if (r == 0)
		*result = TAKE_PTR(files);
	return r;
}

void kernel_files_free(struct kernel_files *files)
{
	process_freep(&files->filter);
	kmod_link_freep(&files->link);
	strings_clear(&files->wanted);
	free(files);
}

struct loaded *kernel_files_find(const struct tracee *tracee, const char *name)
{
	for (size_t i = 0; i < tracee->files.count; i++) {
		struct loaded *file = tracee->files.items[i];

		if (!file->gone && file->module && strcmp(file->module, name) == 0)
			return file;
	}
	return NULL;
}

/* Without a @name, the kernel proper. */
static int open_image(struct kmod_link *link, const char *name, uint32_t load,
		      struct image **result, struct error *error)
{
	CLEANUP(image_free) struct image *image = malloc(sizeof(*image));
	int r;

	if (!image)
		return error_memory(error);
	*image = (struct image){ .fd = -1, .is_program = !name, .in_kernel = true, .load = load };
	if (asprintf(&image->path, name ? "[%s]" : "%s", name ?: KERNEL_OBJECT_NAME) < 0) {
		image->path = NULL;
		return error_memory(error);
	}
	r = name ? kmod_open_load(link, name, load, &image->object, error) :
		   object_open_kernel(&image->object, error);
	if (r == 0)
		*result = TAKE_PTR(image);
	return r;
}

static int add_file(struct tracee *tracee, const char *name, uint32_t load, struct error *error)
{
	CLEANUP(loaded_free) struct loaded *file = calloc(1, sizeof(*file));
	int r;

	if (!file || text_copy(&file->module, name) < 0)
		return error_memory(error);
	r = open_image(tracee->kernel->link, name, load, &file->image, error);
	if (r < 0 && !name)
		return r;
	if (r < 0) {
		file->error = malloc(sizeof(*error));
		if (!file->error)
			return error_memory(error);
		*file->error = *error;
	}
	file->load = load;
	file->serial = ++tracee->last_serial;
	if (ARRAY_PUSH(&tracee->files, file) < 0)
		return error_memory(error);
	file = NULL;
	return 0;
}

static int scan_module(struct tracee *tracee, const char *name, struct error *error)
{
	struct loaded *known = kernel_files_find(tracee, name);
	uint32_t load = 0;
	const int r = kmod_find_load(tracee->kernel->link, name, &load, error);

	if (r < 0 && r != -ENOENT)
		return r;
	if (known && r == 0 && known->load == load)
		return 0;
	if (known)
		known->gone = true;
	if (known && known->image)
		known->image->gone = true;
	return r == 0 ? add_file(tracee, name, load, error) : 0;
}

int kernel_files_scan(struct tracee *tracee, struct error *error)
{
	const struct kernel_files *files = tracee->kernel;
	int r = files->wants_proper && !tracee_program(tracee) ? add_file(tracee, NULL, 0, error) :
								 0;

	for (size_t i = 0; r == 0 && i < files->wanted.count; i++)
		r = scan_module(tracee, files->wanted.items[i], error);
	return r;
}
