// SPDX-License-Identifier: GPL-2.0
#include "session/budget/usage.h"

#include <string.h>

#include "base/clock.h"
#include "session/kernel/files.h"
#include "session/tracee.h"

/* The kernel adds up CPU time tick by tick, so a shorter span says little. */
#define SHORTEST_SPAN_NS (16 * NS_PER_MS)

/* The columns of the first line of /proc/stat. */
enum column {
	COLUMN_SYSTEM = 2,
	COLUMN_IRQ = 5,
	COLUMN_SOFTIRQ,
	COLUMNS,
};

static uint64_t read_kernel_time(void)
{
	CLEANUP(fclose) FILE *file = fopen("/proc/stat", "re");
	uint64_t ticks[COLUMNS];
	char line[256], *at = line + strlen("cpu");

	if (!file || !fgets(line, sizeof(line), file))
		return 0;
	for (size_t i = 0; i < COLUMNS; i++)
		ticks[i] = strtoull(at, &at, 10);
	return (ticks[COLUMN_SYSTEM] + ticks[COLUMN_IRQ] + ticks[COLUMN_SOFTIRQ]) *
	       (NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK));
}

/* 0 if it cannot be read, as once the process has gone. */
static uint64_t read_time(const struct usage *usage)
{
	struct timespec time;

	if (usage->source == USAGE_KERNEL)
		return read_kernel_time();
	if (usage->source == USAGE_UNKNOWN || clock_gettime(usage->clock, &time) < 0)
		return 0;
	return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

void usage_init(struct usage *usage, const struct tracee *tracee)
{
	*usage = (struct usage){ .mark_ns = now_ns() };
	if (tracee->process && clock_getcpuclockid(tracee->process->pid, &usage->clock) == 0)
		usage->source = USAGE_PROCESS;
	else if (tracee->kernel && !tracee->kernel->filter)
		usage->source = USAGE_KERNEL;
	usage->first_ns = read_time(usage);
}

double usage_update(struct usage *usage, uint64_t now)
{
	const uint64_t time = read_time(usage);

	if (time > usage->first_ns + usage->total_ns)
		usage->total_ns = time - usage->first_ns;
	if (now >= usage->mark_ns + SHORTEST_SPAN_NS) {
		usage->cores = (double)(usage->total_ns - usage->mark_total_ns) /
			       (double)(now - usage->mark_ns);
		usage->mark_total_ns = usage->total_ns;
		usage->mark_ns = now;
	}
	return usage->cores;
}
