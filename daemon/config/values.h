/* SPDX-License-Identifier: GPL-2.0 */
/* The values of settings, in the spellings that people use. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define VALUE_TEXT_SIZE 32

int value_read_flag(const char *text, bool *flag, struct error *error);
int value_read_count(const char *text, uint64_t *count, struct error *error);
int value_read_size(const char *text, uint64_t *bytes, struct error *error);
int value_read_duration(const char *text, uint64_t *ns, struct error *error);

/* "off", PORT, ADDRESS:PORT or [ADDRESS]:PORT. Replaces *@address, with NULL for "off". */
int value_read_listen(const char *text, char **address, uint16_t *port, struct error *error);

/* These write what the readers take back unchanged, and return @text. */
const char *value_write_size(uint64_t bytes, char text[VALUE_TEXT_SIZE]);
const char *value_write_duration(uint64_t ns, char text[VALUE_TEXT_SIZE]);
