// SPDX-License-Identifier: GPL-2.0
#include "agent.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <systemd/sd-login.h>

#include "base/macro.h"

#define AGENT "/usr/bin/pkttyagent"
#define READY_FD 3
#define READY_FD_TEXT "3"
#define READY_MS 5000

/* The login session as polkit finds it. */
static bool has_session(void)
{
	CLEANUP(free) char *session = NULL;
	uid_t owner;

	return sd_pid_get_session(0, &session) >= 0 ||
	       (sd_pid_get_owner_uid(0, &owner) >= 0 && sd_uid_get_display(owner, &session) >= 0);
}

/* It talks to /dev/tty, and must not keep a pipe of ours open. */
static void become_agent(pid_t parent, int ready)
{
	const int null = open("/dev/null", O_RDWR);
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	if (null < 0 || prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || getppid() != parent)
		return;
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(null, fd);
	if (dup2(ready, READY_FD) < 0 || fcntl(READY_FD, F_SETFD, 0) < 0)
		return;
	closefrom(READY_FD + 1);
	/* A desktop's agent comes first, but outside a session polkit never turns to a fallback. */
	execl(AGENT, AGENT, "--notify-fd", READY_FD_TEXT, has_session() ? "--fallback" : NULL,
	      NULL);
}

pid_t agent_start(void)
{
	const pid_t self = getpid();
	pid_t agent;
	int ends[2];

	if (!isatty(STDIN_FILENO) || access(AGENT, X_OK) < 0 || pipe2(ends, O_CLOEXEC) < 0)
		return 0;
	agent = fork();
	if (agent == 0) {
		become_agent(self, ends[1]);
		_exit(EXIT_FAILURE);
	}
	close(ends[1]);
	/* It closes the pipe when it has registered. */
	TEMP_FAILURE_RETRY(poll(&(struct pollfd){ .fd = ends[0], .events = POLLIN }, 1, READY_MS));
	close(ends[0]);
	return MAX(agent, 0);
}

void agent_stop(pid_t agent)
{
	if (agent <= 0)
		return;
	kill(agent, SIGTERM);
	kill(agent, SIGCONT);
	TEMP_FAILURE_RETRY(waitpid(agent, NULL, 0));
}
