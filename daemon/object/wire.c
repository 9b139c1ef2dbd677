// SPDX-License-Identifier: GPL-2.0
#include "object/wire.h"

#include <errno.h>
#include <string.h>

#include "base/array.h"

void put_bytes(struct message *message, const void *bytes, size_t size)
{
	if (!size || message->failed)
		return;
	if (ARRAY_RESERVE(message, message->count + size) < 0) {
		message->failed = true;
		return;
	}
	memcpy(message->items + message->count, bytes, size);
	message->count += size;
}

void put_number(struct message *message, uint64_t number)
{
	put_bytes(message, &number, sizeof(number));
}

void put_text(struct message *message, const char *text)
{
	put_bytes(message, text, strlen(text) + 1);
}

void put_texts(struct message *message, const struct strings *texts)
{
	put_number(message, texts ? texts->count : 0);
	for (size_t i = 0; texts && i < texts->count; i++)
		put_text(message, texts->items[i]);
}

static const char *take(struct wire *wire, size_t size)
{
	const char *taken = wire->next;

	wire->failed |= size > wire->left;
	if (wire->failed)
		return NULL;
	wire->next += size;
	wire->left -= size;
	return taken;
}

void get_bytes(struct wire *wire, void *bytes, size_t size)
{
	const char *taken = take(wire, size);

	if (!size)
		return;
	if (taken)
		memcpy(bytes, taken, size);
	else
		memset(bytes, 0, size);
}

uint64_t get_number(struct wire *wire, uint64_t most)
{
	uint64_t number;

	get_bytes(wire, &number, sizeof(number));
	wire->failed |= number > most;
	return wire->failed ? 0 : number;
}

size_t get_count(struct wire *wire, size_t item_size)
{
	const uint64_t count = get_number(wire, UINT64_MAX);

	wire->failed |= count > wire->left / item_size;
	return wire->failed ? 0 : count;
}

const char *get_text(struct wire *wire, size_t most)
{
	const size_t length = wire->left ? strnlen(wire->next, wire->left) : 0;

	wire->failed |= length > most;
	return take(wire, length + 1) ?: "";
}

int get_texts(struct wire *wire, struct strings *texts)
{
	for (size_t left = get_count(wire, 1); left; left--)
		if (strings_add(texts, get_text(wire, SIZE_MAX)) < 0)
			return -ENOMEM;
	return 0;
}

bool wire_is_done(const struct wire *wire)
{
	return !wire->failed && !wire->left;
}
