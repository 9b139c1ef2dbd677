// SPDX-License-Identifier: GPL-2.0
#include "session/request.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"

int request_copy(struct request *to, const struct request *from)
{
	*to = (struct request){ .count_only = from->count_only,
				.children = from->children,
				.call_sites = from->call_sites,
				.is_rule = from->is_rule,
				.pid = from->pid };
	if (strings_add_all(&to->targets, &from->targets) < 0 ||
	    strings_add_all(&to->patterns, &from->patterns) < 0 ||
	    strings_add_all(&to->excludes, &from->excludes) < 0 ||
	    strings_add_all(&to->debug_dirs, &from->debug_dirs) < 0 ||
	    strings_add_all(&to->roots, &from->roots) < 0 ||
	    strings_add_all(&to->slows, &from->slows) < 0 ||
	    strings_add_all(&to->arguments, &from->arguments) < 0 ||
	    strings_add_all(&to->results, &from->results) < 0 ||
	    text_copy(&to->name, from->name) < 0 || text_copy(&to->engine, from->engine) < 0 ||
	    text_copy(&to->exits, from->exits) < 0 || text_copy(&to->budget, from->budget) < 0 ||
	    text_copy(&to->duration, from->duration) < 0) {
		request_clear(to);
		return -ENOMEM;
	}
	return 0;
}

static bool texts_equal(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) == 0 : a == b;
}

bool request_equals(const struct request *a, const struct request *b)
{
	return texts_equal(a->name, b->name) && strings_equal(&a->targets, &b->targets) &&
	       strings_equal(&a->patterns, &b->patterns) &&
	       strings_equal(&a->excludes, &b->excludes) &&
	       strings_equal(&a->debug_dirs, &b->debug_dirs) &&
	       strings_equal(&a->roots, &b->roots) && strings_equal(&a->slows, &b->slows) &&
	       strings_equal(&a->arguments, &b->arguments) &&
	       strings_equal(&a->results, &b->results) && texts_equal(a->engine, b->engine) &&
	       texts_equal(a->exits, b->exits) && texts_equal(a->budget, b->budget) &&
	       texts_equal(a->duration, b->duration) && a->pid == b->pid &&
	       a->count_only == b->count_only && a->children == b->children &&
	       a->call_sites == b->call_sites && a->is_rule == b->is_rule;
}

void request_clear(struct request *request)
{
	strings_clear(&request->targets);
	strings_clear(&request->patterns);
	strings_clear(&request->excludes);
	strings_clear(&request->debug_dirs);
	strings_clear(&request->roots);
	strings_clear(&request->slows);
	strings_clear(&request->arguments);
	strings_clear(&request->results);
	free(request->name);
	free(request->engine);
	free(request->exits);
	free(request->budget);
	free(request->duration);
	*request = (struct request){};
}
