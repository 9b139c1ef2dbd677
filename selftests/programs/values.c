// SPDX-License-Identifier: GPL-2.0
/* Values that a careless stub would lose. The inputs are volatile, so nothing is folded. */
#include <stdarg.h>

#include "counted.h"

#define ROUNDS 50
#define LOCALS 14

typedef double vector __attribute__((vector_size(16)));

static volatile long seed = 3;

/* With -fipa-ra, its caller knows which scratch registers it leaves alone. */
TRACED static long modest(long value)
{
	COUNT();
	return value + 1;
}

TRACED long keeps_scratch_registers(void)
{
	long a = seed, b = seed * 3, c = seed * 5, d = seed * 7, e = seed * 11, f = seed * 13;
	long g = seed * 17, h = seed * 19, i = seed * 23, j = seed * 29, k = seed * 31;
	double x = (double)seed / 2;

	COUNT();
	a = modest(a);
	return (long)(x * (double)a) + (a ^ b) + (a ^ c) * (a ^ d) + (a ^ e) * (a ^ f) +
	       (a ^ g) * (a ^ h) + (a ^ i) * (a ^ j) + (a ^ k);
}

TRACED vector vectors(vector a, vector b, vector c, vector d, vector e, vector f, vector g,
		      vector h)
{
	COUNT();
	return a + b * c - d * e + f * g - h;
}

TRACED _Complex long double extended(long double value)
{
	COUNT();
	return __builtin_complex(value / 7, value / 11);
}

TRACED double variadic(int count, ...)
{
	va_list values;
	double sum = 0;

	COUNT();
	va_start(values, count);
	while (count--)
		sum = sum * 2 + va_arg(values, double);
	va_end(values);
	return sum;
}

TRACED __int128 red_zone_leaf(long value)
{
	volatile long locals[LOCALS];
	__int128 sum = 0;

	COUNT();
	for (int i = 0; i < LOCALS; i++)
		locals[i] = value + i;
	for (int i = 0; i < LOCALS; i++)
		sum = sum * 101 + locals[i];
	return sum;
}

UNTRACED int main(void)
{
	for (int round = 0; round < ROUNDS; round++, seed += 5) {
		const vector v = { (double)seed / 3, (double)seed / 9 };
		const vector sum = vectors(v, v + 1, v + 2, v + 3, v + 4, v + 5, v + 6, v + 7);
		const _Complex long double pair = extended(seed);
		const __int128 wide = red_zone_leaf(seed);

		printf("%ld %a %a %La %La %a %lx %lx\n", keeps_scratch_registers(), sum[0], sum[1],
		       __real__ pair, __imag__ pair, variadic(3, v[0], v[1], sum[0]),
		       (long)(wide >> 64), (long)wide);
	}
	print_counts();
	return 0;
}
