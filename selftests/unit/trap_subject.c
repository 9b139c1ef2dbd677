// SPDX-License-Identifier: GPL-2.0
#include "trap_subject.h"

#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/wait.h>

#include <cmocka.h>

#include "engine/reader.h"
#include "piped.h"

#define DEPTH_MAX 256
#define CODE_MAX 512

struct stack {
	uint64_t time_ns;
	size_t depth;
	uint64_t frames[DEPTH_MAX]; /* the words of the open entries */
};

static int function_of(const struct subject *subject, uint64_t word)
{
	for (int i = 0; i < FUNCTIONS; i++) {
		if (subject->probes[i].number == event_number(word))
			return i;
	}
	return -1;
}

/* False for a fault. An exit with no open frame is a call that was in flight. */
static bool take_event(struct subject *subject, struct stack *stack, const struct event *event)
{
	const int function = function_of(subject, event->word);
	const uint32_t code = event_code(event->word);

	if (function < 0 || event->time_ns < stack->time_ns || stack->depth == DEPTH_MAX)
		return false;
	stack->time_ns = event->time_ns;
	if (code == EVENT_ENTRY) {
		stack->frames[stack->depth++] = event->word;
		return stack->depth == 1 ||
		       (int64_t)(event->word - stack->frames[stack->depth - 2]) < -EVENT_CODES;
	}
	if (!stack->depth)
		return true;
	if (code == EVENT_EXIT)
		subject->tally.pairs[function]++;
	else
		subject->tally.tails++;
	return stack->frames[--stack->depth] == event->word - code;
}

static void on_events(struct sink *sink, uint64_t thread, const struct event *events, size_t count)
{
	struct subject *subject = CONTAINER_OF(sink, struct subject, sink);
	struct stack *stack = map_get(&subject->threads, thread);

	if (!stack) {
		stack = calloc(1, sizeof(*stack));
		if (!stack || map_put(&subject->threads, thread, stack) < 0)
			abort();
	}
	subject->tally.events += count;
	for (size_t i = 0; i < count; i++)
		subject->tally.faults += !take_event(subject, stack, &events[i]);
}

static void on_loss(struct sink *sink, uint64_t thread, uint64_t count)
{
	struct subject *subject = CONTAINER_OF(sink, struct subject, sink);

	subject->tally.lost += count;
	MAP_FOREACH(entry, &subject->threads) {
		if (thread == THREAD_ALL || thread == entry->key)
			((struct stack *)entry->value)->depth = 0;
	}
}

static void on_thread_end(struct sink *sink, uint64_t thread)
{
	struct subject *subject = CONTAINER_OF(sink, struct subject, sink);

	free(map_remove(&subject->threads, thread));
	subject->tally.ended++;
}

static void succeed(int result, const struct error *error)
{
	if (result < 0)
		fail_msg("%s", error->cause);
}

static long read_answer(struct subject *subject)
{
	char line[32];

	assert_non_null(fgets(line, sizeof(line), subject->answers));
	return strtol(line, NULL, 10);
}

static void spawn(struct subject *subject)
{
	const struct piped target = piped_spawn("trap-target");

	subject->pid = target.pid;
	subject->commands = fdopen(target.input, "w");
	subject->answers = fdopen(target.output, "r");
	read_answer(subject);
}

static void open_image(struct subject *subject)
{
	CLEANUP(maps_clear) struct maps maps = { 0 };
	struct error error;

	succeed(process_open(subject->pid, &subject->process, &error), &error);
	succeed(maps_read(subject->process, &maps, &error), &error);
	for (size_t i = 0; i < maps.list.count && !subject->image; i++) {
		const struct mapping *mapping = &maps.list.items[i];

		if (mapping->executable && strstr(mapping->path, "trap-target"))
			succeed(image_open(subject->process, mapping, &subject->image, &error),
				&error);
	}
	assert_non_null(subject->image);
}

static const struct function *find_function(struct object *object, const char *name)
{
	CLEANUP(strings_clear) struct strings patterns = { 0 };
	const struct strings none = { 0 };
	const struct selector selector = { .patterns = &patterns, .excludes = &none };
	CLEANUP(array_free) struct selection selection = { 0 };
	struct error error;
	bool matched = false;

	assert_int_equal(strings_add(&patterns, name), 0);
	succeed(object_select(object, &selector, &selection, &matched, &error), &error);
	assert_int_equal(selection.count, 1);
	return selection.items[0];
}

struct subject *subject_new(const struct engine *engine)
{
	static const char *const names[] = { "outer", "inner", "other", "jumper", "recurse" };
	struct subject *subject = calloc(1, sizeof(*subject));
	struct probe *probes[FUNCTIONS];
	struct error error;

