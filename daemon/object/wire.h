/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Messages between the daemon and its parser child. Both are one program, so values keep their
 * native form. A failure sticks: check .failed once, after a run of calls.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/strings.h"

/* A zeroed message is empty, and CLEANUP(array_free) releases it. */
struct message {
	char *items;
	size_t count;
	size_t capacity;
	bool failed; /* out of memory */
};

void put_bytes(struct message *message, const void *bytes, size_t size);
void put_number(struct message *message, uint64_t number);
void put_text(struct message *message, const char *text);
void put_texts(struct message *message, const struct strings *texts); /* NULL is an empty list */

/* Once a reader has failed, it yields zeros and empty texts. */
struct wire {
	const char *next;
	size_t left;
	bool failed;
};

void get_bytes(struct wire *wire, void *bytes, size_t size);

/* Fails on a number above @most. */
uint64_t get_number(struct wire *wire, uint64_t most);

/* The length of a list. Fails if the rest cannot hold that many items of @item_size. */
size_t get_count(struct wire *wire, size_t item_size);

/* Points into the message. Fails on a text longer than @most bytes. */
const char *get_text(struct wire *wire, size_t most);

/* Returns 0 or -ENOMEM. */
int get_texts(struct wire *wire, struct strings *texts);

/* Whether all was read, and nothing more. */
bool wire_is_done(const struct wire *wire);
