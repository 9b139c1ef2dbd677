// SPDX-License-Identifier: GPL-2.0
#include <getopt.h>
#include <signal.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>
#include <xtrace/bus.h>

#include "api/server.h"
#include "base/log.h"
#include "object/object.h"

#define EXIT_USAGE 2

static const char usage[] =
	"Usage: xtraced [OPTION...]\n"
	"\n"
	"Trace functions on behalf of xtracectl. Runs in the foreground.\n"
	"\n"
	"      --socket PATH  Listen on PATH, not on " XTRACE_SOCKET_PATH " and the system bus\n"
	"                     (also $" XTRACE_SOCKET_VARIABLE ")\n"
	"      --system-bus   Serve the system bus even with --socket\n"
	"      --private      Serve the one peer on descriptor 3; for xtracectl's use\n"
	"  -v, --verbose      Log debugging messages too\n"
	"  -h, --help         Show this help\n"
	"      --version      Show the version\n"
	"\n"
	"Examples:\n"
	"  sudo xtraced\n"
	"  xtraced --socket \"$XDG_RUNTIME_DIR/xtraced\"\n";

static int usage_error(void)
{
	log_error("see 'xtraced --help'");
	return EXIT_USAGE;
}

/* Returns a status to exit with, or -1 to go on. */
static int parse_arguments(int argc, char **argv, struct server_config *config)
{
	static const struct option options[] = {
		{ "socket", required_argument, NULL, 's' },
		{ "system-bus", no_argument, NULL, 'b' },
		{ "private", no_argument, NULL, 'p' },
		{ "verbose", no_argument, NULL, 'v' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{},
	};
	bool verbose = false;
	int option;

	while ((option = getopt_long(argc, argv, "hv", options, NULL)) >= 0) {
		switch (option) {
		case 's':
			config->socket = optarg;
			break;
		case 'b':
			config->system_bus = true;
			break;
		case 'p':
			config->is_private = true;
			break;
		case 'v':
			verbose = true;
			break;
		case 'h':
			fputs(usage, stdout);
			return EXIT_SUCCESS;
		case 'V':
			puts("xtraced " XTRACE_VERSION);
			return EXIT_SUCCESS;
		default:
			return usage_error();
		}
	}
	if (optind < argc) {
		log_error("unexpected argument '%s'", argv[optind]);
		return usage_error();
	}
	if (config->is_private && (config->socket || config->system_bus)) {
		log_error("--private goes with neither --socket nor --system-bus");
		return usage_error();
	}
	if (verbose || config->is_private)
		log_set_level(verbose ? LOG_DEBUG : LOG_ERR);
	return -1;
}

static void choose_socket(struct server_config *config)
{
	const char *path = getenv(XTRACE_SOCKET_VARIABLE);

	if (config->is_private || config->socket)
		return;
	if (path && *path) {
		config->socket = path;
	} else {
		config->socket = XTRACE_SOCKET_PATH;
		config->system_bus = true;
	}
}

/* Probes and rings take descriptors by the thousand. */
static void raise_file_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

static int on_stop(sd_event_source *source, UNUSED const struct signalfd_siginfo *info,
		   UNUSED void *data)
{
	return sd_event_exit(sd_event_source_get_event(source), EXIT_SUCCESS);
}

/* Before the first thread is made, so that all inherit the mask. */
static int take_signals(sd_event *loop)
{
	static const int stops[] = { SIGTERM, SIGINT, SIGHUP };
	sigset_t mask;
	int r = 0;

	/* If it were inherited as ignored, children would vanish without a status. */
	signal(SIGCHLD, SIG_DFL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	sigemptyset(&mask);
	sigaddset(&mask, SIGCHLD);
	for (size_t i = 0; r >= 0 && i < ARRAY_SIZE(stops); i++) {
		struct sigaction action;

		/* nohup */
		if (stops[i] == SIGHUP && sigaction(SIGHUP, NULL, &action) == 0 &&
		    action.sa_handler == SIG_IGN)
			continue;
		sigaddset(&mask, stops[i]);
		sigprocmask(SIG_SETMASK, &mask, NULL);
		r = sd_event_add_signal(loop, NULL, stops[i], on_stop, NULL);
	}
	return r;
}

/* Returns the exit status, or a negative errno with @error. */
static int run(const struct server_config *config, struct error *error)
{
	CLEANUP(sd_event_unref) sd_event *loop = NULL;
	CLEANUP(server_free) struct server *server = NULL;
	int r = sd_event_default(&loop);

	if (r >= 0)
		r = take_signals(loop);
	if (r < 0)
		return error_errno(error, r, "cannot make the event loop");
	r = server_new(loop, config, &server, error);
	if (r < 0)
		return r;
	if (!config->is_private) {
		log_info("listening on %s", config->socket);
		sd_notify(false, "READY=1");
	}
	r = sd_event_loop(loop);
	if (!config->is_private)
		sd_notify(false, "STOPPING=1");
	return r < 0 ? error_errno(error, r, "the event loop failed") : r;
}

int main(int argc, char **argv)
{
	struct server_config config = {};
	struct error error;
	int r;

	object_parser_main(argc, argv);
	r = parse_arguments(argc, argv, &config);
	if (r >= 0)
		return r;
	choose_socket(&config);
	raise_file_limit();
	r = run(&config, &error);
	if (r >= 0)
		return r;
	log_error("%s", error.cause);
	log_error("remedy: %s", error.remedy);
	return EXIT_FAILURE;
}
