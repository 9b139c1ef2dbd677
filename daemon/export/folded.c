// SPDX-License-Identifier: GPL-2.0
#include <inttypes.h>
#include <string.h>

#include "export/stacks.h"
#include "export/writer.h"

#define STREAM_BUFFER 65536
#define ESCAPED_SEPARATOR "\\x3b"
/* The text waits in memory, and each line repeats its callers' names, so it can dwarf the tree. */
#define MAX_MB 220
#define MB 1000000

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

static size_t count_digits(uint64_t value)
{
	size_t digits = 1;

	while (value /= 10)
		digits++;
	return digits;
}

static int check_size(const struct snapshot *snapshot, const struct strings *names, bool by_calls,
		      struct error *error)
{
	CLEANUP(free) uint64_t *stacks = calloc(snapshot->nodes.count + 1, sizeof(*stacks));
	CLEANUP(free) size_t *lengths = calloc(names->count + 1, sizeof(*lengths));
	double size = 0;

	if (!stacks || !lengths)
		return error_memory(error);
	for (size_t i = 0; i < names->count; i++)
		lengths[i] = strlen(names->items[i]);
	for (size_t i = 0; i < snapshot->nodes.count; i++) {
		const struct snapshot_node *node = &snapshot->nodes.items[i];
		const uint64_t value = node_value(node, by_calls);

		stacks[i] = (node->parent == NODE_NO_PARENT ? 0 : stacks[node->parent]) +
			    lengths[node_name(snapshot, node)] +
			    strlen(site_label(node->site).text) + 1;
		if (value)
			size += (double)(stacks[i] + count_digits(value) + 1);
	}
	if (size <= MAX_MB * MB)
		return 0;
	return error_set(
		error, -EFBIG, "use --format svg or pprof, or trace less with --root or --exclude",
		"the folded stacks would take %.1f MB, and the limit is %d MB", size / MB, MAX_MB);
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
			path[depth++] = at;
		while (depth--) {
			const struct snapshot_node *node = &nodes[path[depth]];

			fputs_unlocked(names->items[node_name(snapshot, node)], out);
			if (node->site)
				fputs_unlocked(site_label(node->site).text, out);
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
	r = check_size(snapshot, &names, by_calls, error) ?: writer_open(&writer, error);
	if (r < 0)
		return r;
	setvbuf(writer.out, buffer, _IOFBF, sizeof(buffer));
	write_lines(writer.out, snapshot, &names, by_calls, path);
	return writer_close(&writer, fd, error);
}
