/* SPDX-License-Identifier: GPL-2.0 */
/* The configured rules, each of which keeps a tracing session of its name going. */
#pragma once

#include "session/rules/state.h"
#include "session/session.h"

struct rules;
struct tracer;

int rules_new(sd_event *loop, struct tracer *tracer, struct rules **rules);
void rules_free(struct rules *rules);

/*
 * Make @requests the rules. One that runs and is unchanged is left alone, unless @policy_changed
 * and the policy has kept something from it.
 */
int rules_replace(struct rules *rules, const struct request *const *requests, size_t count,
		  bool policy_changed);

bool rules_have(const struct rules *rules, const char *name);

/* Keep the rule @name, or every rule if that is NULL, from running until the next reload. */
void rules_disable(struct rules *rules, const char *name);

int rules_list(const struct rules *rules, struct rule_statuses *statuses);

/* Add the state of the rule @name to @snapshot, which is made if it is NULL. */
int rules_describe(const struct rules *rules, const char *name, struct snapshot **snapshot);

/* These two are the tracer's, for the rules alone. */
struct session *tracer_session(const struct tracer *tracer, const char *name);
int tracer_stop(struct tracer *tracer, struct session *session, struct error *error);

/* Have @started told of each start of a rule. To be called before the control thread exists. */
void rules_set_witness(void (*started)(const struct request *rule));
