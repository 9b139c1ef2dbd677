// SPDX-License-Identifier: GPL-2.0
/* Each pairing rule on a few events, with the numbers that it must give. */
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#include "rig.h"

/*
 * A script's words are TIME, an action, a function from a to h, then its stack pointer in units
 * of 256 bytes. The actions: + entry, - exit, ? unknown jump, @ loop, >F tail jump to F (i is
 * untraced). Other words: loss, lossall, end, unbind:F, bind:F, return:F, thread:N.
 *
 * @flat has "F timed/total/self" and marks (u unwound, c cut, e estimated). @tree has each node as
 * "path calls/self", with ~ if estimated and * if recursive.
 */
struct rule {
	const char *name, *script, *flat, *tree;
};

static struct rule rules[] = {
	{ "nesting", "0+a9 10+b8 30-b8 40+b8 45-b8 100-a9", "a 1/100/75, b 2/25/25",
	  "a 1/75, ab 2/25" },
	{ "recursion counts once", "0+a9 10+b8 20+a7 25+c6 27-c6 30-a7 50-b8 100-a9",
	  "a 2/100/68, b 1/40/30, c 1/2/2", "a* 2/68, ab 1/30, ac 1/2" },
	{ "threads merge, and each counts its own recursion",
	  "0+a9 thread:2 10+a9 30-a9 thread:1 100-a9", "a 2/120/120", "a 2/120" },
	{ "a call that never returns keeps its children", "0+a9 10+b8 30-b8", "b 1/20/20",
	  "a 1/0, ab 1/20" },
	{ "an exit in flight at attach", "5-b8 10+c8 20-c8 30-a9", "c 1/10/10", "c 1/10" },
	{ "another function's exit", "0+a9 10-b9", "a 0/0/0 u1", NULL },
	{ "another depth's exit", "0+a9 10-a8 20-a9", "a 1/20/20", NULL },
	{ "an exit unwinds", "0+a9 10+b8 20+c7 30-c7 40+c7 100-a9",
	  "a 1/100/90, b 0/0/0 u1, c 1/10/10 u1", "a 1/90, ab 1/0, abc 2/10" },
	{ "an entry unwinds", "0+a9 10+b8 20+c7 50+b8 60-b8 100-a9",
	  "a 1/100/90, b 1/10/10 u1, c 0/0/0 u1", "a 1/90, ab 2/10, abc 1/0" },
	{ "an unwound outer call leaves the inner one's total", "0+a9 10+a8 30-a8 50+b9 60-b9",
	  "a 1/20/20 u1, b 1/10/10", NULL },
	{ "a thread ends in mid-call", "0+a9 10+b8 end 20-b8", "a 0/0/0 u1, b 0/0/0 u1", NULL },
	{ "fibers", "0+a99 10+b9 20+c8 30-a99 40-c8 70-b9", "a 1/30/30, b 1/60/30, c 1/20/0",
	  NULL },
	{ "fibers on far stacks", "0+a9000 10+b9 20+c8 30-a9000 40-c8 70-b9",
	  "a 1/30/20, b 1/60/40, c 1/20/0", "a 1/20, ab~ 1/40, abc 1/0" },
	{ "a far stack's parent is a guess", "0+a9000 10+b9 20-b9 30-a9000", "a 1/30/20, b 1/10/10",
	  "a 1/20, ab~ 1/10" },
	{ "a resumed fiber's parent is a guess", "0+a99 10+b9 30-a99 40+c8 45-c8 70-b9",
	  "a 1/30/30, b 1/60/0, c 1/5/5", "a 1/30, ab~ 1/0, c 1/5" },
	{ "a signal stack above", "0+a9 10+b8 20+c900 30-c900 40+d7 45-d7 50-b8 60-a9",
	  "a 1/60/20, b 1/40/15, c 1/10/10, d 1/5/5", "a 1/20, ab 1/15, c~ 1/10, abd 1/5" },
	{ "a tail call", "0+a9 10>ba9 12+b9 50-b9", "a 1/50/12, b 1/38/38", "a 1/12, ab 1/38" },
	{ "a chain folds", "0+a9 1>ba9 1+b9 3>cb9 3+c9 6>ac9 6+a9 10>ca9 10+c9 15-c9",
	  "a 2/15/5, b 1/14/2, c 2/12/8", "a* 2/5, ab 1/2, abc* 2/8" },
	{ "a tail call into untraced code", "0+a9 10+b8 20>cb8 20+c8 25>ic8 90+d7 95-d7 100-a9",
	  "a 1/100/80, b 1/15/10 c1, c 1/5/5 c1, d 1/5/5", "a 1/80, ab 1/10, abc 1/5, ad 1/5" },
	{ "only the target chains", "0+a9 10>ba9 20+c9 30-c9", "a 1/10/10 c1, c 1/10/10",
	  "a 1/10, c 1/10" },
	{ "a signal between a jump and its target", "0+a9 10>ba9 11+c5 13-c5 14+b9 20-b9",
	  "a 1/20/12, b 1/6/6, c 1/2/2", NULL },
	{ "an unwound chain", "0+a9 1>ba9 1+b9 10+c9 20-c9", "a 0/0/0 u1, b 0/0/0 u1, c 1/10/10",
	  NULL },
	{ "an unknown jump chains", "0+a9 5>ba9 5+b9 10?b9 12+c9 50-c9",
	  "a 1/50/5 e1, b 1/45/7 e1, c 1/38/38", "a 1/5, ab 1/7, abc~ 1/38" },
	{ "an unknown jump inside the function", "0+a9 10?a9 20+b8 30-b8 35?a9 50-a9",
	  "a 1/50/40, b 1/10/10", "a 1/40, ab 1/10" },
	{ "an unknown jump, then a known one", "0+a9 10?a9 20>ba9 20+b9 50-b9",
	  "a 1/50/20, b 1/30/30", NULL },
	{ "an unknown jump, then the caller's exit", "0+a9 10+b8 20?b8 100-a9",
	  "a 1/100/90, b 1/10/10 c1", NULL },
	{ "an unknown jump to code that calls back", "0+a9 10?a9 20+a8 50-a8 60+b9 70-b9",
	  "a 2/40/40 c1, b 1/10/10", NULL },
	{ "an unknown jump under a switch of stacks", "0+a9 10?a9 20+b9000 30-b9000 50-a9",
	  "a 1/50/10, b 1/10/10", NULL },
	{ "a loop to the entry", "0+a9 10@a9 11+a9 20@a9 21+a9 50-a9", "a 1/50/50", "a 1/50" },
	{ "a loop in flight at attach", "10@a9 11+a9 50-a9", "", "" },
	{ "a loop whose mark was lost", "0+a9 10@a9 11+a9 loss 21+a9 50-a9", "", "a 1/0" },
	{ "a chain of return probes", "return:a return:b 0+a9 10+b9 50-b9 51-a9 60+a9 70-a9",
	  "a 2/60/20, b 1/40/40", "a 2/20, ab 1/40" },
	{ "a return probe's dead call", "return:a return:b 0+a9 10+b9 50-b9 60+b9 70-b9",
	  "a 0/0/0 u1, b 2/50/50", NULL },
	{ "a tail call to a return probe", "return:b 0+a9 10>ba9 10+b9 50-b9",
	  "a 1/50/10, b 1/40/40", NULL },
	{ "a return probe's chain leaves traced code", "return:a 0+a9 10+b9 20>ib9 50-a9",
	  "a 1/50/40, b 1/10/10 c1", NULL },
	{ "return probes on a kernel stack",
	  "return:a return:b return:c 0+a72057357814768575 10+b72057357814768574 20+c72057357814768574 50-c72057357814768574 51-b72057357814768574 60-a72057357814768575",
	  "a 1/60/20, b 1/40/10, c 1/30/30", "a 1/20, ab 1/10, abc 1/30" },
	{ "a missed tail call's exit is not its caller's",
	  "return:a return:b 0+a9 loss 50-a9 60+a9 70+b9 80-b9 81-a9", "a 1/20/10, b 1/10/10",
	  NULL },
	{ "a lost return and a lost entry make no call", "return:a 0+a9 lossall 50-a9 60+a9 70-a9",
	  "a 1/10/10", NULL },
	{ "a thread that changes its id in mid-call",
	  "return:a return:b 0+a9 end thread:2 20+b8 30-b8 50-a9", "a 0/0/0 u1, b 1/10/10", NULL },
	{ "a loss", "0+a9 10+b8 loss 30-b8 40+b8 45-b8 50-a9", "b 1/5/5", "a 1/0, ab~ 2/5" },
	{ "a loss in any thread", "0+a9 thread:2 0+b9 lossall 9-b9 thread:1 9-a9", "", NULL },
	{ "a loss forgets parked calls", "0+a9 10+b8 20-a9 loss 30-b8", "a 1/20/20, b 0/0/0 u1",
	  NULL },
	{ "unbinding", "0+a9 10+b8 unbind:b 20-b8 30+b8 bind:b 40-b8 50-a9", "a 1/50/50", NULL },
	{ "unbinding forgets parked calls", "0+a9 10+b8 20-a9 unbind:b bind:b 30-b8",
	  "a 1/20/20, b 0/0/0 u1", NULL },
	{ "binding again changes nothing", "0+a9 bind:a 50-a9", "a 1/50/50", NULL },
	{ "a time out of order", "100+a9 120+b8 110-b8 150-a9", "a 1/50/50, b 1/0/0", NULL },
	{ "a time in the future", "0+a9 9000000000000000000-a9 20+b9 30-b9", "b 1/10/10", NULL },
	{ "the stack pointer wraps", "0+a4294967297 10+b4294967295 20-b4294967295 30-a4294967297",
	  "a 1/30/20, b 1/10/10", "a 1/20, ab 1/10" },
};

