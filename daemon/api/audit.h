/* SPDX-License-Identifier: GPL-2.0 */
/* The record of who changed what is traced, who read captured values, and who was refused. */
#pragma once

struct call;
struct caller;
struct error;
struct request;

/* Log the outcome of @call, if it is of such a kind. */
void audit_call(const struct call *call);

/* A reload that a signal asked for. */
void audit_signal(const struct caller *sender, int result, const struct error *error);

/* A rule has started. On any thread. */
void audit_rule(const struct request *rule);
