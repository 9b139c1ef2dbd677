// SPDX-License-Identifier: GPL-2.0
#include "objects.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>

#include "base/io.h"

const char *fixture_path(const char *name)
{
	static char path[PATH_MAX];
	CLEANUP(free) char *self = realpath("/proc/self/exe", NULL);

	assert_non_null(self);
	snprintf(path, sizeof(path), "%.*sfixtures/%s", (int)(basename(self) - self), self, name);
	return path;
}

struct object *fixture_open(const char *name)
{
	CLEANUP(close) int fd = open(fixture_path(name), O_RDONLY | O_CLOEXEC);
	struct object *object = NULL;
	struct error error;

	if (object_open_any(fd, name, &object, &error) < 0)
		fail_msg("%s", error.cause);
	return object;
}

char *command_output(const char *format, ...)
{
	char command[2 * PATH_MAX], *output = NULL;
	va_list args;
	FILE *pipe;

	va_start(args, format);
	vsnprintf(command, sizeof(command), format, args);
	va_end(args);
	pipe = popen(command, "re"); /* NOLINT(cert-env33-c): the test wrote the command */
	assert_non_null(pipe);
	assert_int_equal(read_all(fileno(pipe), SIZE_MAX, &output, NULL), 0);
	assert_int_equal(pclose(pipe), 0);
	return output;
}

struct selection select_functions(struct object *object, const char *pattern, const char *exclude)
{
	const struct strings patterns = { .items = (char **)&pattern, .count = pattern != NULL };
	const struct strings excludes = { .items = (char **)&exclude, .count = exclude != NULL };
	struct selection selection = {};
	bool matched = false;
	struct error error;

	if (object_select(object,
			  &(struct selector){ .patterns = &patterns, .excludes = &excludes },
			  &selection, &matched, &error) < 0)
		fail_msg("%s", error.cause);
	if (pattern && !exclude)
		assert_int_equal(matched, selection.count > 0);
	return selection;
}

const struct function *select_one(struct object *object, const char *pattern)
{
	CLEANUP(array_free) struct selection selection = select_functions(object, pattern, NULL);

	if (selection.count != 1)
		fail_msg("%s matches %zu functions", pattern, selection.count);
	return selection.items[0];
}

char *fixture_instruction(const char *name, uint64_t address)
{
	CLEANUP(free) char *path = NULL;
	char *line = NULL, *end;
	size_t room = 0;
	FILE *listing;

	assert_true(asprintf(&path, "%s.code", fixture_path(name)) > 0);
	listing = fopen(path, "re");
	assert_non_null(listing);
	while (getline(&line, &room, listing) > 0)
		if (strtoull(line, &end, 16) == address && *end == ':')
			break;
	if (feof(listing))
		fail_msg("%s has no instruction at %#" PRIx64, name, address);
	fclose(listing);
	return line;
}
