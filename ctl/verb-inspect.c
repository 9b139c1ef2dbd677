// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "client.h"
#include "groups.h"
#include "output.h"
#include "results.h"
#include "verbs.h"

#define NAME_ONE "name a compiled program, a shared library, a pid, 'kernel' or 'module:NAME'"

/* The costs are rounded from Documentation/performance.rst; a count is one trap of a timed call. */
static const struct kind {
	const char *key, *title, *count_cost, *time_cost;
} kinds[] = {
	{ "direct", "direct", "2 ns", "30 ns" },
	{ "module", "via module", "2 ns", "30 ns" },
	{ "trap", "kmod, bpf", "1 us", "3 us" },
};

static void print_notes(FILE *out, const char *prefix, const json_object *object)
{
	for (size_t i = 0; i < field_count(object, "notes"); i++)
		print_line(out, "%s%s", prefix,
			   json_object_get_string(field_item(object, "notes", i)) ?: "");
}

static void print_reach(FILE *out, const json_object *object, const struct kind *kind)
{
	size_t countable = 0, timable = 0;

	for (size_t i = 0; i < field_count(object, "functions"); i++) {
		const json_object *reach =
			json_object_object_get(field_item(object, "functions", i), kind->key);

		countable += field_flag(reach, "countable");
		timable += field_flag(reach, "timable");
	}
	print_line(out, "%11s: %zu can be counted (about %s a call), %zu timed (about %s)",
		   kind->title, countable, kind->count_cost, timable, kind->time_cost);
}

/* No cost is given: it depends too much on the kernel's build and the processor's mitigations. */
static void print_mechanism(FILE *out, const json_object *object, const char *origin,
			    const char *timer)
{
	size_t countable = 0, timable = 0;

	for (size_t i = 0; i < field_count(object, "functions"); i++) {
		const json_object *function = field_item(object, "functions", i);

		if (strcmp(field_text(function, "origin"), origin) != 0)
			continue;
		countable += field_flag(function, "countable");
		timable += field_flag(function, "timable");
	}
	if (countable)
		print_line(out, "%11s: %zu can be counted, %zu timed (by %s)", origin, countable,
			   timable, timer);
}

static int add_limit(struct groups *groups, const char *where, const json_object *reach,
		     const char *name)
{
	char what[64];

	if (field_flag(reach, "timable"))
		return 0;
	snprintf(what, sizeof(what), "%s%s",
		 field_flag(reach, "countable") ? "Only counted" : "Not traced", where);
	return groups_add(groups, what, field_text(reach, "reason"), name);
}

/* That the module leaves plain code alone is no news. */
static int add_module_limit(struct groups *groups, const json_object *function)
{
	const json_object *direct = json_object_object_get(function, "direct");
	const json_object *module = json_object_object_get(function, "module");

	if (strcmp(field_text(function, "origin"), "plain") == 0 ||
	    strcmp(field_text(direct, "reason"), field_text(module, "reason")) == 0)
		return 0;
	return add_limit(groups, " via the module", module, field_text(function, "name"));
}

static int group_function(struct groups *groups, const json_object *function)
{
	const json_object *direct = json_object_object_get(function, "direct");
	const json_object *trap = json_object_object_get(function, "trap");
	const char *name = field_text(function, "name");

	if (!direct)
		return add_limit(groups, "", function, name);
	if (add_module_limit(groups, function) < 0)
		return -ENOMEM;
	if (field_count(function, "inlined_into") &&
	    groups_add(groups, "Also inlined", "calls of the inlined copies are not seen", name) <
		    0)
		return -ENOMEM;
	if (strcmp(field_text(direct, "reason"), field_text(trap, "reason")) == 0)
		return add_limit(groups, "", trap, name);
	return add_limit(groups, " by direct", direct, name) ?:
		       add_limit(groups, " by kmod and bpf", trap, name);
}

static void print_sites(FILE *out, const json_object *object)
{
	const size_t count = field_count(object, "compiler_sites");

	fputs(count ? "      Sites:" : "      Sites: none made by the compiler", out);
	for (size_t i = 0; i < count; i++)
		fprintf(out, "%s %s", i ? "," : "",
			json_object_get_string(field_item(object, "compiler_sites", i)) ?: "");
	fputc('\n', out);
}

