// SPDX-License-Identifier: GPL-2.0
#include <inttypes.h>
#include <string.h>

#include "export/stacks.h"
#include "export/writer.h"

#define STREAM_BUFFER 65536
#define ESCAPED_SEPARATOR "\\x3b"

static int escape_separators(char **name)
{
	char *escaped, *end;

	if (!strchr(*name, ';'))
		return 0;
	escaped = end = malloc(strlen(*name) * strlen(ESCAPED_SEPARATOR) + 1);
	if (!escaped)
		return -ENOMEM;
	for (const char *at = *name; *at; at++) {
		if (*at == ';')
			end = stpcpy(end, ESCAPED_SEPARATOR);
		else
			*end++ = *at;
	}
	*end = '\0';
	free(*name);
	*name = escaped;
	return 0;
}

/* @path has room for the deepest stack. */
static void write_lines(FILE *out, const struct snapshot *snapshot, const struct strings *names,
			bool by_calls, uint32_t *path)
{
	const struct snapshot_node *nodes = snapshot->nodes.items;

	for (uint32_t i = 0; i < snapshot->nodes.count && !ferror(out); i++) {
		const uint64_t value = node_value(&nodes[i], by_calls);
		size_t depth = 0;

		if (!value)
			continue;
		for (uint32_t at = i; at != NODE_NO_PARENT; at = nodes[at].parent)
			path[depth++] = node_name(snapshot, &nodes[at]);
		while (depth--) {
			fputs_unlocked(names->items[path[depth]], out);
			fputc_unlocked(depth ? ';' : ' ', out);
		}
		fprintf(out, "%" PRIu64 "\n", value);
	}
}

int folded_write(const struct snapshot *snapshot, bool by_calls, int *fd, struct error *error)
{
	char buffer[STREAM_BUFFER];
	CLEANUP(strings_clear) struct strings names = {};
	CLEANUP(free) uint32_t *path = calloc(snapshot->nodes.count + 1, sizeof(*path));
	struct writer writer;
	int r = stacks_check(snapshot, by_calls, error);

	if (r < 0)
		return r;
	if (!path || stacks_names(snapshot, &names) < 0)
		return error_memory(error);
	for (size_t i = 0; i < names.count; i++)
		if (escape_separators(&names.items[i]) < 0)
			return error_memory(error);
	r = writer_open(&writer, error);
	if (r < 0)
		return r;
	setvbuf(writer.out, buffer, _IOFBF, sizeof(buffer));
	write_lines(writer.out, snapshot, &names, by_calls, path);
	return writer_close(&writer, fd, error);
}
