// SPDX-License-Identifier: GPL-2.0
#include <linux/completion.h>
#include <linux/glob.h>
#include <linux/slab.h>
#include <net/genetlink.h>

#include <xtrace/netlink.h>

#include "family.h"
#include "gate.h"

struct gate {
	struct list_head link;
	const struct xt_client *client;
	char *patterns;
	struct xarray waiters; /* by load */
};

/* On the stack of the task that loads a module. */
struct waiter {
	unsigned int n_gates; /* that have yet to admit it */
	struct completion admitted;
};

/* Guards the gates and their waiters. No other lock of this module is taken under it. */
static DEFINE_MUTEX(gates_lock);
static LIST_HEAD(gates);

static struct gate *gate_of(const struct xt_client *client)
{
	struct gate *gate;

	list_for_each_entry(gate, &gates, link) {
		if (gate->client == client)
			return gate;
	}
	return NULL;
}

static struct gate *gate_new(const struct xt_client *client)
{
	struct gate *gate = kzalloc(sizeof(*gate), GFP_KERNEL_ACCOUNT);

	if (!gate)
		return NULL;
	gate->client = client;
	xa_init(&gate->waiters);
	list_add(&gate->link, &gates);
	return gate;
}

int xt_gate_set(const struct xt_client *client, char *patterns)
{
	struct gate *gate;

	mutex_lock(&gates_lock);
	gate = gate_of(client) ?: gate_new(client);
	if (gate)
		swap(gate->patterns, patterns);
	mutex_unlock(&gates_lock);
	kvfree(patterns);
	return gate ? 0 : -ENOMEM;
}

static bool release(struct gate *gate, u32 load)
{
	struct waiter *waiter = xa_erase(&gate->waiters, load);

	if (waiter && !--waiter->n_gates)
		complete(&waiter->admitted);
	return waiter;
}

bool xt_gate_admit(const struct xt_client *client, u32 load)
{
	struct gate *gate;
	bool waited;

	mutex_lock(&gates_lock);
	gate = gate_of(client);
	waited = gate && release(gate, load);
	mutex_unlock(&gates_lock);
	return waited;
}

void xt_gate_close(const struct xt_client *client)
{
	struct waiter *waiter;
	struct gate *gate;
	unsigned long load;

	mutex_lock(&gates_lock);
	gate = gate_of(client);
	if (gate) {
		xa_for_each(&gate->waiters, load, waiter)
			release(gate, load);
		list_del(&gate->link);
		kvfree(gate->patterns);
		kfree(gate);
	}
	mutex_unlock(&gates_lock);
}

static bool awaits(const struct gate *gate, const char *name)
{
	for (const char *pattern = gate->patterns; *pattern; pattern += strlen(pattern) + 1) {
		if (glob_match(pattern, name))
			return true;
	}
	return false;
}

/* Never waits for the client. One whose buffer is full gets ENOBUFS from its socket instead. */
static int notify(const struct gate *gate, const char *name, u32 load, bool going)
{
	const size_t size =
		nla_total_size(MODULE_NAME_LEN) + nla_total_size(sizeof(load)) + nla_total_size(0);
	struct sk_buff *notice = xt_message_new(0, 0, XTRACE_CMD_NOTICE, size);

	if (!notice)
		return -ENOMEM;
	nla_put_string(notice, XTRACE_A_NAME, name);
	nla_put_u32(notice, XTRACE_A_LOAD, load);
	if (going)
		nla_put_flag(notice, XTRACE_A_GOING);
	nlmsg_end(notice, nlmsg_hdr(notice));
	return genlmsg_unicast(sock_net(gate->client->socket), notice, gate->client->port);
}

/* Returns whether there is anyone to wait for. */
static bool enqueue(struct waiter *waiter, const char *name, u32 load)
{
	struct gate *gate;
	bool held;

	mutex_lock(&gates_lock);
	list_for_each_entry(gate, &gates, link) {
		if (awaits(gate, name) && !notify(gate, name, load, false) &&
		    !xa_insert(&gate->waiters, load, waiter, GFP_KERNEL))
			waiter->n_gates++;
	}
	held = waiter->n_gates;
	mutex_unlock(&gates_lock);
	return held;
}

void xt_gates_pass(const char *name, u32 load)
{
	struct waiter waiter = {};
	struct gate *gate;

	init_completion(&waiter.admitted);
	if (!enqueue(&waiter, name, load))
		return;
	wait_for_completion_killable_timeout(&waiter.admitted, msecs_to_jiffies(XTRACE_GATE_MS));
	mutex_lock(&gates_lock);
	list_for_each_entry(gate, &gates, link)
		xa_erase(&gate->waiters, load);
	mutex_unlock(&gates_lock);
}

void xt_gates_tell_going(const char *name, u32 load)
{
	const struct gate *gate;

	mutex_lock(&gates_lock);
	list_for_each_entry(gate, &gates, link) {
		if (awaits(gate, name))
			notify(gate, name, load, true);
	}
	mutex_unlock(&gates_lock);
}
