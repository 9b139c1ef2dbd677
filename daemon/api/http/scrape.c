// SPDX-License-Identifier: GPL-2.0
/* The page /metrics. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <xtrace/bus.h>
#include <zlib.h>

#include "api/http/pages.h"
#include "base/io.h"
#include "base/number.h"
#include "export/metrics.h"

#define SCRAPES_MAX 8U
/* A session that has ended stays for this long, so that a scraper sees its last calls. */
#define LINGER_NS (300 * NS_PER_S)
#define STATM_BYTES_MAX 256
#define CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

struct scrape {
	struct task task;
	struct waiter waiter;
	struct site *site;
	uint32_t max_series;
	uint64_t cut_off;
	unsigned int profiles;
	bool gzip;
	struct snapshots snapshots;
	struct rule_statuses rules; /* their names are those of @rule_names */
	struct strings rule_names;
	struct history_status history;
	int fd;
};

static int gather(struct task *task, struct tracer *tracer)
{
	static const struct selection all = { LINGER_NS, NULL, SNAPSHOT_FLAT };
	struct scrape *scrape = CONTAINER_OF(task, struct scrape, task);

	if (tracer_history(tracer))
		scrape->history = history_status(tracer_history(tracer));
	if (tracer_list_rules(tracer, &scrape->rules) < 0)
		return error_memory(&task->error);
	for (size_t i = 0; i < scrape->rules.count; i++) {
		if (strings_add(&scrape->rule_names, scrape->rules.items[i].name) < 0)
			return error_memory(&task->error);
		scrape->rules.items[i].name = scrape->rule_names.items[i];
	}
	return gather_snapshots(tracer, &all, &scrape->snapshots, &task->error);
}

static void write_rules(FILE *out, const struct rule_statuses *rules)
{
	metrics_family(out, "xtrace_rule_state", "1 for the state that a configured rule is in.");
	for (size_t i = 0; i < rules->count; i++)
		for (enum rule_state state = 0; state < RULE_STATES; state++)
			fprintf(out, "xtrace_rule_state{rule=\"%s\",state=\"%s\"} %d\n",
				rules->items[i].name, rule_state_name(state),
				rules->items[i].state == state);
}

static void write_history(FILE *out, const struct history_status *history)
{
	metrics_single(out, "xtrace_history_enabled", "1 if history is to be kept.",
		       history->enabled);
	metrics_single(out, "xtrace_history_stopped", "1 while history cannot be written.",
		       history->enabled && *history->problem);
	metrics_single(out, "xtrace_history_bytes", "Size of the history on disk.",
		       (double)history->bytes);
}

static void write_memory(FILE *out)
{
	CLEANUP(free) char *statm = NULL;
	double pages;

	if (read_file_at(AT_FDCWD, "/proc/self/statm", STATM_BYTES_MAX, &statm, NULL) < 0 ||
	    !strchr(statm, ' '))
		return;
	number_read(strchr(statm, ' ') + 1, &pages);
	metrics_single(out, "process_resident_memory_bytes", "Resident memory of xtraced.",
		       pages * getpagesize());
}

static void write_daemon(FILE *out, const struct scrape *scrape)
{
	metrics_family(out, "xtrace_build_info", "The version of xtraced.");
	fputs("xtrace_build_info{version=\"" XTRACE_VERSION "\"} 1\n", out);
	metrics_single(out, "xtrace_http_cut_off_total", "Requests that were too slow or too many.",
		       (double)scrape->cut_off);
	metrics_single(out, "xtrace_http_profiles", "Profiles under way.", scrape->profiles);
	metrics_single(out, "process_start_time_seconds", "When xtraced started, since the epoch.",
		       (double)scrape->site->started_ns / (double)NS_PER_S);
	metrics_single(out, "process_cpu_seconds_total", "CPU time of xtraced.",
		       (double)clock_ns(CLOCK_PROCESS_CPUTIME_ID) / (double)NS_PER_S);
	write_memory(out);
}

static ssize_t stream_write(void *file, const char *data, size_t size)
{
	return (ssize_t)gzfwrite(data, 1, size, file);
}

