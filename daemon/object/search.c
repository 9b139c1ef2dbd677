// SPDX-License-Identifier: GPL-2.0
#include "object/search.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>

#define SYSTEM_DIR "/usr/lib/debug"

struct place {
	int root;    /* AT_FDCWD for the daemon's */
	bool chosen; /* by the user, who vouches for what is there */
	const struct search *search;
	int *found;
};

/* O_PATH, since opening a device or a FIFO that a user has put there could do harm. */
static int open_handle(int root, const char *path)
{
	const struct open_how how = { .flags = O_PATH | O_CLOEXEC,
				      .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };

	if (root == AT_FDCWD)
		return open(path, O_PATH | O_CLOEXEC);
	return (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
}

/* Symbols decide where code is patched, in every process that maps the object. */
static bool is_trusted(const struct search *search, const struct stat *status)
{
	return !(status->st_mode & S_IWOTH) &&
	       (!status->st_uid || status->st_uid == search->owner || status->st_uid == geteuid());
}

PRINTF(2, 3) static int try_path(const struct place *place, const char *format, ...)
{
	const struct search *search = place->search;
	CLEANUP(close) int handle = -1;
	CLEANUP(close) int fd = -1;
	char path[PATH_MAX], link[32];
	struct stat status;
	va_list args;
	int r;

	va_start(args, format);
	r = vsnprintf(path, sizeof(path), format, args);
	va_end(args);
	handle = r < PATH_MAX ? open_handle(place->root, path) : -1;
	if (handle < 0 || fstat(handle, &status) < 0 || !S_ISREG(status.st_mode))
		return 0;
	if (!place->chosen && !is_trusted(search, &status))
		return strings_addf(
			search->lookup->notes,
			"the debug file %s is not used, as another user can write it; --debug-dir takes it all the same",
			path);
	snprintf(link, sizeof(link), "/proc/self/fd/%d", handle);
	fd = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		return strings_addf(search->lookup->notes, "the debug file %s is not used: %m",
				    path);
	r = search->try(search->context, fd, &status, path);
	if (r > 0)
		*place->found = TAKE_FD(fd);
	return r;
}

static int try_tree(const struct place *place, const char *dir)
{
	const char *id = place->search->build_id, *link = place->search->link;
	const char *path = place->search->lookup->path, *name = basename(path);
	int r = strlen(id) > 2 ? try_path(place, "%s/.build-id/%.2s/%s.debug", dir, id, id + 2) : 0;

	if (r == 0 && link)
		r = try_path(place, "%s%.*s%s", dir, (int)(name - path), path, link);
	if (r == 0 && place->chosen)
		r = link ? try_path(place, "%s/%s", dir, link) :
			   try_path(place, "%s/%s.debug", dir, name);
	return r;
}

static int try_root(const struct place *place)
{
	const char *path = place->search->lookup->path, *link = place->search->link;
	const int length = (int)(basename(path) - path);
	const int r = try_tree(place, SYSTEM_DIR);

	if (r || !link || path[0] != '/')
		return r;
	return try_path(place, "%.*s.debug/%s", length, path, link) ?:
		       try_path(place, "%.*s%s", length, path, link);
}

int search_debug_file(const struct search *search, int *fd)
{
	int r = 0;

	*fd = -1;
	for (size_t i = 0; r == 0 && search->dirs && i < search->dirs->count; i++)
		r = try_tree(&(struct place){ AT_FDCWD, true, search, fd }, search->dirs->items[i]);
	if (r == 0 && search->lookup->root >= 0)
		r = try_root(&(struct place){ search->lookup->root, false, search, fd });
	r = r ?: try_root(&(struct place){ AT_FDCWD, false, search, fd });
	return MIN(r, 0);
}
