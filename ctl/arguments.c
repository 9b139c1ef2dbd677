// SPDX-License-Identifier: GPL-2.0
#include "arguments.h"

#include <ctype.h>
#include <getopt.h>
#include <string.h>
#include <sys/stat.h>
#include <xtrace/bus.h>

#include "verbs.h"

#define SEE_HELP "see 'xtracectl --help'"
#define FIRST_LONG_OPTION 256
#define WORD 1 /* what getopt gives for an argument that is no option */

enum option_kind {
	FLAG,
	TEXT,
	LIST,
	DIRECTORIES, /* a list of paths, made absolute */
};

#define FIELD(name) offsetof(struct arguments, name)

static const struct option_spec {
	const char *name;
	char letter;
	const char *value;
	enum option_kind kind;
	unsigned int group;
	size_t offset;
	const char *help;
} specs[] = {
	{ "function", 'f', "GLOB", LIST, GROUP_TRACE | GROUP_SELECT, FIELD(patterns),
	  "Take the matching functions; may be repeated" },
	{ "exclude", 0, "GLOB", LIST, GROUP_TRACE | GROUP_SELECT, FIELD(excludes),
	  "Leave out the matching functions; may be repeated" },
	{ "debug-dir", 0, "DIR", DIRECTORIES, GROUP_TRACE | GROUP_SELECT, FIELD(debug_dirs),
	  "Also look for debug files in DIR; may be repeated" },
	{ "name", 0, "NAME", TEXT, GROUP_TRACE, FIELD(name), "Name the tracing session" },
	{ "engine", 0, "ENGINE", TEXT, GROUP_TRACE, FIELD(engine),
	  "auto (default), direct, kmod or bpf" },
	{ "count", 0, NULL, FLAG, GROUP_TRACE, FIELD(count), "Count calls without timing them" },
	{ "children", 0, NULL, FLAG, GROUP_TRACE, FIELD(children),
	  "Also trace the descendants of a PID, present and future" },
	{ "pid", 0, "PID", TEXT, GROUP_KERNEL, FIELD(pid_text),
	  "Limit kernel targets to the calls of one process" },
	{ "exits", 0, "HOW", TEXT, GROUP_TRACE, FIELD(exits),
	  "See a call end at its 'site' or by its 'return'" },
	{ "budget", 0, "PERCENT|off", TEXT, GROUP_TRACE, FIELD(budget),
	  "Cap the cost (default: 10, and off for record)" },
	{ "for", 0, "DURATION", TEXT, GROUP_TRACE, FIELD(duration),
	  "Stop tracing after that long, such as 30s" },
	{ "root", 0, "GLOB|auto", LIST, GROUP_TRACE, FIELD(roots),
	  "Keep a call tree only beneath these functions" },
	{ "call-sites", 0, NULL, FLAG, GROUP_TRACE, FIELD(call_sites),
	  "Tell a caller's call sites apart in the tree" },
	{ "slow", 0, "GLOB=DURATION", LIST, GROUP_TRACE, FIELD(slows),
	  "Keep the timeline of each call that takes longer" },
	{ "arg", 0, "GLOB[=N,...]", LIST, GROUP_TRACE, FIELD(captured_arguments),
	  "Capture integer arguments (default: the first)" },
	{ "ret", 0, "GLOB", LIST, GROUP_TRACE, FIELD(captured_results), "Capture integer results" },
	{ "dry-run", 0, NULL, FLAG, GROUP_DRY_RUN, FIELD(dry_run),
	  "Show what would be traced, and change nothing" },
	{ "input", 'i', "FILE", TEXT, GROUP_INPUT, FIELD(input),
	  "Read a recording instead of a session" },
	{ "since", 0, "TIME", TEXT, GROUP_RANGE, FIELD(since),
	  "Read history from TIME on, such as -2h or 14:00" },
	{ "until", 0, "TIME", TEXT, GROUP_RANGE, FIELD(until), "Read history up to TIME" },
	{ "output", 'o', "FILE", TEXT, GROUP_OUTPUT, FIELD(output), "Save the result in FILE" },
	{ "format", 0, "FORMAT", TEXT, GROUP_DIFF | GROUP_FORMAT, FIELD(format),
	  "recording, folded, svg, pprof or perfetto; for diff, svg" },
	{ "value", 0, "time|calls", TEXT, GROUP_FORMAT, FIELD(value),
	  "What folded and svg show (default: time)" },
	{ "json", 0, NULL, FLAG, GROUP_JSON, FIELD(json),
	  "Print JSON, which is never cut to the top rows" },
	{ "top", 0, "N|all", TEXT, GROUP_DIFF | GROUP_VIEW, FIELD(top_text),
	  "Show N rows (default: 20 functions on a terminal)" },
	{ "sort", 0, "KEY", TEXT, GROUP_DIFF | GROUP_VIEW, FIELD(sort),
	  "total (default), self, calls, p50, p99, max or name" },
	{ "callers", 0, "GLOB", TEXT, GROUP_VIEW, FIELD(callers),
	  "Show the matching functions above their callers" },
	{ "by", 0, "pid|object", TEXT, GROUP_VIEW, FIELD(by),
	  "Split the functions by process, or sum them by object" },
	{ "histogram", 0, "GLOB", TEXT, GROUP_VIEW, FIELD(histogram),
	  "Show the matching functions' calls by duration" },
	{ "tree", 0, NULL, FLAG, GROUP_VIEW, FIELD(tree), "Show the call tree" },
	{ "slow", 0, NULL, FLAG, GROUP_SLOW, FIELD(slow),
	  "Show the slowest calls that were kept, with their timelines" },
	{ "all", 0, NULL, FLAG, GROUP_ALL, FIELD(all), "Disable every active session" },
	{ "socket", 0, "PATH", TEXT, 0, FIELD(socket),
	  "Reach xtraced at PATH (also $" XTRACE_SOCKET_VARIABLE ")" },
	{ "system-bus", 0, NULL, FLAG, 0, FIELD(system_bus),
	  "Reach xtraced through the system bus" },
	{ "no-ask-password", 0, NULL, FLAG, 0, FIELD(no_ask_password),
	  "Fail instead of asking for authentication" },
	{ "no-pager", 0, NULL, FLAG, 0, FIELD(no_pager), "Do not page the output" },
	{ "help", 'h', NULL, FLAG, 0, FIELD(help), "Show this help" },
	{ "version", 0, NULL, FLAG, 0, FIELD(version), "Show the version" },
};

