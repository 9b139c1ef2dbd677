// SPDX-License-Identifier: GPL-2.0
#include "base/number.h"

const char *number_read(const char *text, double *number)
{
	double scale = 1;

	for (*number = 0; *text >= '0' && *text <= '9'; text++)
		*number = *number * 10 + (*text - '0');
	if (*text != '.')
		return text;
	for (text++; *text >= '0' && *text <= '9'; text++) {
		scale /= 10;
		*number += scale * (*text - '0');
	}
	return text;
}
