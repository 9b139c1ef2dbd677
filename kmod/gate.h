/* SPDX-License-Identifier: GPL-2.0 */
/* Holds a module back while the clients that wait for it set their probes. */
#ifndef XTRACE_GATE_H
#define XTRACE_GATE_H

#include "client.h"

/* Takes @patterns, from kvmalloc(): strings in a row, and an empty one. Returns 0 or -ENOMEM. */
int xt_gate_set(const struct xt_client *client, char *patterns);

/* False if @load is not waiting for @client. */
bool xt_gate_admit(const struct xt_client *client, u32 load);

/* Admits all that waits for @client, and forgets it. */
void xt_gate_close(const struct xt_client *client);

/* Sleeps for at most XTRACE_GATE_MS. Call it with no lock held. */
void xt_gates_pass(const char *name, u32 load);
void xt_gates_tell_going(const char *name, u32 load);

#endif
