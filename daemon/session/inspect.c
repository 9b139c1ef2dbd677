// SPDX-License-Identifier: GPL-2.0
#include "session/inspect.h"

#include <fcntl.h>
#include <string.h>

#include "engine/kmod/loads.h"
#include "engine/kmod/peek.h"
#include "object/kernel.h"
#include "process/pause.h"

#define MODULE_PREFIX "module:"
#define FLAGS_FOR_SITES                                                                                           \
	"it has no compiler-made sites, so its functions are probed in their plain code. For sites, build with: " \
	"gcc %s; "                                                                                                \
	"clang -fxray-instrument -fxray-instruction-threshold=1; "                                                \
	"rustc -Zinstrument-xray or -Zinstrument-mcount"

/* Start-up code and the XRay runtime never have sleds. */
static bool is_runtime(const struct function *function)
{
	static const char *const parts[] = { "__xray", "__sanitizer", "register_tm_clones",
					     "frame_dummy", "atexit" };

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		if (strstr(function->name, parts[i]))
			return true;
	return function->name[0] == '_' || !function->n_symbols;
}

static int note_threshold(struct inspected *file)
{
	size_t bare = 0;

	for (size_t i = 0; i < file->selection.count; i++) {
		const struct function *function = file->selection.items[i];

		bare += (function->origin == ORIGIN_NONE || function->origin == ORIGIN_PLAIN) &&
			!is_runtime(function);
	}
	if (!bare)
		return 0;
	return strings_addf(
		&file->notes,
		"no XRay sleds in %zu function%s; clang leaves out those under 200 instructions without a loop, unless given -fxray-instruction-threshold=1, and those marked xray_never_instrument",
		bare, bare == 1 ? "" : "s");
}

/* Nobody is going to rebuild the libraries of a process, so they get no advice. */
static int note_build(struct inspected *file, bool advise)
{
	const struct object_info *info = object_info(file->image->object);
	int r = 0;

	if (info->traits & (OBJECT_IS_KERNEL | OBJECT_IS_MODULE))
		return info->traits & OBJECT_SITES_UNKNOWN ?
			       strings_add(
				       &file->notes,
				       "ftrace's list of sites was not read, which takes tracefs, root and a module that has finished loading; some functions that are shown as traceable may be refused") :
			       0;
	if (info->isa != native_isa &&
	    strings_addf(&file->notes,
			 "it cannot be traced on this %s host; what is shown holds on an %s one",
			 native_isa->name, info->isa->name) < 0)
		return -ENOMEM;
	if (info->origins)
		return info->origins & ORIGIN_BIT(ORIGIN_XRAY) ? note_threshold(file) : 0;
	if (info->traits & (OBJECT_WANTS_MCOUNT | OBJECT_WANTS_XRAY))
		r = strings_addf(
			&file->notes,
			"it refers to %s yet has no sites: the flag reached only the linker, or the compiler ignored it",
			info->traits & OBJECT_WANTS_XRAY ? "the XRay runtime" :
							   "mcount or its runtime");
	return r == 0 && advise ?
		       strings_addf(&file->notes, FLAGS_FOR_SITES, info->isa->gcc_flags) :
		       r;
}

static int explain_miss(const struct inspection *inspection, const char *pattern,
			struct error *error)
{
	CLEANUP(free)
	struct object **objects = calloc(inspection->files.count + 1, sizeof(struct object *));
	CLEANUP(strings_clear) struct strings names = {};
	CLEANUP(free) char *nearest = NULL;

	for (size_t i = 0; objects && i < inspection->files.count; i++)
		objects[i] = inspection->files.items[i].image->object;
	if (objects && object_suggest(objects, inspection->files.count, pattern, &names) == 0 &&
	    names.count)
		nearest = strings_join(&names, ", ");
	error_format(error, "leave out -f to see every function", "no function matches '%s'",
		     pattern);
	if (nearest)
		error_remedy(error, "the nearest names are %s", nearest);
	return -ENOENT;
}

