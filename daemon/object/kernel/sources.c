// SPDX-License-Identifier: GPL-2.0
#include "object/kernel/sources.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/io.h"
#include "base/map.h"
#include "base/mount.h"
#include "base/progress.h"
#include "object/kernel.h"

#define KALLSYMS "/proc/kallsyms"
#define MODULES "/proc/modules"
#define UEVENT_COUNT "/sys/kernel/uevent_seqnum"
#define NOTES_SIZE_MAX 65536
#define NOTE_ALIGN 4
#define READS_MAX 4

struct loaded_modules {
	struct loaded_module *items;
	size_t count;
	size_t capacity;
};

/*
 * The kernel formats every line of its lists up to the one that is wanted, so they are read once.
 * The kernel proper never changes. Modules have not while the count of uevents stands still.
 */
static struct ksym_tables known_kernel, known_modules;
static uint64_t known_uevents;

/* kallsyms, read up to just before the modules. What follows is made only when it is read. */
static int parked = -1;

static int read_modules(struct loaded_modules *modules)
{
	CLEANUP(fclose) FILE *file = fopen(MODULES, "re");
	CLEANUP(free) char *line = NULL;
	size_t size = 0;

	if (!file)
		return errno == ENOENT ? 0 : -errno;
	while (getline(&line, &size, file) > 0) {
		const char *base = strstr(line, " 0x");
		struct loaded_module module = { .loading = strstr(line, " Loading 0x") };

		if (!base || strstr(line, " Unloading 0x"))
			continue;
		module.base = strtoull(base, NULL, 16);
		snprintf(module.name, sizeof(module.name), "%.*s", (int)strcspn(line, " "), line);
		if (ARRAY_PUSH(modules, module) < 0)
			return -ENOMEM;
	}
	return 0;
}

int kernel_list_modules(struct strings *names)
{
	CLEANUP(array_free) struct loaded_modules modules = {};
	int r = read_modules(&modules);

	for (size_t i = 0; r == 0 && i < modules.count; i++)
		r = strings_add(names, modules.items[i].name);
	return r;
}

static bool is_same_module(const char *a, const char *b)
{
	for (; *a && *b; a++, b++)
		if (*a != *b && !(strchr("-_", *a) && strchr("-_", *b)))
			return false;
	return *a == *b;
}

int sources_find_module(const char *name, struct loaded_module *module, struct error *error)
{
	CLEANUP(array_free) struct loaded_modules modules = {};
	const int r = read_modules(&modules);

	if (r < 0)
		return error_errno(error, r, "cannot read " MODULES);
	for (size_t i = 0; i < modules.count; i++) {
		if (is_same_module(modules.items[i].name, name)) {
			*module = modules.items[i];
			return 0;
		}
	}
	return error_set(
		error, -ENOENT,
		"load it with modprobe; 'lsmod' lists those that are, and code that is built in belongs to 'kernel'",
		"the module %s is not loaded", name);
}

static FILE *open_list(int dir, const char *path)
{
	CLEANUP(close) int fd = dir < 0 ? -1 : openat(dir, path, O_RDONLY | O_CLOEXEC);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");

	if (file)
		TAKE_FD(fd);
	return file;
}

/* Without this list, it is the xtrace module that refuses a function. */
static void mark_sites(const struct ksym_tables *tables)
{
	CLEANUP(close) int tracefs = mount_tracefs();
	CLEANUP(fclose) FILE *sites = open_list(tracefs, "available_filter_functions_addrs");
	const bool has_addresses = sites;

	sites = sites ?: open_list(tracefs, "available_filter_functions");
	if (sites)
		ksyms_mark_sites(sites, has_addresses, tables);
}

static void mark_blacklist(const struct ksym_tables *tables)
{
	CLEANUP(close) int debugfs = mount_detached("debugfs", "/sys/kernel/debug");
	CLEANUP(fclose) FILE *blacklist = open_list(debugfs, "kprobes/blacklist");

	if (blacklist)
		ksyms_mark_blacklist(blacklist, tables);
}

/* Where the last line but one of the kernel proper begins, or 0. The kernel looks one line ahead.
 */
static off_t find_parking(void)
{
	CLEANUP(fclose) FILE *file = fopen(KALLSYMS, "re");
	CLEANUP(free) char *line = NULL;
	off_t before_last = 0, last = 0, next = 0;
	size_t size = 0;
	ssize_t length;

	while (file && (length = getline(&line, &size, file)) > 0 && !strchr(line, '[')) {
		before_last = last;
		last = next;
		next += length;
	}
	return before_last;
}

void kernel_expect_load(void)
{
	static off_t parking;

	if (parked >= 0)
		return;
	parking = parking ?: find_parking();
	parked = open(KALLSYMS, O_RDONLY | O_CLOEXEC);
	if (parked >= 0 && lseek(parked, parking, SEEK_SET) != parking)
		kernel_expect_no_load();
}

void kernel_expect_no_load(void)
{
	closep(&parked);
	parked = -1;
}

static FILE *open_symbols(const char *only)
{
	FILE *file = only && *only && parked >= 0 ? fdopen(parked, "r") : NULL;

	if (!file)
		return fopen(KALLSYMS, "re");
	parked = -1;
	return file;
}

