// SPDX-License-Identifier: GPL-2.0
#include "session/rules/rules.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "session/rules/upgrades.h"
#include "session/tracer.h"

#define TICK_US 500000
#define ACCURACY_US 50000
#define TICKS_PER_RETIREMENT 8
/* Clients get their turn after so long a spell of starting rules. */
#define STARTING_NS NS_PER_S
#define RETRY_FIRST_NS NS_PER_S
#define RETRY_LAST_NS (60 * NS_PER_S)
/* Rows of replaced builds that a rule may keep, beyond twice its own. */
#define SPARE_ROWS 2000

struct standing {
	struct request request;
	enum rule_state state; /* never RULE_WAITING, which its session shows */
	char *why;	       /* it is not running; or NULL */
	uint64_t due_ns, retry_ns;
	size_t first_rows, rows; /* as its session started, and at the last look */
};

struct rules {
	struct tracer *tracer;
	ARRAY(struct standing) list;
	sd_event_source *tick;
	unsigned int ticks;
	int feed; /* of crashes; or negative */
	bool has_warned;
};

static void (*witness)(const struct request *rule);

void rules_set_witness(void (*started)(const struct request *rule))
{
	witness = started;
}

const char *rule_state_name(enum rule_state state)
{
	static const char *const names[RULE_STATES] = {
		"starting", "active", "waiting", "failed", "suspended", "disabled", "finished",
	};

	return names[state];
}

static struct standing *find(const struct rules *rules, const char *name)
{
	for (size_t i = 0; i < rules->list.count; i++)
		if (strcmp(rules->list.items[i].request.name, name) == 0)
			return &rules->list.items[i];
	return NULL;
}

/* A client's session may have had the name first. */
static struct session *session_of(const struct rules *rules, const struct standing *rule)
{
	struct session *session = tracer_session(rules->tracer, rule->request.name);

	return session && session->results.base->is_rule ? session : NULL;
}

static void set_state(struct standing *rule, enum rule_state state, const char *why)
{
	rule->state = state;
	free(TAKE_PTR(rule->why));
	text_copy(&rule->why, why);
}

static int stop(const struct rules *rules, const struct standing *rule, struct error *error)
{
	struct session *session = session_of(rules, rule);

	if (!session || !session->results.base->active)
		return 0;
	return tracer_stop(rules->tracer, session, error);
}

static void fail(struct standing *rule, int code, const struct error *error)
{
	const bool is_final = code == -ESRCH;
	char why[sizeof(*error) + 64];

	snprintf(why, sizeof(why), "cannot start%s: %s; %s", is_final ? "" : ", and is tried again",
		 error->cause, error->remedy);
	if (!rule->why || strcmp(rule->why, why) != 0)
		log_error("rule '%s' %s", rule->request.name, why);
	set_state(rule, is_final ? RULE_FINISHED : RULE_FAILED, why);
	rule->retry_ns = MIN(MAX(2 * rule->retry_ns, RETRY_FIRST_NS), RETRY_LAST_NS);
	rule->due_ns = now_ns() + rule->retry_ns;
}

static void start(struct rules *rules, struct standing *rule)
{
	CLEANUP(snapshot_free) struct snapshot *snapshot = NULL;
	struct error error;
	const int r = stop(rules, rule, &error) ?:
			      tracer_enable(rules->tracer, &rule->request, &snapshot, &error);

	if (r != 0) {
		fail(rule, r, &error);
		return;
	}
	set_state(rule, RULE_ACTIVE, NULL);
	rule->retry_ns = 0;
	rule->first_rows = rule->rows = snapshot->functions.count + snapshot->skipped.count;
	if (witness)
		witness(&rule->request);
	log_info("rule '%s' has started, with %zu functions so far", rule->request.name,
		 snapshot->functions.count);
}

/* Returns whether any is left for the next turn. */
static bool start_due(struct rules *rules)
{
	const uint64_t began = now_ns();

	for (size_t i = 0; i < rules->list.count; i++) {
		struct standing *rule = &rules->list.items[i];

		if (rule->state != RULE_STARTING &&
		    (rule->state != RULE_FAILED || rule->due_ns > began))
			continue;
		if (now_ns() - began > STARTING_NS)
			return true;
		start(rules, rule);
	}
	return false;
}

