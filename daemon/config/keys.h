/* SPDX-License-Identifier: GPL-2.0 */
/* The sections and their keys: where each value goes, and how it is read and written. */
#pragma once

#include "config/syntax.h"

enum section {
	SECTION_HOST,
	SECTION_HISTORY,
	SECTION_HTTP,
	SECTION_RULE,
	SECTIONS
};

#define KEYS_MAX 32

struct key;

int section_find(const char *name, enum section *section, struct error *error);
const char *section_name(enum section section);
int key_find(enum section section, const char *name, const struct key **key, struct error *error);

/* Below KEYS_MAX. */
size_t key_index(const struct key *key);

/* Whether it may be repeated. */
bool key_is_list(const struct key *key);

/* @base is the struct request of a rule, and the struct config for any other section. */
int key_read(const struct key *key, const struct setting *setting, void *base, struct error *error);
void keys_write(enum section section, const void *base, FILE *out);
