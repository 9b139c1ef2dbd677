// SPDX-License-Identifier: GPL-2.0
#include <curses.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>

#include "base/clock.h"
#include "source.h"
#include "top.h"
#include "verbs.h"

#define INTERVAL_S 1
#define LATE_S 2
#define ESCAPE_DELAY_MS 50
#define USE_REPORT "run it in a terminal, or use 'xtracectl report'"

struct feed {
	struct client client;
	char *name; /* NULL for a recording */
	bool owned; /* the session is ours to disable */
	int signals, timer;
};

static void feed_clear(struct feed *feed)
{
	client_close(&feed->client);
	free(feed->name);
	closep(&feed->signals);
	closep(&feed->timer);
}
#define feed_clearp feed_clear

/* They stay blocked to the end, so that none comes between Enable and Disable. */
static int open_events(struct feed *feed, struct error *error)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGQUIT);
	sigaddset(&set, SIGTERM);
	sigaddset(&set, SIGHUP);
	sigprocmask(SIG_BLOCK, &set, NULL);
	feed->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	feed->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	if (feed->signals < 0 || feed->timer < 0)
		return error_errno(error, -errno, "cannot wait for signals and time");
	return 0;
}

/* Takes the signal, so that it needs another to give up the wait for Disable. */
static bool take_signal(const struct feed *feed)
{
	struct signalfd_siginfo info;

	return read(feed->signals, &info, sizeof(info)) > 0;
}

static bool await_signal(void *feed)
{
	return !take_signal(feed);
}

/* The tree can be large, so it is asked for only when it is shown, or will not change. */
static int fetch(struct feed *feed, struct top *top, bool tree, struct error *error)
{
	const struct export_request request = {
		.name = feed->name ?: "",
		.recording = -1,
		.format = tree ? XTRACE_FORMAT_TREE_ROWS : XTRACE_FORMAT_REPORT,
	};
	struct itimerspec next = {};
	CLEANUP(close) int fd = -1;
	const int r = client_export(&feed->client, &request, &fd, error) ?:
			      top_load(top, fd, tree, error);

	if (r < 0)
		return r;
	next.it_value.tv_sec = field_flag(top->now.results.session, "active") ? INTERVAL_S : 0;
	timerfd_settime(feed->timer, 0, &next, NULL);
	if (!feed->name)
		feed->name = strdup(field_text(top->now.results.session, "name"));
	return feed->name ? 0 : error_memory(error);
}

static bool has_trace_options(const struct arguments *a)
{
	return a->patterns.count || a->excludes.count || a->debug_dirs.count || a->roots.count ||
	       a->slows.count || a->captured_arguments.count || a->captured_results.count ||
	       a->call_sites || a->name || a->engine || a->exits || a->budget || a->duration ||
	       a->pid || a->children || a->count;
}

/* A lone word is a session if there is one of that name, and else a target. */
static int choose_session(struct feed *feed, const struct arguments *arguments, struct error *error)
{
	CLEANUP(sd_bus_message_unref) sd_bus_message *reply = NULL;
	CLEANUP(strings_clear) struct strings names = {};
	const bool lone = arguments->words.count == 1 && !has_trace_options(arguments);
	const char *name = NULL;
	int r = lone ? client_list(&feed->client, false, &names, error) : 0;

	if (r < 0 || !arguments->words.count)
		return r;
	for (size_t i = 0; i < names.count; i++)
		if (strcmp(names.items[i], arguments->words.items[0]) == 0)
			name = names.items[i];
	if (!name) {
		/* Giving up here would leave a session that nobody ends. */
		feed->client.waiter = (struct waiter){};
		r = client_start(&feed->client, arguments, 0, &reply, error);
		feed->client.waiter = (struct waiter){ await_signal, feed };
		if (r < 0 && lone)
			print_line(stderr,
				   "xtracectl: no session is named '%s'; tried as a target:",
				   arguments->words.items[0]);
		if (r < 0)
			return r;
		if (sd_bus_message_read(reply, "s", &name) <= 0)
			return reply_unreadable(error);
	}
	feed->name = strdup(name);
	feed->owned = reply && feed->name;
	return feed->name ? 0 : error_memory(error);
}

static int open_feed(struct feed *feed, const struct arguments *arguments, struct top *top,
		     struct error *error)
{
	CLEANUP(close) int fd = -1;
	int r;

	if (arguments->input) {
		r = source_export(&feed->client, arguments, XTRACE_FORMAT_TREE_ROWS, &fd, error);
		client_close(&feed->client);
		if (r >= 0)
			r = top_load(top, fd, true, error);
		if (r < 0)
			return r;
		/* A recording may have been exported while its session went on. */
		json_object_object_del(top->now.results.session, "active");
		return open_events(feed, error);
	}
	r = client_open_service(&feed->client, arguments, error) ?: open_events(feed, error);
	feed->client.waiter = (struct waiter){ await_signal, feed };
	if (r >= 0)
		r = choose_session(feed, arguments, error);
	return r < 0 ? r : fetch(feed, top, false, error);
}

static int read_key(void)
{
	wint_t key;
	const int kind = get_wch(&key);

	if (kind == ERR)
		return 0;
	return kind == KEY_CODE_YES ? -(int)key : (int)key;
}

struct wait {
	struct feed *feed;
	struct top *top;
	uint64_t since_ns;
	bool told;
};

