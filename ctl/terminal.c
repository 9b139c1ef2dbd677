// SPDX-License-Identifier: GPL-2.0
#include "terminal.h"

#include <fcntl.h>
#include <locale.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "base/abbreviate.h"
#include "base/text.h"

#define DEFAULT_PAGER "command -v less >/dev/null && exec less; exec cat"
#define ERASE_LINE "\r\033[K"
/* A line that has wrapped could not be erased. */
#define NO_WRAP "\033[?7l"
#define WRAP "\033[?7h"
#define MIN_NAME_WIDTH 48U

static pid_t pager;

void terminal_init(void)
{
	setlocale(LC_CTYPE, "");
	/* A report of many rows may go to standard error. */
	setvbuf(stderr, NULL, _IOLBF, 0);
}

static bool is_capable(FILE *out)
{
	const char *term = getenv("TERM");

	return isatty(fileno(out)) && term && strcmp(term, "dumb") != 0;
}

struct screen screen_of(FILE *out)
{
	const char *no_colour = getenv("NO_COLOR");
	struct winsize size = {};

	ioctl(fileno(out), TIOCGWINSZ, &size);
	return (struct screen){
		.out = out,
		.is_terminal = isatty(fileno(out)),
		.width = size.ws_col,
		.colour = is_capable(out) && !(no_colour && *no_colour),
	};
}

bool screen_fit(const struct screen *screen, char *name, unsigned int taken)
{
	return screen->width &&
	       abbreviate(name, MAX(screen->width, taken + MIN_NAME_WIDTH) - taken);
}

/* Without a pager the output still appears, so a failure here is none. */
static void start_pager(void)
{
	const char *command = getenv("XTRACE_PAGER") ?: getenv("PAGER") ?: DEFAULT_PAGER;
	int ends[2];

	if (!*command || strcmp(command, "cat") == 0 || pipe2(ends, O_CLOEXEC) < 0)
		return;
	fflush(stdout);
	pager = fork();
	if (pager == 0) {
		dup2(ends[0], STDIN_FILENO);
		setenv("LESS", "FRXK", false);
		setenv("LESSSECURE", "1", false);
		execl("/bin/sh", "sh", "-c", command, NULL);
		_exit(EXIT_FAILURE);
	}
	if (pager > 0) {
		dup2(ends[1], STDOUT_FILENO);
		/* The pager owns the terminal now, and must not be left behind on it. */
		signal(SIGPIPE, SIG_IGN);
		signal(SIGINT, SIG_IGN);
	}
	close(ends[0]);
	close(ends[1]);
}

struct screen screen_paged(bool page)
{
	const struct screen screen = screen_of(stdout);

	if (page && is_capable(stdout))
		start_pager();
	return screen;
}

int terminal_finish(struct error *error)
{
	const bool lost = fflush(stdout) != 0 || ferror(stdout);
	const int code = errno ? -errno : -EIO;

	if (pager > 0) {
		close(STDOUT_FILENO);
		TEMP_FAILURE_RETRY(waitpid(pager, NULL, 0));
		return 0;
	}
	return lost ? error_errno(error, code, "cannot write to standard output") : 0;
}

void print_line(FILE *out, const char *format, ...)
{
	CLEANUP(free) char *line = NULL;
	CLEANUP(free) char *escaped = NULL;
	va_list args;

	va_start(args, format);
	if (vasprintf(&line, format, args) < 0)
		line = NULL;
	va_end(args);
	escaped = line ? text_escape(line) : NULL;
	fprintf(out, "%s\n", escaped ?: "(out of memory)");
}

void print_error(const struct error *error)
{
	print_line(stderr, "xtracectl: %s", error->cause);
	print_line(stderr, "  remedy: %s", error->remedy);
}

void print_progress(const char *text)
{
	CLEANUP(free) char *escaped = text_escape(text ?: "");

	if (!is_capable(stderr))
		return;
	fprintf(stderr, ERASE_LINE NO_WRAP "%s" WRAP, escaped ?: "");
	fflush(stderr);
}