struct parser {
	struct option options[ARRAY_SIZE(specs) + 1];
	char letters[2 * ARRAY_SIZE(specs) + sizeof("-:")];
	bool given[ARRAY_SIZE(specs)];
};

static int code_of(size_t spec)
{
	return specs[spec].letter ?: FIRST_LONG_OPTION + (int)spec;
}

/* Where options share a name, it means the one that @verb takes, or else the first. */
static void parser_aim(struct parser *parser, const struct verb *verb)
{
	for (size_t i = 0; i < ARRAY_SIZE(specs); i++) {
		size_t meant = ARRAY_SIZE(specs);

		for (size_t j = 0; j < ARRAY_SIZE(specs); j++)
			if (strcmp(specs[i].name, specs[j].name) == 0 &&
			    (meant == ARRAY_SIZE(specs) ||
			     (verb && (verb->groups & specs[j].group))))
				meant = j;
		parser->options[i] = (struct option){
			.name = specs[meant].name,
			.has_arg = specs[meant].value ? required_argument : no_argument,
			.val = code_of(meant),
		};
	}
}

static void parser_init(struct parser *parser)
{
	char *letter = stpcpy(parser->letters, "-:");

	for (size_t i = 0; i < ARRAY_SIZE(specs); i++) {
		if (specs[i].letter)
			*letter++ = specs[i].letter;
		if (specs[i].letter && specs[i].value)
			*letter++ = ':';
	}
}

static int add_directory(struct strings *list, const char *text, struct error *error)
{
	CLEANUP(free) char *path = realpath(text, NULL);
	struct stat status;

	if (!path || stat(path, &status) < 0 || !S_ISDIR(status.st_mode))
		return error_set(error, -EINVAL, "name the directory that holds the debug files",
				 "cannot use the directory '%s': %s", text,
				 strerror(path ? ENOTDIR : errno));
	return strings_add(list, path) < 0 ? error_memory(error) : 0;
}

static int refuse_value(const struct option_spec *spec, const char *text, struct error *error)
{
	return error_set(
		error, -EINVAL,
		spec->group == GROUP_SLOW ?
			"give --slow --top N for N calls; a threshold is set when tracing starts" :
			"leave the value out",
		"--%s takes no value here, but is given as '%s'", spec->name, text);
}

