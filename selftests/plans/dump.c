// SPDX-License-Identifier: GPL-2.0
/*
 * Prints how each function of a file can be traced: dump FILE [PATTERN...]. Fields are separated by
 * tabs, addresses are in hexadecimal, and a reason is "-" where there is no obstacle.
 *
 *   function ADDRESS SIZE ORIGIN UNCOUNTABLE UNTIMABLE NAME    the reasons are the direct engine's
 *   site     ADDRESS ROLE TRAP_ADDRESS CONDITION
 *   window   ADDRESS KIND CODE_SIZE SIZE HOP
 */
#include <fcntl.h>
#include <inttypes.h>

#include "base/array.h"
#include "object/object.h"

static void print_function(const struct function *function)
{
	static const char *const roles[] = { [SITE_ENTRY] = "entry",
					     [SITE_EXIT] = "exit",
					     [SITE_TAIL] = "tail",
					     [SITE_TAIL_UNKNOWN] = "unknown",
					     [SITE_LOOP] = "loop" };
	static const char *const kinds[] = { [WINDOW_SLED] = "sled",
					     [WINDOW_CALL] = "call",
					     [WINDOW_NOPS] = "nops",
					     [WINDOW_PLAIN] = "plain" };

	printf("function\t%" PRIx64 "\t%" PRIu64 "\t%d\t%s\t%s\t%s\n", function->address,
	       function->size, function->origin, function->direct_uncountable ?: "-",
	       function->direct_untimable ?: "-", function->name);
	for (size_t i = 0; i < function->n_sites; i++) {
		const struct site *site = &function->sites[i];

		printf("site\t%" PRIx64 "\t%s\t%" PRIx64 "\t%u\n", site->address, roles[site->role],
		       site->trap_address, site->condition);
	}
	for (size_t i = 0; i < function->n_windows; i++) {
		const struct window *window = &function->windows[i];

		printf("window\t%" PRIx64 "\t%s\t%u\t%u\t%" PRIx64 "\n", window->address,
		       kinds[window->kind], window->code_size, window->size, window->hop);
	}
}

static int dump(const char *path, const struct strings *patterns, struct error *error)
{
	const struct strings none = {};
	const struct selector selector = { .patterns = patterns, .excludes = &none };
	CLEANUP(close) int fd = open(path, O_RDONLY | O_CLOEXEC);
	CLEANUP(free) bool *matched = calloc(patterns->count + 1, sizeof(*matched));
	CLEANUP(object_unref) struct object *object = NULL;
	CLEANUP(array_free) struct selection selection = {};
	int r;

	if (fd < 0 || !matched)
		return error_errno(error, -errno, "cannot open %s", path);
	r = object_open_any(fd, path, &object, error) ?:
		    object_select(object, &selector, &selection, matched, error);
	for (size_t i = 0; r == 0 && i < selection.count; i++)
		print_function(selection.items[i]);
	return r;
}

int main(int argc, char **argv)
{
	struct error error;

	object_parser_main(argc, argv);
	if (argc < 2) {
		fprintf(stderr, "usage: %s FILE [PATTERN...]\n", argv[0]);
		return EXIT_FAILURE;
	}
	if (dump(argv[1], &(struct strings){ .items = argv + 2, .count = (size_t)argc - 2 },
		 &error) < 0) {
		fprintf(stderr, "%s\n", error.cause);
		return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}
