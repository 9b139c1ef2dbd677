// SPDX-License-Identifier: GPL-2.0
#include "process/census.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/kcmp.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/map.h"
#include "process/image.h"

#define SMALL_FILE 4096
#define PF_FORKNOEXEC 0x40
#define FIELDS_FROM_PARENT_TO_FLAGS 5

struct summary {
	char state;
	pid_t parent;
	unsigned long flags;
};

static struct summary read_summary(pid_t tid)
{
	CLEANUP(free) char *text = NULL;
	struct summary summary = {};
	char path[64], *field;

	snprintf(path, sizeof(path), "/proc/%d/task/%d/stat", tid, tid);
	if (read_file_at(AT_FDCWD, path, SMALL_FILE, &text, NULL) < 0)
		return summary;
	field = strrchr(text, ')');
	if (!field || strlen(field) < sizeof(") S 1"))
		return summary;
	summary.state = field[2];
	summary.parent = (pid_t)strtol(field + 3, &field, 10);
	for (int i = 0; i < FIELDS_FROM_PARENT_TO_FLAGS; i++)
		summary.flags = strtoul(field, &field, 10);
	return summary;
}

pid_t process_parent(pid_t pid)
{
	return read_summary(pid).parent;
}

static char *read_program(pid_t tid)
{
	char link[32], path[PATH_MAX + 16];
	ssize_t length;

	snprintf(link, sizeof(link), "/proc/%d/exe", tid);
	length = readlink(link, path, sizeof(path) - 1);
	if (length < 0)
		return NULL;
	path[length] = '\0';
	return strndup(path, path_length_undeleted(path));
}

char *process_program(pid_t pid)
{
	CLEANUP(process_free) struct process *process = NULL;
	char *path = read_program(pid);
	struct error ignored;

	/* A main thread that has exited has no program. */
	if (path || errno != ENOENT || read_summary(pid).state != 'Z' ||
	    process_open(pid, &process, &ignored) < 0)
		return path;
	return read_program(process_live_thread(process));
}

bool process_is_loaded(const struct process *process)
{
	CLEANUP(close) int fd = process_open_file(process, "auxv", O_RDONLY);
	Elf64_auxv_t first;

	/* The attach will say that permission is wanting. */
	if (fd == -EACCES || fd == -EPERM)
		return process_thread_has_memory(process, process_live_thread(process));
	return fd >= 0 && read(fd, &first, sizeof(first)) == sizeof(first) &&
	       first.a_type != AT_NULL;
}

/* The caller of vfork sleeps, and no ordinary signal wakes it. */
static bool may_wait_for_vfork(const struct process *parent)
{
	CLEANUP(array_free) struct tids tids = {};

	process_list_threads(parent, &tids);
	for (size_t i = 0; i < tids.count; i++)
		if (read_summary(tids.items[i]).state == 'D')
			return true;
	return false;
}

bool process_borrows_memory(const struct process *process)
{
	const struct summary summary = read_summary(process->pid);
	CLEANUP(process_free) struct process *parent = NULL;
	struct error ignored;
	long order;

	if (!(summary.flags & PF_FORKNOEXEC) || process_open(summary.parent, &parent, &ignored) < 0)
		return false;
	order = syscall(SYS_kcmp, process_live_thread(process), process_live_thread(parent),
			KCMP_VM, 0, 0);
	return order < 0 ? may_wait_for_vfork(parent) : order == 0;
}

uint64_t process_code_digest(const struct process *process)
{
	CLEANUP(maps_clear) struct maps maps = {};
	uint64_t digest = process->incarnation;
	struct error ignored;

	maps_read(process, &maps, &ignored);
	for (size_t i = 0; i < maps.list.count; i++) {
		const struct mapping *mapping = &maps.list.items[i];
		const uint64_t parts[] = { digest, mapping->start, mapping->inode };

		if (mapping_is_object_code(mapping))
			digest = hash_bytes(parts, sizeof(parts));
	}
	return digest ?: 1;
}
