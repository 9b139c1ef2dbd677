// SPDX-License-Identifier: GPL-2.0
#include "export/values.h"

#include <inttypes.h>

#include "engine/event.h"

static json_object *new_values(struct writer *writer, const struct value_count *items, size_t count)
{
	json_object *list = json_object_new_array();

	for (size_t i = 0; i < count; i++) {
		char text[sizeof("0xffffffffffffffff")];
		struct writer inner = {};

		/* As text, since most readers of JSON would round it. */
		snprintf(text, sizeof(text), "0x%" PRIx64, items[i].value);
		add_text(&inner, "value", text);
		add_value(&inner, "int32", json_object_new_int((int32_t)items[i].value));
		add_number(&inner, "calls", items[i].calls);
		add_number(&inner, "doubt", items[i].doubt);
		append_item(writer, list, &inner);
	}
	return list;
}

/* Returns how many of @items are of the first one's capture. */
static size_t add_capture(struct writer *writer, const struct value_count *items, size_t available)
{
	char name[sizeof("arg4294967295")];
	uint64_t calls = 0;
	bool exact = true;
	size_t count = 0;

	for (; count < available && items[count].capture == items->capture; count++) {
		calls += items[count].calls + items[count].doubt;
		exact = exact && !items[count].doubt;
	}
	snprintf(name, sizeof(name), "arg%" PRIu32, items->capture + 1);
	add_text(writer, "capture", items->capture == CAPTURE_RESULT ? "ret" : name);
	add_number(writer, "calls", calls);
	add_flag(writer, "exact", exact);
	add_value(writer, "values", new_values(writer, items, count));
	return count;
}

void json_add_captures(struct writer *writer, const struct snapshot_function *function)
{
	json_object *list;

	if (!function->values.count)
		return;
	list = json_object_new_array();
	for (size_t i = 0; i < function->values.count;) {
		struct writer inner = {};

		i += add_capture(&inner, function->values.items + i, function->values.count - i);
		append_item(writer, list, &inner);
	}
	add_value(writer, "captures", list);
}