static int take_option(struct parser *parser, int code, const char *text,
		       struct arguments *arguments, struct error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(specs); i++) {
		void *field = (char *)arguments + specs[i].offset;

		if (code_of(i) != code)
			continue;
		if (specs[i].value && !*optarg)
			return error_set(error, -EINVAL, SEE_HELP, "--%s is given an empty value",
					 specs[i].name);
		parser->given[i] = true;
		if (specs[i].kind == FLAG)
			*(bool *)field = true;
		else if (specs[i].kind == TEXT)
			*(const char **)field = optarg;
		else if (specs[i].kind == DIRECTORIES)
			return add_directory(field, optarg, error);
		else if (strings_add(field, optarg) < 0)
			return error_memory(error);
		return 0;
	}
	/* getopt names the option in optopt if it knows it, and only the value is wrong. */
	for (size_t i = 0; code == '?' && i < ARRAY_SIZE(specs); i++)
		if (optopt == code_of(i) && !specs[i].value)
			return refuse_value(&specs[i], text, error);
	return error_set(error, -EINVAL, SEE_HELP,
			 code == ':' ? "the option '%s' needs a value" : "unknown option '%s'",
			 text);
}

/* Returns 1 if @rest is a command, which ends the options. */
static int take_word(char **rest, struct arguments *arguments, struct error *error)
{
	if (arguments->verb && arguments->verb->runs_command) {
		arguments->command = rest;
		return 1;
	}
	if (arguments->verb && !**rest)
		return error_set(error, -EINVAL, SEE_HELP, "an argument is empty");
	if (arguments->verb)
		return strings_add(&arguments->words, *rest) < 0 ? error_memory(error) : 0;
	if (strcmp(*rest, "help") == 0) {
		arguments->help = true;
		return 0;
	}
	for (size_t i = 0; verbs[i]; i++)
		if (strcmp(verbs[i]->name, *rest) == 0)
			arguments->verb = verbs[i];
	return arguments->verb ? 0 :
				 error_set(error, -EINVAL, SEE_HELP, "unknown verb '%s'", *rest);
}

static int parse_top(struct arguments *arguments, struct error *error)
{
	const char *text = arguments->top_text;
	char *end;

	if (!text)
		return 0;
	arguments->top = TOP_ALL;
	if (strcmp(text, "all") == 0)
		return 0;
	arguments->top = strtoul(text, &end, 10);
	if (!isdigit((unsigned char)*text) || *end || arguments->top == 0)
		return error_set(error, -EINVAL, "give --top a number from 1, or 'all'",
				 "'%s' is not a number of rows", text);
	return 0;
}

static int parse_pid(struct arguments *arguments, struct error *error)
{
	const char *text = arguments->pid_text;
	unsigned long pid;
	char *end;

	if (!text)
		return 0;
	pid = strtoul(text, &end, 10);
	if (!isdigit((unsigned char)*text) || *end || pid == 0 || pid > INT32_MAX)
		return error_set(error, -EINVAL, "give --pid one number, as pgrep or ps shows it",
				 "'%s' is not a pid", text);
	arguments->pid = (int32_t)pid;
	return 0;
}

/* The daemon checks it too, but 'record' must know before the command runs. */
static int check_sort(const char *key, struct error *error)
{
	static const char *const keys[] = { XTRACE_SORT_KEYS };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (!key || strcmp(key, keys[i]) == 0)
			return 0;
	return error_set(error, -EINVAL, "sort by total, self, calls, p50, p99, max or name",
			 "'%s' is not a sort key", key);
}

static int check_by(const struct arguments *arguments, struct error *error)
{
	const char *by = arguments->by;

	if (arguments->histogram && (by || arguments->tree))
		return error_set(error, -EINVAL, "give only one of them",
				 "--histogram does not go with --tree, --callers or --by");
	if (by && strcmp(by, "pid") != 0 && strcmp(by, "object") != 0)
		return error_set(error, -EINVAL, "give --by pid or --by object",
				 "cannot report by '%s'", by);
	if (arguments->slow && (by || arguments->tree || arguments->sort || arguments->callers ||
				arguments->histogram))
		return error_set(error, -EINVAL,
				 "leave out --by, --tree, --callers, --histogram and --sort",
				 "--slow shows single calls, the slowest first");
	if (by && arguments->tree)
		return error_set(error, -EINVAL, "give either --by or --tree",
				 "the call tree cannot be split by %s", by);
	return 0;
}

static bool takes(const struct verb *verb, const struct option_spec *spec)
{
	return !spec->group || (verb && (verb->groups & spec->group));
}