static int select_functions(const struct process *process, const struct request *request,
			    struct inspection *inspection, struct error *error)
{
	const struct strings *patterns = &request->patterns;
	const struct selector selector = { .patterns = patterns,
					   .excludes = &request->excludes,
					   .debug_dirs = &request->debug_dirs };
	CLEANUP(free) bool *matched = calloc(patterns->count + 1, sizeof(*matched));
	size_t misses = 0;

	if (!matched)
		return error_memory(error);
	for (size_t i = 0; i < inspection->files.count; i++) {
		struct inspected *file = &inspection->files.items[i];
		const int r = image_select(file->image, process, &selector, &file->selection,
					   matched, &file->notes, error);

		if (r < 0 && !inspection->pid)
			return r;
		if ((r < 0 && strings_add(&file->notes, error->cause) < 0) ||
		    note_build(file, !inspection->pid || file->image->is_program) < 0)
			return error_memory(error);
	}
	for (size_t i = 0; i < patterns->count; i++) {
		misses += !matched[i];
		if (!matched[i] && strings_addf(&inspection->notes, "no function matches '%s'",
						patterns->items[i]) < 0)
			return error_memory(error);
	}
	return misses && misses == patterns->count ?
		       explain_miss(inspection, patterns->items[0], error) :
		       0;
}

static int note_languages(struct inspection *inspection)
{
	uint32_t traits = 0;

	for (size_t i = 0; i < inspection->files.count; i++)
		traits |= object_info(inspection->files.items[i].image->object)->traits;
	if (traits & OBJECT_GO)
		return strings_add(
			&inspection->notes,
			"the direct engine and --exits=return step aside for Go code, whose runtime moves its stacks");
	if (traits & (OBJECT_CXX | OBJECT_RUST))
		return strings_addf(
			&inspection->notes,
			"--exits=return steps aside for %s code, which cannot unwind through a return probe",
			traits & OBJECT_RUST ? "Rust" : "C++");
	return 0;
}

static int note_confinement(const struct process *process, struct strings *notes)
{
	uint64_t seccomp = 0;
	struct error refusal;

	if (pause_check(process, &refusal) < 0 &&
	    strings_addf(notes, "the direct engine cannot use ptrace: %s", refusal.cause) < 0)
		return -ENOMEM;
	process_status(process, 0, "Seccomp", &seccomp);
	return seccomp ?
		       strings_add(
			       notes,
			       "the process is under seccomp: the direct engine steps aside unless that allows its system calls or it gets in through the module, and so may --exits=return") :
		       0;
}

/* Takes *@image on success. */
static int add_image(struct inspection *inspection, struct image **image, struct error *error)
{
	const struct inspected file = { .image = *image };

	if (ARRAY_PUSH(&inspection->files, file) < 0)
		return error_memory(error);
	*image = NULL;
	return 0;
}

int inspect_file(int fd, const char *path, const struct request *request,
		 struct inspection *inspection, struct error *error)
{
	CLEANUP(image_free) struct image *image = calloc(1, sizeof(*image));
	char link[sizeof("/proc/self/fd/") + 10];
	int r;

	if (!image)
		return error_memory(error);
	image->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	/* A debug file is also looked for beside it. @path has bytes that are not UTF-8 escaped. */
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	image->path = realpath(path, NULL) ?: realpath(link, NULL) ?: strdup(path);
	if (image->fd < 0 || !image->path)
		return error_errno(error, -errno, "cannot keep %s open", path);
	r = object_open_any(image->fd, path, &image->object, error);
	if (r == 0)
		r = add_image(inspection, &image, error);
	if (r < 0)
		return r;
	return note_languages(inspection) < 0 ? error_memory(error) :
						select_functions(NULL, request, inspection, error);
}