static struct event parse_event(const char *word)
{
	static const char actions[] = { [EVENT_ENTRY] = '+',
					[EVENT_EXIT] = '-',
					[EVENT_TAIL_UNKNOWN] = '?',
					[EVENT_LOOP] = '@',
					0 };
	char *at;
	const uint64_t time_ns = strtoull(word, &at, 10);
	const uint32_t code =
		*at == '>' ? EVENT_TAIL_FIRST + *++at - 'a' : strchr(actions, *at) - actions;

	return rig_event(time_ns, at[1] - 'a', code, strtoull(at + 2, NULL, 10) * 256);
}

static void play(struct rig *rig, const char *script)
{
	CLEANUP(free) char *words = strdup(script);
	uint64_t thread = 1;

	for (char *rest = words, *word; (word = strsep(&rest, " "));) {
		const char last = word[strlen(word) - 1];

		if (strcmp(word, "loss") == 0)
			feed_loss(rig->feed, thread, 1);
		else if (strcmp(word, "lossall") == 0)
			feed_loss(rig->feed, THREAD_ALL, 1);
		else if (strcmp(word, "end") == 0)
			feed_thread_end(rig->feed, thread);
		else if (word[0] == 't')
			thread = last - '0';
		else if (word[0] == 'u')
			feed_unbind(rig->feed, last - 'a');
		else if (word[0] == 'b' || word[0] == 'r')
			rig_bind(rig, last - 'a', word[0] == 'r');
		else
			feed_events(rig->feed, thread, (struct event[]){ parse_event(word) }, 1);
	}
}