bool arguments_option(const struct verb *verb, size_t index, struct option_form *form)
{
	for (const struct option_spec *spec = specs; spec < specs + ARRAY_SIZE(specs); spec++) {
		if (takes(verb, spec) && index-- == 0) {
			*form = (struct option_form){ spec->name, spec->letter, spec->value,
						      spec->help };
			return true;
		}
	}
	return false;
}

static int check_for_verb(const struct parser *parser, const struct arguments *arguments,
			  struct error *error)
{
	const struct verb *verb = arguments->verb;
	int r = 0;

	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(specs); i++)
		if (parser->given[i] && !takes(verb, &specs[i]))
			r = error_set(error, -EINVAL, "", "%s does not take --%s", verb->name,
				      specs[i].name);
	if (arguments->words.count > verb->max_words)
		r = error_set(error, -EINVAL, "", "unexpected argument '%s'",
			      arguments->words.items[verb->max_words]);
	else if (arguments->words.count && arguments->input)
		r = error_set(error, -EINVAL, "", "both a session and a recording are named");
	if (r < 0)
		error_remedy(error, "see 'xtracectl %s --help'", verb->name);
	return r;
}

int arguments_parse(int argc, char **argv, struct arguments *arguments, struct error *error)
{
	struct parser parser = {};
	int r = 0;

	parser_init(&parser);
	parser_aim(&parser, NULL);
	while (r == 0) {
		char **at = argv + optind;
		const int code = getopt_long(argc, argv, parser.letters, parser.options, NULL);

		if (code < 0)
			break;
		r = code == WORD ? take_word(at, arguments, error) :
				   take_option(&parser, code, *at, arguments, error);
		if (code == WORD)
			parser_aim(&parser, arguments->verb);
	}
	for (int i = optind; r == 0 && i < argc; i++)
		r = take_word(argv + i, arguments, error);
	if (r < 0 || arguments->help || arguments->version)
		return MIN(r, 0);
	if (!arguments->verb)
		arguments->verb = &verb_status;
	r = check_for_verb(&parser, arguments, error);
	if (r == 0 && arguments->callers && (arguments->tree || arguments->by))
		r = error_set(error, -EINVAL, "give only one of them",
			      "--callers does not go with --tree or --by");
	arguments->tree |= arguments->callers != NULL;
	if (r == 0)
		r = parse_top(arguments, error)		?:
			    parse_pid(arguments, error) ?:
							  check_by(arguments, error);
	return r ?: check_sort(arguments->sort, error);
}

void arguments_clear(struct arguments *arguments)
{
	strings_clear(&arguments->words);
	strings_clear(&arguments->patterns);
	strings_clear(&arguments->excludes);
	strings_clear(&arguments->debug_dirs);
	strings_clear(&arguments->roots);
	strings_clear(&arguments->slows);
	strings_clear(&arguments->captured_arguments);
	strings_clear(&arguments->captured_results);
}

static void help_options(const struct verb *verb)
{
	puts("\nOptions:");
	for (size_t i = 0; i < ARRAY_SIZE(specs); i++) {
		const struct option_spec *spec = &specs[i];
		char form[64];

		if (verb && !takes(verb, spec))
			continue;
		snprintf(form, sizeof(form), "--%s %s", spec->name, spec->value ?: "");
		if (spec->letter)
			printf("  -%c, %-21s %s\n", spec->letter, form, spec->help);
		else
			printf("      %-21s %s\n", form, spec->help);
	}
}

void arguments_help(const struct verb *verb)
{
	if (verb) {
		printf("Usage: xtracectl %s [OPTION...] %s\n\n%s.\n", verb->name, verb->synopsis,
		       verb->summary);
		help_options(verb);
		printf("\nExamples:\n%s", verb->examples);
		return;
	}
	puts("Usage: xtracectl [VERB] [OPTION...] [ARGUMENT...]\n\n"
	     "Count and time the calls of a program's or the kernel's functions.\n\nVerbs:");
	for (size_t i = 0; verbs[i]; i++)
		printf("  %-7s %-14s %s\n", verbs[i]->name, verbs[i]->synopsis, verbs[i]->summary);
	help_options(NULL);
	puts("\nExamples:\n"
	     "  xtracectl record -f 'duk_*' -- ./duk script.js\n"
	     "  xtracectl enable '1234/parse_*'\n"
	     "  xtracectl enable vfs_read\n"
	     "  xtracectl report --sort self\n"
	     "  xtracectl disable --all\n\n"
	     "See 'xtracectl VERB --help' and xtracectl(1).");
}
