// SPDX-License-Identifier: GPL-2.0
/* The thread of a history, and the queue that leads to it. */
#include "store/history.h"

#include <pthread.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/stat.h>

#include "base/log.h"
#include "store/ledger.h"

#define READS_MAX 16
#define SNAPSHOTS_MAX 1024

enum task_kind {
	TASK_SETTINGS,
	TASK_SNAPSHOT, /* of an active session */
	TASK_LAST_SNAPSHOT,
	TASK_READ,
	TASK_KINDS,
};

struct task {
	TAILQ_ENTRY(task) link;
	enum task_kind kind;
	struct instant taken;
	struct history_settings settings;
	struct snapshot *snapshot;
	struct history_read read;
};

struct history {
	struct ledger ledger; /* the thread's */
	pthread_t thread;

	pthread_mutex_t lock; /* of all below; never held during I/O */
	pthread_cond_t changed;
	TAILQ_HEAD(, task) tasks;
	size_t waiting[TASK_KINDS];
	bool untidy, stopping;
	struct history_status status;
};

static void publish(struct history *history)
{
	const struct ledger *ledger = &history->ledger;
	struct history_status status = { .enabled = ledger->settings.enabled };
	struct stat file;

	if (stat(ledger->archive.path, &file) == 0)
		status.bytes = (uint64_t)file.st_size;
	if (ledger->stopped && status.enabled)
		snprintf(status.problem, sizeof(status.problem), "%s; %s",
			 ledger->why_stopped.cause, ledger->why_stopped.remedy);
	pthread_mutex_lock(&history->lock);
	history->status = status;
	pthread_mutex_unlock(&history->lock);
}

static struct task *take(struct history *history, bool reads_too)
{
	struct task *task;

	pthread_mutex_lock(&history->lock);
	TAILQ_FOREACH(task, &history->tasks, link)
		if (reads_too || task->kind != TASK_READ)
			break;
	if (task) {
		TAILQ_REMOVE(&history->tasks, task, link);
		history->waiting[task->kind]--;
	}
	/* A read that is overtaken finds its session's calls in the later snapshot's interval. */
	for (struct task *other = TAILQ_FIRST(&history->tasks); task && task->snapshot && other;
	     other = TAILQ_NEXT(other, link)) {
		const struct snapshot *live = other->read.live;

		if (live && other->taken.boot_ns <= task->taken.boot_ns &&
		    strcmp(live->name, task->snapshot->name) == 0)
			snapshot_free(TAKE_PTR(other->read.live));
	}
	pthread_mutex_unlock(&history->lock);
	return task;
}

static void write_task(struct history *history, struct task *task)
{
	if (task->kind == TASK_SETTINGS) {
		history->ledger.settings = task->settings;
		history->ledger.oversized = false;
	} else {
		ledger_add(&history->ledger, task->snapshot, task->taken);
	}
	free(task);
	publish(history);
}

/* However long a read takes, intervals reach the disk on time. */
static bool pause_read(struct ledger *ledger)
{
	struct history *history = CONTAINER_OF(ledger, struct history, ledger);
	bool stopping;

	for (struct task *task = take(history, false); task; task = take(history, false))
		write_task(history, task);
	pthread_mutex_lock(&history->lock);
	stopping = history->stopping;
	pthread_mutex_unlock(&history->lock);
	return !stopping;
}

static void read_task(struct history *history, struct task *task)
{
	const struct history_read read = task->read;
	struct error error = {};
	int fd = -1, r;

	r = ledger_read(&history->ledger, &read, task->taken, pause_read, &fd, &error);
	read.done(read.context, r, fd, &error);
	snapshot_free(read.live);
	free(task);
	if (history->ledger.archive.db)
		sqlite3_db_release_memory(history->ledger.archive.db);
}

/* Returns false once it is to stop and no task is left. */
static bool wait_for_work(struct history *history, bool *tidy)
{
	bool idle, going;

	pthread_mutex_lock(&history->lock);
	while (TAILQ_EMPTY(&history->tasks) && !history->untidy && !history->stopping)
		pthread_cond_wait(&history->changed, &history->lock);
	idle = TAILQ_EMPTY(&history->tasks);
	going = !idle || !history->stopping;
	*tidy = idle;
	history->untidy &= !idle;
	pthread_mutex_unlock(&history->lock);
	return going;
}