static void print_flat(FILE *out, const struct snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->functions.count; i++) {
		const struct snapshot_function *function = &snapshot->functions.items[i];
		const uint64_t marks[] = { function->unwound_calls, function->cut_calls,
					   function->estimated_calls };

		if (!function->timed_calls && !function->unwound_calls)
			continue;
		fprintf(out, "%s%c %" PRIu64 "/%" PRIu64 "/%" PRIu64, ftell(out) ? ", " : "",
			'a' + (int)i, function->timed_calls, function->total_ns, function->self_ns);
		for (size_t m = 0; m < ARRAY_SIZE(marks); m++)
			if (marks[m])
				fprintf(out, " %c%" PRIu64, "uce"[m], marks[m]);
	}
}

static void print_path(FILE *out, const struct snapshot *snapshot, uint32_t node)
{
	if (node == NODE_NO_PARENT)
		return;
	print_path(out, snapshot, snapshot->nodes.items[node].parent);
	fputc('a' + (int)snapshot->nodes.items[node].function, out);
}

static void print_tree(FILE *out, const struct snapshot *snapshot)
{
	for (uint32_t i = 0; i < snapshot->nodes.count; i++) {
		const struct snapshot_node *node = &snapshot->nodes.items[i];

		fputs(i ? ", " : "", out);
		print_path(out, snapshot, i);
		fprintf(out, "%s%s %" PRIu64 "/%" PRIu64, node->estimated ? "~" : "",
			node->recursive ? "*" : "", node->calls, node->self_ns);
	}
}

static void assert_prints(void (*print)(FILE *, const struct snapshot *),
			  const struct snapshot *snapshot, const char *expected)
{
	char text[512] = "";
	FILE *out = fmemopen(text, sizeof(text), "w");

	assert_non_null(out);
	print(out, snapshot);
	fclose(out);
	assert_string_equal(text, expected);
}

static void test_rule(void **state)
{
	const struct rule *rule = *state;
	CLEANUP(rig_clear) struct rig rig = {};

	rig_init(&rig, RIG_TAILS);
	play(&rig, rule->script);
	assert_prints(print_flat, rig_look(&rig), rule->flat);
	if (rule->tree)
		assert_prints(print_tree, rig.snapshot, rule->tree);
}

int main(void)
{
	struct CMUnitTest tests[ARRAY_SIZE(rules)];

	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		tests[i] = (struct CMUnitTest){ .name = rules[i].name,
						.test_func = test_rule,
						.initial_state = &rules[i] };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
