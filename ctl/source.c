// SPDX-License-Identifier: GPL-2.0
#include "source.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <xtrace/bus.h>

#include "history.h"
#include "output.h"

#define NAME_ONE "name a file that 'xtracectl record -o' or 'xtracectl export' wrote"
#define MAX_PIPED_GIB 1

/* The daemon reads only what cannot block, so a pipe is drained here. */
static int drain(int pipe, const char *path, int *fd, struct error *error)
{
	CLEANUP(close) int memory = memfd_create("xtrace-input", MFD_CLOEXEC);
	const int r =
		memory < 0 ? -errno : copy_stream(pipe, memory, (uint64_t)MAX_PIPED_GIB << 30);

	if (r == -EFBIG)
		return error_set(error, r, NAME_ONE, "more than %d GiB came through %s",
				 MAX_PIPED_GIB, path);
	if (r < 0)
		return error_errno(error, r, "cannot read %s", path);
	*fd = TAKE_FD(memory);
	return 0;
}

int source_open_recording(const char *path, int *fd, struct error *error)
{
	CLEANUP(close)
	int file = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) :
					    open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	struct stat status;

	if (file < 0 || fstat(file, &status) < 0)
		return error_errno(error, -errno, "cannot read %s", path);
	if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode))
		return drain(file, path, fd, error);
	if (!S_ISREG(status.st_mode))
		return error_set(error, -EINVAL, NAME_ONE, "%s is a %s, not a recording", path,
				 S_ISDIR(status.st_mode) ? "directory" : "device");
	*fd = TAKE_FD(file);
	return 0;
}

int source_export_with_status(struct client *client, const struct arguments *arguments,
			      const char *format, int *fd, int *status, struct error *error)
{
	const char *path = arguments->input;
	CLEANUP(close) int recording = -1;
	struct export_request request = {
		.name = arguments->words.count ? arguments->words.items[0] : "",
		.format = format,
		.sort = arguments->sort,
		.histogram = arguments->histogram,
		.callers = arguments->callers,
	};
	int r = 0;

	if (history_is_asked(arguments))
		r = history_fetch(arguments, &recording, error);
	else if (path)
		r = source_open_recording(path, &recording, error);
	if (r >= 0)
		r = recording >= 0 ? client_open_private(client, error) :
				     client_open_service(client, arguments, error);
	if (r < 0)
		return r;
	request.recording = recording;
	r = client_export(client, &request, fd, error);
	request.format = XTRACE_FORMAT_STATUS;
	if (r >= 0 && status)
		r = client_export(client, &request, status, error);
	return r < 0 && path ? error_set(error, r, error->remedy, "%s: %s", path, error->cause) : r;
}

int source_export(struct client *client, const struct arguments *arguments, const char *format,
		  int *fd, struct error *error)
{
	return source_export_with_status(client, arguments, format, fd, NULL, error);
}
