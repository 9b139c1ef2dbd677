/* SPDX-License-Identifier: GPL-2.0 */
/* "xtracectl --complete WORD...": what the scripts in completion/ offer, from the tool's own
 * tables. */
#pragma once

#include <stddef.h>

/*
 * @words follow the program's name, and the last is being typed. The first line printed says what
 * else the shell should offer: "words" (nothing), "files", "directories" or "command", and then how
 * many bytes of the last word to keep before a path, or at which word the command starts. Each
 * further line is a whole word, a tab, and its description.
 */
int complete(char **words, size_t count);