static void suspend(struct rules *rules, struct standing *rule, const struct crash *last)
{
	struct error ignored;
	char why[512];

	snprintf(
		why, sizeof(why),
		"is suspended: %d of its processes crashed within %d s of getting probes, the last being %d, by SIG%s; see whether the program also crashes untraced, and resume with 'xtracectl reload'",
		CRASHES_LIMIT, CRASHES_SOON_S, last->pid, sigabbrev_np(last->signal));
	log_error("rule '%s' %s", rule->request.name, why);
	set_state(rule, RULE_SUSPENDED, why);
	stop(rules, rule, &ignored);
}

/* Every build of a program has rows of its own, which only a new session drops. */
static bool is_cluttered(struct standing *rule, const struct session *session)
{
	const size_t rows = upgrades_count_rows(session), known = rule->rows;
	size_t repeats;

	rule->rows = rows;
	if (rows == known || rows <= 2 * rule->first_rows + SPARE_ROWS)
		return false;
	repeats = upgrades_count_repeats(session);
	return repeats > 2 * (rows - repeats) + SPARE_ROWS;
}

static void tend(struct rules *rules, struct standing *rule, struct session *session)
{
	if (crashes_review(&session->crashes)) {
		suspend(rules, rule, &session->crashes.latest[0]);
		return;
	}
	if (session->crashes.in_doubt && rules->feed < 0 && !rules->has_warned) {
		log_warning(
			"crashes can go unseen, since the kernel's process events are closed to xtraced; give it CAP_NET_ADMIN in the host's namespaces");
		rules->has_warned = true;
	}
	if (!session_is_open(session)) {
		log_info("rule '%s' has finished", rule->request.name);
		set_state(rule, RULE_FINISHED, "has finished; a reload starts it again");
		crashes_clear(&session->crashes);
		return;
	}
	upgrades_follow(session);
	if (rules->ticks % TICKS_PER_RETIREMENT == 0)
		upgrades_retire(session);
	if (is_cluttered(rule, session)) {
		log_info("rule '%s' starts afresh, to drop the rows of replaced builds",
			 rule->request.name);
		set_state(rule, RULE_STARTING, NULL);
	}
}

static void hear_crashes(const struct rules *rules)
{
	struct crash crash;

	while (rules->feed >= 0 && crash_feed_take(rules->feed, &crash)) {
		for (size_t i = 0; i < rules->list.count; i++) {
			struct session *session = session_of(rules, &rules->list.items[i]);

			if (session)
				crashes_hear(&session->crashes, &crash);
		}
	}
}

static void take_turn(struct rules *rules)
{
	const bool is_behind = start_due(rules);

	sd_event_source_set_time_relative(rules->tick, is_behind ? ACCURACY_US : TICK_US);
	sd_event_source_set_enabled(rules->tick,
				    rules->list.count ? SD_EVENT_ONESHOT : SD_EVENT_OFF);
}

static int on_tick(UNUSED sd_event_source *source, UNUSED uint64_t now_us, void *data)
{
	struct rules *rules = data;
	struct error ignored;

	rules->ticks++;
	hear_crashes(rules);
	for (size_t i = 0; i < rules->list.count; i++) {
		struct standing *rule = &rules->list.items[i];
		struct session *session = session_of(rules, rule);

		if (rule->state == RULE_ACTIVE && session)
			tend(rules, rule, session);
		else if (rule->state == RULE_ACTIVE)
			set_state(rule, RULE_FINISHED, NULL);
		else if (rule->state == RULE_SUSPENDED && rules->ticks % TICKS_PER_RETIREMENT == 0)
			stop(rules, rule, &ignored);
	}
	take_turn(rules);
	return 0;
}

int rules_new(sd_event *loop, struct tracer *tracer, struct rules **rules)
{
	struct rules *new = malloc(sizeof(*new));
	int r;

	if (!new)
		return -ENOMEM;
	*new = (struct rules){ .tracer = tracer, .feed = -1 };
	r = sd_event_add_time_relative(loop, &new->tick, CLOCK_MONOTONIC, TICK_US, ACCURACY_US,
				       on_tick, new);
	if (r < 0) {
		free(new);
		return r;
	}
	*rules = new;
	return 0;
}

static void remove_rule(struct rules *rules, size_t index)
{
	request_clear(&rules->list.items[index].request);
	free(rules->list.items[index].why);
	ARRAY_SWAP_REMOVE(&rules->list, index);
}

