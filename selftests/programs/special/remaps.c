// SPDX-License-Identifier: GPL-2.0
/*
 * remaps FILE: prints an address, where until its input ends it maps by turns the start of FILE as
 * code, nothing, and an anonymous copy. It aborts if the copy changes.
 */
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../counted.h"

#define SIZE (64 << 10)
#define LINGER_US 3000

int main(int argc, char **argv)
{
	static char image[SIZE];
	const int file = argc == 2 ? open(argv[1], O_RDONLY) : -1;
	char *place = mmap(NULL, SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	REQUIRE(place != MAP_FAILED && file >= 0 && read(file, image, SIZE) == SIZE);
	printf("%p\n", place);
	fflush(stdout);
	for (unsigned int round = 0; !poll(&(struct pollfd){ .fd = STDIN_FILENO }, 1, 0); round++) {
		REQUIRE(mmap(place, SIZE, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, file,
			     0) == place);
		usleep(round * 701 % LINGER_US);
		REQUIRE(round % 2 || !munmap(place, SIZE));
		REQUIRE(mmap(place, SIZE, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS, -1, 0) == place);
		memcpy(place, image, SIZE);
		usleep(LINGER_US / 4);
		REQUIRE(!memcmp(place, image, SIZE));
	}
	return 0;
}