static void *history_main(void *data)
{
	struct history *history = data;
	bool tidy;

	while (wait_for_work(history, &tidy)) {
		struct task *task = tidy ? NULL : take(history, true);

		if (task && task->kind == TASK_READ)
			read_task(history, task);
		else if (task)
			write_task(history, task);
		else if (ledger_tidy(&history->ledger))
			history_tidy(history);
		else
			publish(history);
	}
	return NULL;
}

int history_new(const char *directory, struct history **history, struct error *error)
{
	CLEANUP(free) struct history *new = calloc(1, sizeof(*new));
	int r;

	if (!new || asprintf(&new->ledger.archive.path, "%s/" ARCHIVE_FILE, directory) < 0)
		return error_memory(error);
	pthread_mutex_init(&new->lock, NULL);
	pthread_cond_init(&new->changed, NULL);
	TAILQ_INIT(&new->tasks);
	r = -pthread_create(&new->thread, NULL, history_main, new);
	if (r < 0) {
		free(new->ledger.archive.path);
		return error_errno(error, r, "cannot start the thread of history");
	}
	*history = TAKE_PTR(new);
	return 0;
}

void history_free(struct history *history)
{
	pthread_mutex_lock(&history->lock);
	history->stopping = true;
	pthread_cond_signal(&history->changed);
	pthread_mutex_unlock(&history->lock);
	pthread_join(history->thread, NULL);
	ledger_clear(&history->ledger);
	pthread_cond_destroy(&history->changed);
	pthread_mutex_destroy(&history->lock);
	free(history);
}

/* Fails without memory, or if @limit tasks of its kind wait. */
static bool submit(struct history *history, const struct task *model, size_t limit)
{
	struct task *task = malloc(sizeof(*task));
	bool taken;

	pthread_mutex_lock(&history->lock);
	taken = task && history->waiting[model->kind] < limit;
	if (taken) {
		*task = *model;
		task->taken = instant_now();
		TAILQ_INSERT_TAIL(&history->tasks, task, link);
		history->waiting[task->kind]++;
		pthread_cond_signal(&history->changed);
	}
	pthread_mutex_unlock(&history->lock);
	if (!taken)
		free(task);
	return taken;
}

void history_configure(struct history *history, const struct history_settings *settings)
{
	if (!submit(history, &(struct task){ .kind = TASK_SETTINGS, .settings = *settings },
		    SIZE_MAX))
		log_warning("history keeps its old settings, for lack of memory");
	history_tidy(history);
}

void history_add(struct history *history, struct snapshot *snapshot)
{
	const struct task task = { .kind = snapshot->active ? TASK_SNAPSHOT : TASK_LAST_SNAPSHOT,
				   .snapshot = snapshot };

	if (submit(history, &task, SNAPSHOTS_MAX))
		return;
	if (!snapshot->active)
		log_warning("the last history of '%s' is lost: too much waits for the disk",
			    snapshot->name);
	snapshot_free(snapshot);
}

void history_tidy(struct history *history)
{
	pthread_mutex_lock(&history->lock);
	history->untidy = true;
	pthread_cond_signal(&history->changed);
	pthread_mutex_unlock(&history->lock);
}

bool history_is_behind(struct history *history)
{
	bool behind;

	pthread_mutex_lock(&history->lock);
	behind = history->waiting[TASK_SNAPSHOT];
	pthread_mutex_unlock(&history->lock);
	return behind;
}

void history_read(struct history *history, const struct history_read *read)
{
	struct error error;

	if (submit(history, &(struct task){ .kind = TASK_READ, .read = *read }, READS_MAX))
		return;
	snapshot_free(read->live);
	error_format(&error, "try again when some have finished",
		     "%d reads of history are already waiting", READS_MAX);
	read->done(read->context, -ENOBUFS, -1, &error);
}

struct history_status history_status(struct history *history)
{
	struct history_status status;

	pthread_mutex_lock(&history->lock);
	status = history->status;
	pthread_mutex_unlock(&history->lock);
	return status;
}