void rules_free(struct rules *rules)
{
	while (rules->list.count)
		remove_rule(rules, 0);
	free(rules->list.items);
	sd_event_source_disable_unref(rules->tick);
	crash_feed_close(&rules->feed);
	free(rules);
}

static bool may_go_on(const struct rules *rules, const struct standing *rule, bool policy_changed)
{
	const struct session *session = session_of(rules, rule);

	return rule->state == RULE_ACTIVE && session && session_is_open(session) &&
	       !(policy_changed && session->results.curtailed);
}

static void drop_stale(struct rules *rules, const struct request *const *requests, size_t count)
{
	for (size_t i = rules->list.count; i-- > 0;) {
		const struct standing *rule = &rules->list.items[i];
		bool stays = false;
		struct error error;

		for (size_t j = 0; !stays && j < count; j++)
			stays = request_equals(requests[j], &rule->request);
		if (stays)
			continue;
		if (stop(rules, rule, &error) < 0)
			log_error("rule '%s' cannot stop: %s; %s", rule->request.name, error.cause,
				  error.remedy);
		else
			log_info("rule '%s' has stopped, as it was changed or removed",
				 rule->request.name);
		remove_rule(rules, i);
	}
}

int rules_replace(struct rules *rules, const struct request *const *requests, size_t count,
		  bool policy_changed)
{
	int r = 0;

	drop_stale(rules, requests, count);
	for (size_t i = 0; r == 0 && i < count; i++) {
		struct standing *known = find(rules, requests[i]->name), added = {};

		if (known && !may_go_on(rules, known, policy_changed))
			set_state(known, RULE_STARTING, NULL);
		if (known)
			continue;
		r = request_copy(&added.request, requests[i]) ?: ARRAY_PUSH(&rules->list, added);
		if (r < 0)
			request_clear(&added.request);
	}
	if (!count)
		crash_feed_close(&rules->feed);
	else if (rules->feed < 0)
		rules->feed = crash_feed_open();
	take_turn(rules);
	return r;
}

bool rules_have(const struct rules *rules, const char *name)
{
	return find(rules, name);
}

void rules_disable(struct rules *rules, const char *name)
{
	for (size_t i = 0; i < rules->list.count; i++) {
		struct standing *rule = &rules->list.items[i];

		if ((name && strcmp(name, rule->request.name) != 0) || rule->state > RULE_FAILED)
			continue;
		log_info("rule '%s' is disabled until the next reload", rule->request.name);
		set_state(rule, RULE_DISABLED, "is disabled until the next reload");
	}
}

static enum rule_state state_of(const struct rules *rules, const struct standing *rule)
{
	const struct session *session = session_of(rules, rule);

	if (rule->state != RULE_ACTIVE)
		return rule->state;
	if (!session || !session_is_open(session))
		return RULE_FINISHED;
	for (size_t i = 0; i < session->watches.count; i++)
		if (session->watches.items[i]->holds.count)
			return RULE_ACTIVE;
	return RULE_WAITING;
}

int rules_list(const struct rules *rules, struct rule_statuses *statuses)
{
	for (size_t i = 0; i < rules->list.count; i++) {
		const struct standing *rule = &rules->list.items[i];
		const struct rule_status status = { rule->request.name, state_of(rules, rule) };

		if (ARRAY_PUSH(statuses, status) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int make_blank(const struct standing *rule, struct snapshot **snapshot)
{
	struct snapshot *blank = calloc(1, sizeof(*blank));

	*snapshot = blank;
	if (!blank)
		return -ENOMEM;
	blank->is_rule = true;
	return text_copy(&blank->name, rule->request.name)  ?:
		       text_copy(&blank->engine, "none")    ?:
		       text_copy(&blank->engine_reason, "") ?:
		       text_copy(&blank->way_in, "")	    ?:
		       strings_add_all(&blank->targets, &rule->request.targets);
}

int rules_describe(const struct rules *rules, const char *name, struct snapshot **snapshot)
{
	const struct standing *rule = find(rules, name);

	if (!rule)
		return 0;
	if (!*snapshot && make_blank(rule, snapshot) < 0)
		return -ENOMEM;
	if ((*snapshot)->is_rule)
		(*snapshot)->rule_state = rule_state_name(state_of(rules, rule));
	return rule->why ? strings_addf(&(*snapshot)->notes, "rule '%s' %s", name, rule->why) : 0;
}
