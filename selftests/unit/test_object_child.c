// SPDX-License-Identifier: GPL-2.0
/* The daemon against a parser that misbehaves. This program plays that parser too. */
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/io.h"
#include "object/answer.h"
#include "object/child.h"
#include "object/parser/forks.h"
#include "object/server.h"
#include "objects.h"

#define PATIENT_MS 60000
#define CODE 0x1000
#define CODE_SIZE 0x100

static int report_confinement(void)
{
	int descriptors = 0;

	for (int fd = 0; fd < 1024; fd++)
		descriptors += fcntl(fd, F_GETFD) >= 0;
	return dprintf(PARSER_SOCKET_FD,
		       "root %d, descriptors %d, no_new_privs %d, opens %d, environment %d",
		       !getuid() || !geteuid(), descriptors, prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0),
		       open("/", O_RDONLY | O_CLOEXEC) >= 0, getenv("PATH") != NULL) < 0;
}

static int play_parser(void)
{
	static char noise[65536];
	CLEANUP(free) char *order = NULL;

	forks_serve();
	if (read_all(PARSER_SOCKET_FD, SIZE_MAX, &order, NULL) < 0)
		return 2;
	if (strcmp(order, "crash") == 0)
		abort();
	if (strcmp(order, "hang") == 0)
		pause();
	while (strcmp(order, "flood") == 0)
		write_all(PARSER_SOCKET_FD, noise, sizeof(noise));
	if (strcmp(order, "report") == 0)
		_exit(report_confinement());
	if (strcmp(order, "parent") == 0)
		_exit(dprintf(PARSER_SOCKET_FD, "%d%c", getppid(), 0) < 0);
	_exit(3);
}

static int order_child(const char *order, unsigned int timeout_ms, struct message *answer,
		       struct error *error)
{
	CLEANUP(close) int inheritable = open("/proc/self/exe", O_RDONLY); /* NOLINT(android-*) */
	CLEANUP(array_free) struct message question = {};
	int r;

	put_text(&question, order);
	r = child_ask(&(struct child_files){ inheritable, -1 }, "/some/file", &question, timeout_ms,
		      answer, error);
	return r;
}

static void test_nothing_starts_without_permission(UNUSED void **state)
{
	CLEANUP(array_free) struct message answer = {};
	struct error error;

	assert_int_equal(order_child("report", PATIENT_MS, &answer, &error), -ENOEXEC);
	assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
	server_permit();
}

static void test_confinement(UNUSED void **state)
{
	CLEANUP(array_free) struct message answer = {};
	struct error error;

	assert_int_equal(order_child("report", PATIENT_MS, &answer, &error), 0);
	put_text(&answer, "");
	assert_string_equal(answer.items,
			    "root 0, descriptors 2, no_new_privs 1, opens 0, environment 0");
}

