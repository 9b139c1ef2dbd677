// SPDX-License-Identifier: GPL-2.0
#include "session/rules/crashes.h"

#include <fcntl.h>
#include <string.h>

#include "base/clock.h"

/* Each takes two descriptors. So many are a fair sample. */
#define PATIENTS_MAX 128

struct patient {
	struct process process; /* only its pid and its own descriptors */
	uint64_t admitted_ns;
	int signal;    /* as the feed has told it; or 0 */
	bool was_dead; /* at the last review, since the feed speaks after the pidfd */
};

static void discharge(struct crashes *crashes, size_t index)
{
	closep(&crashes->patients.items[index].process.pidfd);
	closep(&crashes->patients.items[index].process.directory);
	ARRAY_SWAP_REMOVE(&crashes->patients, index);
}

static size_t oldest(const struct crashes *crashes)
{
	const struct patient *patients = crashes->patients.items;
	size_t found = 0;

	for (size_t i = 1; i < crashes->patients.count; i++)
		if (patients[i].admitted_ns < patients[found].admitted_ns)
			found = i;
	return found;
}

void crashes_admit(struct crashes *crashes, const struct process *process)
{
	struct patient *patient;

	/* After exec it is the same patient, and can die only once. */
	for (size_t i = crashes->patients.count; i-- > 0;)
		if (crashes->patients.items[i].process.pid == process->pid)
			discharge(crashes, i);
	if (crashes->patients.count == PATIENTS_MAX)
		discharge(crashes, oldest(crashes));
	if (ARRAY_PUSH(&crashes->patients, (struct patient){ .admitted_ns = now_ns() }) < 0)
		return;
	patient = &crashes->patients.items[crashes->patients.count - 1];
	patient->process = (struct process){
		.pid = process->pid,
		.pidfd = fcntl(process->pidfd, F_DUPFD_CLOEXEC, 0),
		.directory = fcntl(process->directory, F_DUPFD_CLOEXEC, 0),
		.peek = -1,
	};
	if (patient->process.pidfd < 0 || patient->process.directory < 0)
		discharge(crashes, crashes->patients.count - 1);
}

void crashes_hear(struct crashes *crashes, const struct crash *crash)
{
	for (size_t i = 0; i < crashes->patients.count; i++)
		if (crashes->patients.items[i].process.pid == crash->pid)
			crashes->patients.items[i].signal = crash->signal;
}

/* Returns whether there is no more to learn of it. */
static bool examine(struct crashes *crashes, struct patient *patient, uint64_t now)
{
	int signal = patient->signal;

	if (!signal && process_is_alive(&patient->process))
		return now - patient->admitted_ns > CRASHES_SOON_S * NS_PER_S;
	signal = signal ?: process_fatal_signal(&patient->process);
	if (signal < 0 && !patient->was_dead) {
		patient->was_dead = true;
		return false;
	}
	crashes->in_doubt |= signal < 0;
	if (signal_is_crash(signal)) {
		memmove(crashes->latest + 1, crashes->latest,
			sizeof(crashes->latest) - sizeof(*crashes->latest));
		crashes->latest[0] = (struct crash){ patient->process.pid, signal, now };
	}
	return true;
}

bool crashes_review(struct crashes *crashes)
{
	const struct crash *earliest = &crashes->latest[CRASHES_LIMIT - 1];
	const uint64_t now = now_ns();

	for (size_t i = crashes->patients.count; i-- > 0;)
		if (examine(crashes, &crashes->patients.items[i], now))
			discharge(crashes, i);
	return earliest->pid && now - earliest->time_ns <= CRASHES_MEMORY_S * NS_PER_S;
}

void crashes_clear(struct crashes *crashes)
{
	while (crashes->patients.count)
		discharge(crashes, 0);
	free(crashes->patients.items);
	*crashes = (struct crashes){};
}
