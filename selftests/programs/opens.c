// SPDX-License-Identifier: GPL-2.0
/* opens LIBRARY NAME: at a line of input, opens LIBRARY, calls its function NAME and says so. */
#include <dlfcn.h>

#include "counted.h"

int main(int argc, char **argv)
{
	double (*function)(double);

	REQUIRE(argc == 3);
	puts("ready");
	fflush(stdout);
	REQUIRE(getchar() == '\n');
	function = dlsym(dlopen(argv[1], RTLD_NOW), argv[2]);
	REQUIRE(function && function(1) > 0);
	puts("called");
	fflush(stdout);
	REQUIRE(getchar() == EOF);
	return 0;
}
