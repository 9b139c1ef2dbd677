// SPDX-License-Identifier: GPL-2.0
/*
 * confined POLICY: answers each line of input with one line.
 *
 *   confine  takes on the policy
 *   run      calls chore() and prints the counts
 *   fork     a child does the same
 *   exec     starts this program again
 *
 * The policies: "killing" is a seccomp filter that kills at any call which this program does not
 * need; "wx_filter" and "mdwe" are the two forms of systemd's MemoryDenyWriteExecute; "undumpable"
 * shuts out ptrace without privilege; "no_ptrace COMMAND..." runs a command that may not use it.
 */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "counted.h"

#define ROUNDS 10
#define SET_MDWE 65
#define MDWE_REFUSE_EXEC_GAIN 1UL

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define ON(value, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1), RETURN(action)
#define ALLOW(call) ON(SYS_##call, SECCOMP_RET_ALLOW)
#define DENY (SECCOMP_RET_ERRNO | EPERM)
#define DENY_PROTECTION(call, bits)                                                     \
	LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 4), LOAD(args[2]), \
		BPF_STMT(BPF_ALU | BPF_AND | BPF_K, bits), ON(bits, DENY)
#define INSTALL(...)                                                                     \
	do {                                                                             \
		struct sock_filter code[] = { __VA_ARGS__ };                             \
		const struct sock_fprog filter = { sizeof(code) / sizeof(*code), code }; \
		REQUIRE(!prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL));                \
		REQUIRE(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));           \
	} while (0)

TRACED void chore(void)
{
	COUNT();
}

UNTRACED static void confine(const char *policy)
{
	if (!strcmp(policy, "killing"))
		INSTALL(LOAD(nr), ALLOW(read), ALLOW(write), ALLOW(clone), ALLOW(set_robust_list),
			ALLOW(wait4), ALLOW(exit_group), RETURN(SECCOMP_RET_KILL_PROCESS));
	else if (!strcmp(policy, "wx_filter"))
		INSTALL(DENY_PROTECTION(mmap, PROT_WRITE | PROT_EXEC),
			DENY_PROTECTION(mprotect, PROT_EXEC),
			DENY_PROTECTION(pkey_mprotect, PROT_EXEC), RETURN(SECCOMP_RET_ALLOW));
	else if (!strcmp(policy, "no_ptrace"))
		INSTALL(LOAD(nr), ON(SYS_ptrace, DENY), RETURN(SECCOMP_RET_ALLOW));
	else if (!strcmp(policy, "mdwe"))
		REQUIRE(!prctl(SET_MDWE, MDWE_REFUSE_EXEC_GAIN, 0UL, 0UL, 0UL));
	else
		REQUIRE(!strcmp(policy, "undumpable") && !prctl(PR_SET_DUMPABLE, 0UL));
}

UNTRACED static void run(void)
{
	for (int i = 0; i < ROUNDS; i++)
		chore();
	print_counts();
}

UNTRACED static void run_in_child(void)
{
	const pid_t pid = fork();
	int status;

	if (!pid) {
		run();
		_exit(0);
	}
	REQUIRE(pid > 0 && waitpid(pid, &status, 0) == pid && status == 0);
}

UNTRACED int main(int argc, char **argv)
{
	char line[64];

	REQUIRE(argc >= 2);
	if (argc > 2) {
		confine(argv[1]);
		REQUIRE(!execv(argv[2], argv + 2));
	}
	/* What is not read stays for the next program. */
	setbuf(stdin, NULL);
	setlinebuf(stdout);
	puts("ready");
	while (fgets(line, sizeof(line), stdin)) {
		if (!strcmp(line, "confine\n")) {
			confine(argv[1]);
			puts("confined");
		} else if (!strcmp(line, "run\n")) {
			run();
		} else if (!strcmp(line, "fork\n")) {
			run_in_child();
		} else {
			REQUIRE(!strcmp(line, "exec\n") && !execv(argv[0], argv));
		}
	}
	return 0;
}