static bool is_late(const struct wait *wait)
{
	return now_ns() - wait->since_ns > LATE_S * NS_PER_S;
}

/* The keys go on working on the last sample. */
static bool serve_keys(void *context)
{
	const struct wait *wait = context;
	struct top *top = wait->top;
	struct pollfd keys = { .fd = STDIN_FILENO };
	const int key = read_key();
	const bool changed = key || top->late != is_late(wait);

	if (take_signal(wait->feed) || poll(&keys, 1, 0) > 0)
		return false;
	top->late = is_late(wait);
	if (!changed)
		return true;
	if ((key && top_press(top, key) < 0) || top->quit || top_build_lines(top) < 0)
		return false;
	top_draw(top);
	return true;
}

static int refresh_sample(struct feed *feed, struct top *top, struct error *error)
{
	struct wait wait = { .feed = feed, .top = top, .since_ns = now_ns() };
	int r;

	feed->client.waiter = (struct waiter){ serve_keys, &wait };
	r = fetch(feed, top, top->path.count > 0, error);
	feed->client.waiter = (struct waiter){};
	top->late = false;
	top->quit |= r == -ECANCELED;
	return r == -ECANCELED ? 0 : r;
}

static int watch(struct feed *feed, struct top *top, struct error *error)
{
	enum {
		KEYS,
		SIGNALS,
		TIMER
	};
	int r = 0;

	while (r >= 0 && !top->quit) {
		struct pollfd events[] = { [KEYS] = { .fd = STDIN_FILENO, .events = POLLIN },
					   [SIGNALS] = { .fd = feed->signals, .events = POLLIN },
					   [TIMER] = { .fd = feed->timer, .events = POLLIN } };
		int key;

		if (top_build_lines(top) < 0)
			return error_memory(error);
		top_draw(top);
		key = read_key();
		/* The timeout picks up a resize that came just before the wait. */
		poll(events, ARRAY_SIZE(events), key ? 0 : INTERVAL_S * 1000);
		if (take_signal(feed) || events[KEYS].revents & ~POLLIN)
			break;
		if (key && top_press(top, key) < 0)
			return error_memory(error);
		if (events[TIMER].revents || (top->path.count && !top->now.has_tree))
			r = refresh_sample(feed, top, error);
	}
	return r;
}

static int show(struct feed *feed, struct top *top, struct error *error)
{
	SCREEN *screen = newterm(NULL, stdout, stdin);
	int r;

	if (!screen)
		return error_set(error, -ENOTTY, "set TERM to a known type, such as xterm",
				 "the terminal type '%s' is unknown", getenv("TERM") ?: "");
	cbreak();
	noecho();
	keypad(stdscr, true);
	nodelay(stdscr, true);
	set_escdelay(ESCAPE_DELAY_MS);
	curs_set(0);
	top->colour = screen_of(stdout).colour && has_colors() && start_color() == OK &&
		      use_default_colors() == OK;
	r = watch(feed, top, error);
	endwin();
	delscreen(screen);
	return r;
}

static bool await_release(void *context)
{
	struct wait *wait = context;

	if (!wait->told && is_late(wait)) {
		print_line(stderr,
			   "xtracectl: waiting for xtraced to end the tracing; Ctrl-C gives up");
		wait->told = true;
	}
	return !wait->told || !take_signal(wait->feed);
}

static int release(struct feed *feed, struct error *error)
{
	struct wait wait = { .feed = feed, .since_ns = now_ns() };
	int r;

	feed->client.waiter = (struct waiter){ await_release, &wait };
	r = client_call_name(&feed->client, "Disable", feed->name, error);
	feed->client.waiter = (struct waiter){};
	if (r >= 0)
		print_line(stderr,
			   "xtracectl: tracing ended; 'xtracectl report %s' has the results",
			   feed->name);
	return r;
}

static int run(const struct arguments *arguments, struct error *error)
{
	CLEANUP(feed_clear) struct feed feed = { .signals = -1, .timer = -1 };
	CLEANUP(top_clear) struct top top = { .sort = BY_TOTAL };
	struct error later;
	int r;

	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		return error_set(error, -ENOTTY, USE_REPORT,
				 "top needs a terminal for its input and output");
	if (strcmp(getenv("TERM") ?: "dumb", "dumb") == 0)
		return error_set(error, -ENOTTY, "set TERM, or use 'xtracectl report'",
				 "top needs a terminal that can move its cursor");
	if (!arguments->words.count && has_trace_options(arguments))
		return error_set(error, -EINVAL, "name a target, or leave those options out",
				 "options for tracing are given without a target");
	r = open_feed(&feed, arguments, &top, error);
	if (r >= 0 && field_flag(top.now.results.session, "count_only"))
		top.sort = BY_CALLS;
	if (r >= 0)
		r = show(&feed, &top, error);
	if (!feed.owned)
		return r;
	if (r >= 0)
		return release(&feed, error);
	release(&feed, &later);
	return r;
}

const struct verb verb_top = {
	.name = "top",
	.synopsis = "[NAME|TARGET]",
	.summary = "Watch a session live, or trace a target until you quit",
	.examples = "  xtracectl top\n"
		    "  xtracectl top '1234/parse_*'\n"
		    "  xtracectl top -i run.xtrace\n",
	.groups = GROUP_TRACE | GROUP_KERNEL | GROUP_INPUT,
	.max_words = SIZE_MAX,
	.run = run,
};
