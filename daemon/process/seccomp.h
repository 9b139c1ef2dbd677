/* SPDX-License-Identifier: GPL-2.0 */
/* What a thread's seccomp policy would do to a system call that we made it run. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>

#include "base/array.h"
#include "process/process.h"

/* A zeroed policy allows everything. */
struct seccomp_policy {
	ARRAY(struct sock_fprog) filters;
};

/* @tid must be in a ptrace stop. Fails if it has a policy that cannot be read. */
int seccomp_policy_read(const struct process *process, pid_t tid, struct seccomp_policy *policy,
			struct error *error);
void seccomp_policy_clear(struct seccomp_policy *policy);

bool seccomp_policy_allows(const struct seccomp_policy *policy, const struct seccomp_data *call);
