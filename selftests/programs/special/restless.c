// SPDX-License-Identifier: GPL-2.0
/*
 * A process to patch while it runs. It aborts at a wrong result, and at a signal that it did not
 * ask for. It answers each line of input with one line:
 *
 *   run          calls outer() ten times, and prints the counts
 *   spin         threads call it in bursts, take signals and fork, until
 *   stop         which prints the numbers of rounds, signals and forks
 *   family       prints the pids of a child and a grandchild, which "run" at each SIGUSR1
 *   dlclose LIB  a thread opens, calls and closes a twin_a.so, until "stop"
 *   exec         starts this program again and again, until the next line
 */
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../counted.h"

#define ROUNDS 10
#define THREADS 3
#define SIGNAL_US 20000
#define FORK_US 100000
#define BURST_ROUNDS 500
#define REST_US 4000
#define LINGER_MS 30
#define DEBUG_SLOWDOWN 8
#define LINE_BYTES 4096

static atomic_long rounds, signals, forks;
static atomic_bool busy;
static pthread_t threads[THREADS];
static int started;

TRACED long inner(long value)
{
	COUNT();
	return value * 3;
}

TRACED long last(long value)
{
	COUNT();
	return value + 1;
}

/* It ends in a tail call. */
TRACED long outer(long value, double half)
{
	COUNT();
	return last(inner(value) + (long)(half * 2));
}

UNTRACED static void work(void)
{
	static volatile long first = 1;

	for (long i = first; i <= ROUNDS; i++)
		REQUIRE(outer(i, (double)i / 2) == 4 * i + 1);
}

/* On the debug kernel, signals and forks at the usual rate leave the daemon too little time. */
UNTRACED static long pace(long us)
{
	return getenv("XTRACE_DEBUG") ? DEBUG_SLOWDOWN * us : us;
}

UNTRACED static void on_signal(int signal)
{
	REQUIRE(signal == SIGALRM || signal == SIGUSR1);
	work();
	signals++;
	if (signal == SIGUSR1)
		print_counts();
}

/* It leaves time to the daemon, and to the host of an emulated guest. */
UNTRACED static void *spin(void *unused)
{
	REQUIRE(!pthread_setschedparam(pthread_self(), SCHED_IDLE, &(struct sched_param){ 0 }));
	while (busy) {
		work();
		if (++rounds % BURST_ROUNDS == 0)
			usleep(pace(REST_US));
	}
	return unused;
}

UNTRACED static void *breed(void *unused)
{
	for (; busy; forks++) {
		const pid_t pid = fork();
		int status;

		if (!pid) {
			work();
			usleep(pace(FORK_US));
			work();
			_exit(0);
		}
		REQUIRE(pid > 0 && waitpid(pid, &status, 0) == pid && status == 0);
	}
	return unused;
}

UNTRACED static void *reopen(void *path)
{
	for (; busy; rounds++) {
		void *library = dlopen(path, RTLD_NOW);
		const char *(*const *entry)(void) = library ? dlsym(library, "entry") : NULL;

		for (long left = rounds * 7 % (4L * LINGER_MS); left; left--) {
			REQUIRE(entry && !strcmp((*entry)(), "twin_a"));
			poll(NULL, 0, 1);
		}
		REQUIRE(library && !dlclose(library));
	}
	free(path);
	return NULL;
}

UNTRACED static void start(void *(*body)(void *), void *argument)
{
	busy = true;
	REQUIRE(started < THREADS && !pthread_create(&threads[started++], NULL, body, argument));
}

/* The main thread blocks the signal, so it falls on those that are at work. */
UNTRACED static void start_spinning(void)
{
	const struct itimerval timer = { { 0, pace(SIGNAL_US) }, { 0, pace(SIGNAL_US) } };
	sigset_t alarm;

	start(spin, NULL);
	start(spin, NULL);
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	REQUIRE(!pthread_sigmask(SIG_BLOCK, &alarm, NULL) && !setitimer(ITIMER_REAL, &timer, NULL));
	start(breed, NULL);
	puts("started");
}

UNTRACED static void stop(void)
{
	REQUIRE(!setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL));
	for (busy = false; started;)
		pthread_join(threads[--started], NULL);
	printf("rounds=%ld signals=%ld forks=%ld\n", (long)rounds, (long)signals, (long)forks);
}

/* Both end when the input is closed. */
UNTRACED static void found_family(void)
{
	if (fork())
		return;
	if (!fork())
		printf("%d %d\n", getppid(), getpid());
	while (poll(&(struct pollfd){ .fd = STDIN_FILENO }, 1, -1) < 1)
		;
	_exit(0);
}

UNTRACED static void exec_until_input(char *program)
{
	for (int left = 3; left; left--) {
		work();
		if (poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, LINGER_MS))
			return;
	}
	REQUIRE(!execl(program, program, "again", NULL));
}

UNTRACED int main(int argc, char **argv)
{
	/* With those that do not end a process by themselves. */
	static const int caught[] = { SIGALRM, SIGUSR1, SIGCONT, SIGURG, SIGWINCH };
	char line[LINE_BYTES];

	setlinebuf(stdout);
	for (size_t i = 0; i < sizeof(caught) / sizeof(*caught); i++)
		REQUIRE(!sigaction(
			caught[i],
			&(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_RESTART },
			NULL));
	if (argc > 1)
		exec_until_input(argv[0]);
	else
		puts("ready");
	while (fgets(line, sizeof(line), stdin)) {
		line[strcspn(line, "\n")] = '\0';
		if (!strcmp(line, "run")) {
			work();
			print_counts();
		} else if (!strcmp(line, "spin")) {
			start_spinning();
		} else if (!strcmp(line, "stop")) {
			stop();
		} else if (!strcmp(line, "family")) {
			found_family();
		} else if (!strcmp(line, "exec")) {
			puts("started");
			exec_until_input(argv[0]);
		} else {
			REQUIRE(!strncmp(line, "dlclose ", strlen("dlclose ")));
			start(reopen, strdup(strchr(line, ' ') + 1));
			puts("started");
		}
	}
	return 0;
}