static int read_symbols(const char *only, struct ksym_tables *tables, struct error *error)
{
	CLEANUP(fclose) FILE *file = open_symbols(only);
	int r = file ? 0 : -errno;

	progress_step("reading the kernel's symbols");
	if (file)
		r = ksyms_parse(file, only, tables);
	if (r == 0) {
		mark_blacklist(tables);
		return 0;
	}
	ksym_tables_clear(tables);
	if (r == -ENOENT)
		return error_set(error, -EOPNOTSUPP, "use a kernel with CONFIG_KALLSYMS",
				 "there is no " KALLSYMS " to name the kernel's functions");
	if (r == -EACCES)
		return error_set(error, r,
				 "run as root, with the sysctl kernel.kptr_restrict at 0 or 1",
				 KALLSYMS " hides the kernel's addresses from this user");
	return error_errno(error, r, "cannot read " KALLSYMS);
}

/* 0 if it cannot be read. */
static uint64_t count_uevents(void)
{
	CLEANUP(free) char *text = NULL;

	return read_file_at(AT_FDCWD, UEVENT_COUNT, NAME_MAX, &text, NULL) < 0 ?
		       0 :
		       strtoull(text, NULL, 10);
}

/* A module that is loading has symbols that it will lose, and ftrace may not list it yet. */
static bool is_any_loading(void)
{
	CLEANUP(array_free) struct loaded_modules modules = {};
	bool loading = read_modules(&modules) < 0;

	for (size_t i = 0; i < modules.count; i++)
		loading |= modules.items[i].loading;
	return loading;
}

static int refresh_modules(const char *wanted, struct error *error)
{
	const uint64_t uevents = is_any_loading() ? 0 : count_uevents();
	int r;

	if (uevents && uevents == known_uevents && ksym_tables_find(&known_modules, wanted))
		return 0;
	ksym_tables_clear(&known_modules);
	r = read_symbols(NULL, &known_modules, error);
	if (r == 0)
		mark_sites(&known_modules);
	known_uevents = uevents;
	return r;
}

static int refresh_kernel(struct error *error)
{
	int r;

	if (known_kernel.count)
		return 0;
	r = read_symbols("", &known_kernel, error);
	if (r == 0)
		mark_sites(&known_kernel);
	return r;
}

/* A digest of the modules that are listed before @name, which are those that came later. */
static uint64_t digest_newer(const char *name)
{
	CLEANUP(array_free) struct loaded_modules modules = {};
	uint64_t digest = 0;

	read_modules(&modules);
	for (size_t i = 0; i < modules.count && strcmp(modules.items[i].name, name) != 0; i++) {
		const uint64_t parts[] = { digest, modules.items[i].base,
					   modules.items[i].loading };

		digest = hash_bytes(parts, sizeof(parts));
	}
	return digest;
}

/* kallsyms counts its place from the newest module, so lines slip when another comes or goes. */
static int read_loading(const char *name, struct ksym_tables *tables, struct error *error)
{
	for (int i = 0; i < READS_MAX; i++) {
		const uint64_t before = digest_newer(name);
		const int r = read_symbols(name, tables, error);

		if (r < 0 || digest_newer(name) == before)
			return r;
		ksym_tables_clear(tables);
	}
	return error_set(error, -EAGAIN, "load it while no other module loads",
			 "other modules kept changing " KALLSYMS " while %s was read", name);
}

int sources_get_symbols(const struct loaded_module *module, struct ksym_table **table,
			struct error *error)
{
	CLEANUP(ksym_tables_clear) struct ksym_tables fresh = {};
	const struct ksym_tables *tables = &fresh;
	int r;

	if (!module) {
		tables = &known_kernel;
		r = refresh_kernel(error);
	} else if (!module->loading) {
		tables = &known_modules;
		r = refresh_modules(module->name, error);
	} else {
		/* Its init may be waiting, so ftrace's slow list is done without. */
		r = read_loading(module->name, &fresh, error);
	}
	if (r < 0)
		return r;
	*table = ksym_tables_find(tables, module ? module->name : "");
	if (*table) {
		(*table)->references++;
		return 0;
	}
	/* A module may be all data. */
	*table = calloc(1, sizeof(**table));
	if (!*table)
		return error_memory(error);
	(*table)->references = 1;
	return 0;
}

void sources_read_build_id(const struct loaded_module *module, char text[2 * BUILD_ID_MAX + 1])
{
	char path[PATH_MAX] = "/sys/kernel/notes";
	CLEANUP(free) char *notes = NULL;
	Elf64_Nhdr note;
	size_t size;

	if (module)
		snprintf(path, sizeof(path), "/sys/module/%s/notes/.note.gnu.build-id",
			 module->name);
	if (read_file_at(AT_FDCWD, path, NOTES_SIZE_MAX, &notes, &size) < 0)
		return;
	for (size_t at = 0; at + sizeof(note) <= size;) {
		const size_t name = at + sizeof(note);
		size_t id;

		memcpy(&note, notes + at, sizeof(note));
		id = name + ALIGN_UP((size_t)note.n_namesz, NOTE_ALIGN);
		at = id + ALIGN_UP((size_t)note.n_descsz, NOTE_ALIGN);
		if (at > size || note.n_type != NT_GNU_BUILD_ID || note.n_descsz > BUILD_ID_MAX ||
		    strcmp(notes + name, ELF_NOTE_GNU) != 0)
			continue;
		for (size_t i = 0; i < note.n_descsz; i++)
			snprintf(&text[2 * i], sizeof("00"), "%02x", (uint8_t)notes[id + i]);
		return;
	}
}