	assert_non_null(subject);
	subject->engine = engine;
	subject->sink = (struct sink){ on_events, on_loss, on_thread_end };
	spawn(subject);
	open_image(subject);
	for (int i = 0; i < FUNCTIONS; i++) {
		probes[i] = &subject->probes[i];
		probes[i]->image = subject->image;
		probes[i]->function = find_function(subject->image->object, names[i]);
	}
	succeed(engine->attach(subject->process, &subject->sink, &subject->attachment, &error),
		&error);
	succeed(engine->number(subject->attachment, probes, FUNCTIONS, &error), &error);
	return subject;
}

void subject_widen(struct subject *subject)
{
	const struct engine *engine = subject->engine;
	struct probe *probes[FUNCTIONS];
	struct error error;

	engine->detach(subject->attachment);
	subject->file = (struct image){
		.object = subject->image->object,
		.path = subject->image->path,
		.fd = subject->image->fd,
	};
	for (int i = 0; i < FUNCTIONS; i++) {
		probes[i] = &subject->probes[i];
		*probes[i] =
			(struct probe){ .image = &subject->file, .function = probes[i]->function };
	}
	succeed(engine->attach(NULL, &subject->sink, &subject->attachment, &error), &error);
	succeed(engine->number(subject->attachment, probes, FUNCTIONS, &error), &error);
}

void subject_free(struct subject *subject)
{
	subject_arm(subject, EVERY, PROBE_OFF);
	subject->engine->detach(subject->attachment);
	if (subject->pid) {
		kill(subject->pid, SIGKILL);
		waitpid(subject->pid, NULL, 0);
		fclose(subject->commands);
	}
	fclose(subject->answers);
	MAP_FOREACH(entry, &subject->threads)
		free(entry->value);
	map_clear(&subject->threads);
	image_free(subject->image);
	process_free(subject->process);
	free(subject);
}

long subject_ask(struct subject *subject, char command, long count)
{
	fprintf(subject->commands, "%c %ld\n", command, count);
	fflush(subject->commands);
	return read_answer(subject);
}

void subject_finish(struct subject *subject)
{
	int status;

	fclose(subject->commands);
	assert_int_equal(waitpid(subject->pid, &status, 0), subject->pid);
	subject->pid = 0;
	assert_int_equal(status, 0);
}

void subject_arm(struct subject *subject, unsigned int mask, enum probe_level level)
{
	struct probe *probes[FUNCTIONS];
	struct error error;
	size_t count = 0;

	for (int i = 0; i < FUNCTIONS; i++) {
		if (mask & BIT(i)) {
			subject->probes[i].wanted = level;
			probes[count++] = &subject->probes[i];
		}
	}
	succeed(subject->engine->arm(subject->attachment, probes, count, &error), &error);
	for (size_t i = 0; i < count; i++) {
		if (probes[i]->level != level)
			fail_msg("%s: %s", probes[i]->function->name, probes[i]->refusal);
	}
}

uint64_t subject_calls(struct subject *subject, int function)
{
	struct probe *probe = &subject->probes[function];
	uint64_t calls;

	assert_int_equal(subject->engine->count(subject->attachment, &probe, 1, &calls), 0);
	return calls;
}

struct tally subject_tally(struct subject *subject)
{
	struct tally tally;

	subject->engine->flush(subject->attachment);
	reader_lock();
	tally = subject->tally;
	reader_unlock();
	return tally;
}

unsigned int subject_patched(const struct subject *subject, pid_t pid)
{
	CLEANUP(process_free) struct process *process = NULL;
	CLEANUP(close) int memory = -1;
	const struct image *image = subject->image;
	unsigned int mask = 0;
	struct error error;

	succeed(process_open(pid, &process, &error), &error);
	memory = process_open_file(process, "mem", O_RDONLY);
	for (int i = 0; i < FUNCTIONS; i++) {
		const struct function *function = subject->probes[i].function;
		const size_t size = function->size;
		uint8_t file[CODE_MAX], code[CODE_MAX];
		uint64_t offset;

		assert_in_range(size, 1, CODE_MAX);
		assert_int_equal(object_file_offset(image->object, function->address, &offset), 0);
		assert_int_equal(pread(image->fd, file, size, (off_t)offset), size);
		assert_int_equal(
			pread(memory, code, size, (off_t)(function->address + image->bias)), size);
		mask |= memcmp(file, code, size) != 0 ? BIT(i) : 0;
	}
	return mask;
}
