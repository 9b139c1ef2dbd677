/* SPDX-License-Identifier: GPL-2.0 */
#pragma once

/*
 * Read digits with an optional fraction, and return what follows. Without any, @number is 0. Unlike
 * strtod(), this ignores the locale and takes no sign, exponent, "inf" or hexadecimal.
 */
const char *number_read(const char *text, double *number);