static int print_object(const struct screen *screen, const json_object *object)
{
	const char *build_id = field_text(object, "build_id");
	const size_t count = field_count(object, "functions");
	CLEANUP(groups_clear) struct groups groups = {};
	const char *kind = field_text(object, "kind");
	const bool in_kernel = strcmp(kind, "kernel") == 0 || strcmp(kind, "module") == 0;
	FILE *out = screen->out;

	print_line(out, "%11s: %s", in_kernel ? "Object" : "File", field_text(object, "path"));
	print_line(out, "       Kind: %s%s", kind,
		   field_flag(object, "stripped") ? ", stripped" : "");
	print_line(out, "  Processor: %s", field_text(object, "processor"));
	print_line(out, "   Build id: %s", *build_id ? build_id : "none");
	if (!in_kernel)
		print_line(out, " Debug info: %s", field_text(object, "debug_info"));
	print_sites(out, object);
	print_notes(out, "       Note: ", object);
	print_line(out, "  Functions: %zu", count);
	if (in_kernel) {
		print_mechanism(out, object, "ftrace", "a return probe");
		print_mechanism(out, object, "xray", "kprobes on their sleds");
	}
	for (size_t i = 0; count && !in_kernel && i < ARRAY_SIZE(kinds); i++)
		print_reach(out, object, &kinds[i]);
	for (size_t i = 0; i < count; i++)
		if (group_function(&groups, field_item(object, "functions", i)) < 0)
			return -ENOMEM;
	groups_print(&groups, screen);
	return 0;
}

static int print_text(const struct arguments *arguments, int fd, struct error *error)
{
	CLEANUP(results_clear) struct results results = {};
	const int r = results_load(&results, fd, error);
	struct screen screen;

	if (r < 0)
		return r;
	screen = screen_paged(!arguments->no_pager);
	print_notes(screen.out, "Note: ", results.session);
	for (size_t i = 0; i < field_count(results.session, "objects"); i++) {
		if (i || field_count(results.session, "notes"))
			fputc('\n', screen.out);
		if (print_object(&screen, field_item(results.session, "objects", i)) < 0)
			return error_memory(error);
	}
	return 0;
}

/* Opening a device or a FIFO could have an effect, or block. */
static int open_file(const char *path, struct error *error)
{
	struct stat status;
	int fd;

	if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
		return error_set(error, -ENOEXEC, NAME_ONE, "%s is not a regular file", path);
	fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0 && errno == ENOENT)
		return error_set(error, -ENOENT, NAME_ONE, "%s does not exist", path);
	return fd < 0 ? error_errno(error, -errno, "cannot open %s", path) : fd;
}

static bool names_kernel_code(const char *word)
{
	return strcmp(word, "kernel") == 0 || strncmp(word, "module:", strlen("module:")) == 0;
}

static int fetch(const struct arguments *arguments, int *fd, struct error *error)
{
	const char *word = arguments->words.items[0];
	const bool is_pid = !word[strspn(word, "0123456789")];
	const unsigned long pid = is_pid ? strtoul(word, NULL, 10) : 0;
	const bool is_file = !is_pid && !names_kernel_code(word);
	CLEANUP(client_close) struct client client = {};
	CLEANUP(close) int file = is_file ? open_file(word, error) : -1;

	if (is_file && file < 0)
		return file;
	if (is_pid && (pid == 0 || pid > INT_MAX))
		return error_set(error, -EINVAL, "put ./ before the name of a file",
				 "%s is not a pid", word);
	return client_open_private(&client, error) ?:
		       client_inspect(&client, arguments, (pid_t)pid, file, fd, error);
}

static int run(const struct arguments *arguments, struct error *error)
{
	CLEANUP(close) int fd = -1;
	int r;

	if (!arguments->words.count)
		return error_set(error, -EINVAL, NAME_ONE, "inspect needs a file or a process");
	r = fetch(arguments, &fd, error);
	if (r < 0)
		return r;
	if (!arguments->json)
		return print_text(arguments, fd, error);
	r = copy_stream(fd, STDOUT_FILENO, UINT64_MAX);
	return r < 0 ? error_errno(error, r, "cannot write to standard output") : 0;
}

const struct verb verb_inspect = {
	.name = "inspect",
	.synopsis = "FILE|PID|kernel|module:NAME",
	.summary = "Show what can be traced, and why the rest cannot",
	.examples = "  xtracectl inspect ./server\n"
		    "  xtracectl inspect 1234 -f 'parse_*' --json\n"
		    "  sudo xtracectl inspect module:ext4\n",
	.groups = GROUP_SELECT | GROUP_JSON,
	.max_words = 1,
	.run = run,
};