static int stream_close(void *file)
{
	return gzclose(file) == Z_OK ? 0 : EOF;
}

/* A stream into a copy of @fd. */
static FILE *open_stream(int fd, bool gzip)
{
	static const cookie_io_functions_t calls = { .write = stream_write, .close = stream_close };
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	gzFile file = gzdopen(copy, gzip ? "wb1" : "wbT");
	FILE *out = file ? fopencookie(file, "w", calls) : NULL;

	if (!file)
		closep(&copy);
	else if (!out)
		gzclose(file);
	return out;
}

static int write_page(struct scrape *scrape)
{
	struct ledger *ledger = &scrape->site->ledger;
	bool failed;
	FILE *out;

	if (ledger_update(ledger, &scrape->snapshots, scrape->max_series) < 0)
		return -ENOMEM;
	scrape->fd = memfd_create("metrics", MFD_CLOEXEC);
	if (scrape->fd < 0)
		return -errno;
	out = open_stream(scrape->fd, scrape->gzip);
	if (!out)
		return -ENOMEM;
	metrics_write(out, ledger);
	write_rules(out, &scrape->rules);
	write_history(out, &scrape->history);
	write_daemon(out, scrape);
	failed = ferror(out);
	return fclose(out) != 0 || failed ? -ENOMEM : 0;
}

static int render(struct task *task)
{
	struct scrape *scrape = CONTAINER_OF(task, struct scrape, task);
	const int r = write_page(scrape);

	snapshots_clear(&scrape->snapshots);
	return r < 0 ? error_errno(&task->error, r, "cannot write the metrics") : 0;
}

static void finish(struct task *task)
{
	struct scrape *scrape = CONTAINER_OF(task, struct scrape, task);
	const struct body body = { scrape->fd, CONTENT_TYPE, scrape->gzip ? "gzip" : NULL };

	if (task->result < 0)
		visit_fail(scrape->waiter.visit, MHD_HTTP_SERVICE_UNAVAILABLE, &task->error);
	else
		visit_send(scrape->waiter.visit, &body);
	scrape->site->scrapes--;
	snapshots_clear(&scrape->snapshots);
	strings_clear(&scrape->rule_names);
	free(scrape->rules.items);
	closep(&scrape->fd);
	free(scrape);
}

/* @codings is like "br, gzip;q=0.5". A weight of 0 is a refusal. */
static bool accepts_gzip(const char *codings)
{
	for (const char *at = codings; *at; at += strcspn(at, ",")) {
		double weight = 1;
		size_t length;

		at += strspn(at, ", \t");
		length = strcspn(at, ",; \t");
		if (length != strlen("gzip") || strncasecmp(at, "gzip", length) != 0)
			continue;
		at += length + strspn(at + length, "; \t");
		if (strncasecmp(at, "q=", 2) == 0)
			number_read(at + 2, &weight);
		return weight > 0;
	}
	return false;
}

void serve_metrics(struct site *site, struct visit *visit)
{
	const char *codings = MHD_lookup_connection_value(visit_connection(visit), MHD_HEADER_KIND,
							  "Accept-Encoding");
	struct scrape *scrape;

	if (site->scrapes >= SCRAPES_MAX) {
		visit_say(visit, MHD_HTTP_TOO_MANY_REQUESTS,
			  "%u scrapes are under way; try again later", SCRAPES_MAX);
		return;
	}
	scrape = malloc(sizeof(*scrape));
	if (!scrape) {
		visit_say(visit, MHD_HTTP_SERVICE_UNAVAILABLE, "out of memory; try again later");
		return;
	}
	*scrape = (struct scrape){ .task = { .gather = gather, .render = render, .finish = finish },
				   .site = site,
				   .max_series = site->max_series,
				   .cut_off = visits_cut_off(site->visits),
				   .profiles = site->profiles,
				   .gzip = accepts_gzip(codings ?: ""),
				   .fd = -1 };
	site->scrapes++;
	visit_wait(visit, &scrape->waiter, 0);
	relay_add(site->relay, &scrape->task);
}
