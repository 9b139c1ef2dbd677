// SPDX-License-Identifier: GPL-2.0
/*
 * sites FILE: prints "file KIND" for each kind of compiler-made site that the parser sees in FILE,
 * and then "KIND NAME" for each function. Counts alone would not tell which finder has served.
 */
#include <fcntl.h>

#include "object/object.h"

static const char *const kinds[] = {
	[ORIGIN_NONE] = "none",	    [ORIGIN_XRAY] = "xray",	      [ORIGIN_MCOUNT] = "mcount",
	[ORIGIN_FENTRY] = "fentry", [ORIGIN_PATCHABLE] = "patchable", [ORIGIN_PLAIN] = "plain",
};

int main(int argc, char **argv)
{
	const struct strings none = {};
	const struct selector all = { .patterns = &none, .excludes = &none };
	struct selection selection = {};
	struct object *object;
	struct error error;

	object_parser_main(argc, argv);
	if (argc != 2)
		return 2;
	if (object_open(open(argv[1], O_RDONLY | O_CLOEXEC), argv[1], &object, &error) < 0 ||
	    object_select(object, &all, &selection, NULL, &error) < 0) {
		fprintf(stderr, "%s\n", error.cause);
		return 1;
	}
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (object_info(object)->origins & ORIGIN_BIT(i))
			printf("file %s\n", kinds[i]);
	for (size_t i = 0; i < selection.count; i++)
		printf("%s %s\n", kinds[selection.items[i]->origin], selection.items[i]->name);
	free(selection.items);
	object_unref(object);
	return 0;
}