static void test_failures(UNUSED void **state)
{
	static const struct {
		const char *order;
		unsigned int timeout_ms;
		int code;
		const char *cause;
	} cases[] = {
		{ "crash", PATIENT_MS, -ENOEXEC, "crashed on /some/file: Aborted" },
		{ "quit", PATIENT_MS, -ENOEXEC, "status 3" },
		{ "hang", 50, -ETIMEDOUT, "timed out" },
		{ "flood", PATIENT_MS, -EMSGSIZE, "exceeds" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(array_free) struct message answer = {};
		struct error error;

		assert_int_equal(order_child(cases[i].order, cases[i].timeout_ms, &answer, &error),
				 cases[i].code);
		assert_contains(error.cause, cases[i].cause);
	}
}

static pid_t server_pid(void)
{
	CLEANUP(array_free) struct message answer = {};
	struct error error;

	assert_int_equal(order_child("parent", PATIENT_MS, &answer, &error), 0);
	return (pid_t)strtol(answer.items, NULL, 10);
}

static void test_one_server_is_kept_and_replaced(UNUSED void **state)
{
	const pid_t first = server_pid();

	assert_int_equal(server_pid(), first);
	assert_int_equal(kill(first, SIGKILL), 0);
	assert_int_equal(waitid(P_PID, (id_t)first, &(siginfo_t){}, WEXITED | WNOWAIT), 0);
	assert_int_not_equal(server_pid(), first);
	server_stop();
	assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
}

/* One function, as a parser would describe it. */
struct story {
	uint64_t address, origin, obstacle;
	const char *name;
	struct site sites[2];
	struct window windows[2];
};

static struct story true_story(uint64_t at)
{
	return (struct story){
		.address = at,
		.origin = ORIGIN_XRAY,
		.name = "f",
		.sites = { { at, at, .role = SITE_ENTRY },
			   { at + 11, at + 11, .role = SITE_TAIL } },
		.windows = { { at, .code_size = 2, .size = 11 },
			     { at + 11, .code_size = 2, .size = 11 } },
	};
}

/* Read @story, without the last @cut bytes of its message. -ERANGE if it has fewer. */
static int tell(struct facts *facts, const struct story *story, size_t cut)
{
	const uint64_t head[] = { 1, story->address, 22, 0, story->origin, story->obstacle };
	CLEANUP(array_free) struct selection selection = {};
	CLEANUP(array_free) struct message message = {};

	put_bytes(&message, head, sizeof(head));
	put_text(&message, story->name);
	put_text(&message, "f.c");
	put_number(&message, 1);
	put_text(&message, "f");
	put_number(&message, ARRAY_SIZE(story->sites));
	put_bytes(&message, story->sites, sizeof(story->sites));
	put_number(&message, ARRAY_SIZE(story->windows));
	put_bytes(&message, story->windows, sizeof(story->windows));
	put_number(&message, 1);
	put_number(&message, 0);
	put_text(&message, "puts");
	put_number(&message, 0);
	put_texts(&message, NULL);
	if (cut > message.count)
		return -ERANGE;
	return answer_read_selection(
		&(struct wire){ .next = message.items, .left = message.count - cut }, facts, NULL,
		0, &selection);
}

static int tell_info(struct facts *facts, const char *build_id, uint64_t file_size)
{
	const uint64_t rest[] = {
		0, 0, native_isa->machine, 1, CODE, 0, CODE_SIZE, CODE_SIZE, true
	};
	CLEANUP(array_free) struct message message = {};

	facts_clear(facts);
	put_text(&message, build_id);
	put_bytes(&message, rest, sizeof(rest));
	return answer_read_info(&(struct wire){ .next = message.items, .left = message.count },
				file_size, facts);
}

#define assert_lie(facts, change)                                       \
	do {                                                            \
		struct story story = true_story(CODE);                  \
		assert_int_equal(tell_info(facts, "ab", CODE_SIZE), 0); \
		story.change;                                           \
		assert_int_equal(tell(facts, &story, 0), -EBADMSG);     \
	} while (0)

static void test_lies(UNUSED void **state)
{
	struct facts facts = {};

	assert_int_equal(tell_info(&facts, "../x", CODE_SIZE), -EBADMSG);
	assert_int_equal(tell_info(&facts, "ab", CODE_SIZE - 1), -EBADMSG);
	assert_lie(&facts, address = CODE + CODE_SIZE - 1);
	assert_lie(&facts, origin = 99);
	assert_lie(&facts, origin = ORIGIN_NONE);
	assert_lie(&facts, obstacle = OBSTACLE_COUNT);
	assert_lie(&facts, obstacle = OBSTACLE_UNDECODABLE);
	assert_lie(&facts, name = "");
	assert_lie(&facts, sites[0].role = SITE_EXIT);
	assert_lie(&facts, sites[1].role = 99);
	assert_lie(&facts, sites[1].base = 99);
	assert_lie(&facts, sites[1].condition = native_isa->decode->rules->condition_max + 1);
	assert_lie(&facts, sites[1].tail = 1);
	assert_lie(&facts, sites[1].address = CODE - 1);
	assert_lie(&facts, sites[1].trap_address = UINT64_MAX);
	assert_lie(&facts, windows[1].kind = 99);
	assert_lie(&facts, windows[1].size = WINDOW_MAX + 1);
	assert_lie(&facts, windows[1].code_size = 12);
	assert_lie(&facts, windows[1].hop = 1);
	assert_lie(&facts, windows[1].hop = story.windows[0].address);
	assert_lie(&facts, windows[0].lent = LENT_MAX + 1);
	assert_lie(&facts, windows[1].address = CODE + 10);
	assert_lie(&facts, windows[1].address = CODE + CODE_SIZE - 10);
	facts_clear(&facts);
}

static void test_cut_and_overlapping_answers(UNUSED void **state)
{
	/* The last window of the first crosses a multiple of 64. */
	const struct story first = true_story(CODE + 48), inside = true_story(CODE + 69),
			   next = true_story(CODE + 70);
	struct facts facts = {};
	size_t cut = 1;

	assert_int_equal(tell_info(&facts, "ab", CODE_SIZE), 0);
	while (tell(&facts, &first, cut) == -EBADMSG)
		cut++;
	assert_int_equal(tell(&facts, &first, cut), -ERANGE);
	assert_int_equal(tell(&facts, &first, 0), 0);
	assert_int_equal(tell(&facts, &first, 0), 0);
	assert_int_equal(tell(&facts, &inside, 0), -EBADMSG);
	assert_int_equal(tell(&facts, &next, 0), 0);
	facts_clear(&facts);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_nothing_starts_without_permission),
		cmocka_unit_test(test_confinement),
		cmocka_unit_test(test_failures),
		cmocka_unit_test(test_one_server_is_kept_and_replaced),
		cmocka_unit_test(test_lies),
		cmocka_unit_test(test_cut_and_overlapping_answers),
	};

	if (argc == 2 && strcmp(argv[1], PARSER_ARGUMENT) == 0)
		return play_parser();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
