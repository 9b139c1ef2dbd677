/* SPDX-License-Identifier: GPL-2.0 */
/* Whole reads and writes. Each returns 0 or a negative errno. */
#pragma once

#include <stddef.h>

int write_all(int fd, const void *data, size_t size);

/* Read to the end into a new buffer with a NUL after it. -EFBIG past @limit. @size may be NULL. */
int read_all(int fd, size_t limit, char **data, size_t *size);

/* The same for the file at @path, relative to the directory @dir or AT_FDCWD. */
int read_file_at(int dir, const char *path, size_t limit, char **data, size_t *size);