static int add_mapping(const struct process *process, const struct mapping *mapping,
		       struct inspection *inspection, struct error *error)
{
	CLEANUP(image_free) struct image *image = NULL;

	for (size_t i = 0; i < inspection->files.count; i++)
		if (image_owns(inspection->files.items[i].image, mapping))
			return 0;
	if (image_open(process, mapping, &image, error) == 0)
		return add_image(inspection, &image, error);
	return strings_add(&inspection->notes, error->cause) < 0 ? error_memory(error) : 0;
}

int inspect_process(pid_t pid, const struct request *request, struct inspection *inspection,
		    struct error *error)
{
	CLEANUP(process_free) struct process *process = NULL;
	CLEANUP(maps_clear) struct maps maps = {};
	int r = process_open(pid, &process, error);

	if (r == 0) {
		kmod_peek_if_closed(process);
		r = maps_read(process, &maps, error);
	}
	inspection->pid = pid;
	for (size_t i = 0; r == 0 && i < maps.list.count; i++)
		if (mapping_is_object_code(&maps.list.items[i]))
			r = add_mapping(process, &maps.list.items[i], inspection, error);
	if (r < 0)
		return r;
	if (!inspection->files.count && !inspection->notes.count)
		return error_set(error, -ESRCH, "give the pid of a running program",
				 "process %d is a kernel thread, or is exiting", pid);
	if (note_languages(inspection) < 0 || note_confinement(process, &inspection->notes) < 0)
		return error_memory(error);
	return select_functions(process, request, inspection, error);
}

static int open_with_sleds(const char *name, struct object **object, struct error *error)
{
	CLEANUP(kmod_link_free) struct kmod_link *link = NULL;
	uint32_t load = 0;

	return kmod_link_new(&link, error)			?:
		       kmod_find_load(link, name, &load, error) ?:
		       kmod_open_load(link, name, load, object, error);
}

static int open_module(const char *given, struct image *image, struct strings *notes,
		       struct error *error)
{
	char name[MODULE_NAME_SIZE];
	struct error refusal;

	if (!*given || strlen(given) >= sizeof(name) || strpbrk(given, "/*?["))
		return error_set(error, -EINVAL,
				 "name one module as 'lsmod' does, and pick its functions with -f",
				 "'%s' is not the name of a module", given);
	snprintf(name, sizeof(name), "%s", given);
	for (char *dash = name; (dash = strchr(dash, '-'));)
		*dash = '_';
	if (asprintf(&image->path, "[%s]", name) < 0) {
		image->path = NULL;
		return error_memory(error);
	}
	if (open_with_sleds(name, &image->object, &refusal) == 0)
		return 0;
	if (strings_addf(notes, "XRay sleds were not looked for: %s", refusal.cause) < 0)
		return error_memory(error);
	return object_open_module(name, NULL, 0, &image->object, error);
}

static int open_kernel(struct image *image, struct error *error)
{
	image->path = strdup(KERNEL_OBJECT_NAME);
	return image->path ? object_open_kernel(&image->object, error) : error_memory(error);
}

int inspect_kernel(const char *target, const struct request *request, struct inspection *inspection,
		   struct error *error)
{
	CLEANUP(image_free) struct image *image = calloc(1, sizeof(*image));
	int r;

	if (!image)
		return error_memory(error);
	image->fd = -1;
	if (strncmp(target, MODULE_PREFIX, strlen(MODULE_PREFIX)) == 0)
		r = open_module(target + strlen(MODULE_PREFIX), image, &inspection->notes, error);
	else if (strcmp(target, "kernel") == 0)
		r = open_kernel(image, error);
	else
		r = error_set(error, -EINVAL,
			      "write 'kernel' or 'module:NAME', and pick functions with -f",
			      "'%s' is neither the kernel nor a module", target);
	if (r == 0)
		r = add_image(inspection, &image, error);
	return r < 0 ? r : select_functions(NULL, request, inspection, error);
}
