/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Wakes one thread each time that a process has used some CPU time, so that watching an idle
 * process costs nothing. The thread must have every signal blocked.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

struct alarm {
	timer_t timer;
	bool has_timer;
	uint64_t period_ns; /* 0 while it is stopped */
};

/* On the thread that will wait. Without @clock, it never rings. */
void alarm_open(struct alarm *alarm, const clockid_t *clock);
void alarm_close(struct alarm *alarm);

/* Ring after @first_ns, and then every @period_ns. Two zeros stop it. */
void alarm_set(struct alarm *alarm, uint64_t first_ns, uint64_t period_ns);

/* Wait for this thread's alarm, for alarm_interrupt(), or until @deadline_ns. Returns whether it
 * rang. */
bool alarm_wait(uint64_t deadline_ns);

/* From any thread. */
void alarm_interrupt(pthread_t thread);
