// SPDX-License-Identifier: GPL-2.0
/* Pairs of functions whose names of several kilobytes differ only at the end. */
#include <utility>

volatile int sink;

template <int... numbers> struct row {
	__attribute__((noipa)) static void once()
	{
		sink = 1;
	}

	__attribute__((noipa)) static void twice()
	{
		sink = 2;
	}
};

template <int... numbers> static void call(std::integer_sequence<int, numbers...>)
{
	row<numbers...>::once();
	row<numbers...>::twice();
	row<numbers...>::twice();
}

int main()
{
	call(std::make_integer_sequence<int, 900>());
	/* More arguments than the demangler takes. */
	call(std::make_integer_sequence<int, 1500>());
	return 0;
}
