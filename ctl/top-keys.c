// SPDX-License-Identifier: GPL-2.0
#include <curses.h>
#include <string.h>
#include <wctype.h>

#include "top.h"

#define ESCAPE '\033'
#define DELETE '\177'

/* In the order of enum top_sort. */
static const char sort_keys[] = "cts59mn";

static int follow(struct top *top, const char *key, enum top_role role)
{
	free(top->selected);
	top->selected = key ? strdup(key) : NULL;
	top->selected_role = role;
	return key && !top->selected ? -ENOMEM : 0;
}

static int move_by(struct top *top, long lines)
{
	const struct top_line *line;

	if (!top->n_lines)
		return 0;
	line = &top->lines[MIN((size_t)MAX((long)top->cursor + lines, 0L), top->n_lines - 1)];
	return follow(top, line->key, line->role);
}

static int step_in(struct top *top)
{
	const struct top_line *line = &top->lines[top->cursor];

	if (!top->n_lines || (top->path.count && line->role == ROLE_FUNCTION))
		return 0;
	if (strings_add(&top->path, line->key) < 0)
		return -ENOMEM;
	return follow(top, line->key, ROLE_FUNCTION);
}

static int step_back(struct top *top)
{
	struct strings *path = &top->path;

	if (!path->count) {
		top->filter[0] = L'\0';
		return 0;
	}
	free(path->items[--path->count]);
	path->items[path->count] = NULL;
	return 0;
}

static int go_back(struct top *top)
{
	const struct strings *path = &top->path;
	const size_t at = path->count > 1 ? path->count - 2 : 0;

	return (path->count ? follow(top, path->items[at], ROLE_FUNCTION) : 0) ?: step_back(top);
}

static int edit_filter(struct top *top, int key)
{
	size_t length = wcslen(top->filter);

	if (key == ESCAPE)
		length = 0;
	else if (key == -KEY_BACKSPACE || key == DELETE || key == '\b')
		length -= length > 0;
	else if (key > 0 && iswprint((wint_t)key) && length < TOP_FILTER_MAX)
		top->filter[length++] = key;
	top->filter[length] = L'\0';
	top->typing = key != ESCAPE && key != '\n' && key != -KEY_ENTER;
	return follow(top, NULL, ROLE_FUNCTION);
}

static int command(struct top *top, int key)
{
	switch (key) {
	case 'k':
	case -KEY_UP:
		return move_by(top, -1);
	case 'j':
	case -KEY_DOWN:
		return move_by(top, 1);
	case -KEY_PPAGE:
		return move_by(top, -(long)top->page);
	case -KEY_NPAGE:
		return move_by(top, (long)top->page);
	case -KEY_HOME:
		return follow(top, NULL, ROLE_FUNCTION);
	case -KEY_END:
		return move_by(top, (long)top->n_lines);
	case '\n':
	case -KEY_ENTER:
	case -KEY_RIGHT:
		return step_in(top);
	case ESCAPE:
	case DELETE:
	case -KEY_BACKSPACE:
	case -KEY_LEFT:
		return go_back(top);
	case '/':
		strings_clear(&top->path);
		top->filter[0] = L'\0';
		top->typing = true;
		return 0;
	default:
		top->help = key == '?' || key == 'h';
		top->quit = key == 'q';
		return 0;
	}
}

int top_press(struct top *top, int key)
{
	if (key == -KEY_RESIZE)
		return 0;
	if (top->help) {
		top->help = false;
		return 0;
	}
	if (top->typing)
		return edit_filter(top, key);
	for (enum top_sort sort = 0; sort < TOP_SORTS; sort++) {
		if (key != sort_keys[sort])
			continue;
		top->sort = sort;
		return top->path.count ? 0 : follow(top, NULL, ROLE_FUNCTION);
	}
	return command(top, key);
}
