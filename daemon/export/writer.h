/* SPDX-License-Identifier: GPL-2.0 */
/* JSON in little memory: json-c builds one list item at a time, and the caller writes brackets. */
#pragma once

#include <json.h>

#include "base/error.h"
#include "base/strings.h"

struct writer {
	FILE *out;
	json_object *item;
	bool failed;
};

/* These add a field to the item. @key is a constant, and text is escaped. */
void add_text(struct writer *writer, const char *key, const char *text);
void add_number(struct writer *writer, const char *key, uint64_t number);
void add_flag(struct writer *writer, const char *key, bool flag);
void add_texts(struct writer *writer, const char *key, const struct strings *texts);
void add_value(struct writer *writer, const char *key, json_object *value); /* takes @value */

/* Move the item of @inner, a writer without a file, to the end of @list, which may be NULL. */
void append_item(struct writer *writer, json_object *list, struct writer *inner);

/* Write the fields added so far, without the closing brace. */
void flush_fields(struct writer *writer);

/* Write them as item @index of a list. */
void flush_item(struct writer *writer, size_t index);

/* Write to a new memfd, which writer_close() hands over at its start. */
int writer_open(struct writer *writer, struct error *error);
int writer_close(struct writer *writer, int *fd, struct error *error);
