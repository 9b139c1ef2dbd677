// SPDX-License-Identifier: GPL-2.0
/* Turns on its own XRay sleds. Each line of input calls chore(), which its handler must see. */
#include "../counted.h"

int __xray_set_handler(void (*handler)(int function, int kind));
int __xray_patch(void);

static volatile long events;

TRACED void chore(void)
{
	COUNT();
}

UNTRACED static void on_event(int function, int kind)
{
	(void)function;
	(void)kind;
	events++;
}

UNTRACED int main(void)
{
	char line[64];

	setlinebuf(stdout);
	REQUIRE(__xray_set_handler(on_event) && __xray_patch() == 1);
	puts("ready");
	while (fgets(line, sizeof(line), stdin)) {
		events = 0;
		chore();
		REQUIRE(events == 2);
		print_counts();
	}
	return 0;
}
