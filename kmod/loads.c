// SPDX-License-Identifier: GPL-2.0
#include <linux/kobject.h>
#include <linux/slab.h>

#include "client.h"
#include "gate.h"
#include "kernel.h"
#include "loads.h"
#include "map.h"

/* From a module's coming, or from the first question about it, until its going. */
struct load {
	struct list_head link;
	struct module *module;
	struct xt_map *map; /* read on demand, and kept: probes change the code */
	u32 id;
};

static DEFINE_MUTEX(loads_lock);
static LIST_HEAD(loads);
static u32 last_id;

void xt_loads_lock(void)
{
	mutex_lock(&loads_lock);
}

void xt_loads_unlock(void)
{
	mutex_unlock(&loads_lock);
}

static struct load *load_of(const struct module *module)
{
	struct load *load;

	lockdep_assert_held(&loads_lock);
	list_for_each_entry(load, &loads, link) {
		if (load->module == module)
			return load;
	}
	return NULL;
}

static int load_add(struct module *module, u32 *id)
{
	struct load *load = kzalloc(sizeof(*load), GFP_KERNEL);

	if (!load)
		return -ENOMEM;
	load->module = module;
	load->id = *id = ++last_id;
	list_add(&load->link, &loads);
	return 0;
}

static void load_free(struct load *load)
{
	list_del(&load->link);
	kvfree(load->map);
	kfree(load);
}

struct module *xt_load_module(u32 id)
{
	const struct load *load;

	lockdep_assert_held(&loads_lock);
	list_for_each_entry(load, &loads, link) {
		if (load->id == id)
			return load->module;
	}
	return NULL;
}

/*
 * find_module() is not exported, but /sys/module lists the same, and its object keeps the module's
 * memory. A module is marked as going before that is announced, so if it is not marked yet, the
 * announcement is still to come, and will end the load.
 */
static int adopt(const char *name, u32 *id)
{
	struct kobject *object = kset_find_obj(THIS_MODULE->mkobj.kobj.kset, name);
	struct module *module;
	int err = -ENOENT;

	if (!object)
		return -ENOENT;
	module = container_of(object, struct module_kobject, kobj)->mod; /* NULL if built in */
	if (module && READ_ONCE(module->state) < MODULE_STATE_GOING)
		err = load_add(module, id);
	kobject_put(object);
	return err;
}

int xt_load_find(const char *name, u32 *id)
{
	const struct load *load;

	lockdep_assert_held(&loads_lock);
	list_for_each_entry(load, &loads, link) {
		if (!strcmp(load->module->name, name)) {
			*id = load->id;
			return 0;
		}
	}
	return adopt(name, id);
}

const struct xt_map *xt_load_map(const struct module *module)
{
	struct load *load = load_of(module);

	if (!load->map)
		load->map = xt_map_read(module);
	return load->map;
}

/* By now ftrace and kallsyms know the module, and none of its code has run. */
static int module_comes(struct notifier_block *block, unsigned long state, void *data)
{
	struct module *module = data;
	int err;
	u32 id;

	if (state != MODULE_STATE_COMING)
		return NOTIFY_DONE;
	xt_loads_lock();
	err = load_add(module, &id);
	xt_loads_unlock();
	if (!err)
		xt_gates_pass(module->name, id);
	return NOTIFY_DONE;
}

static void end_init(struct module *module)
{
	xt_loads_lock();
	if (load_of(module))
		xt_clients_retire(module, true);
	xt_loads_unlock();
}

/* Its exit function has returned, or its init has failed. */
static void end_load(struct module *module)
{
	struct load *load;
	u32 id;

	xt_loads_lock();
	load = load_of(module);
	id = load ? load->id : ++last_id;
	if (load) {
		xt_clients_retire(module, false);
		load_free(load);
	}
	xt_loads_unlock();
	xt_gates_tell_going(module->name, id);
}

static int code_ends(struct notifier_block *block, unsigned long state, void *module)
{
	if (state == MODULE_STATE_LIVE)
		end_init(module);
	else if (state == MODULE_STATE_GOING)
		end_load(module);
	return NOTIFY_DONE;
}

/* Last, so that kprobes has the module's blacklist, and its static calls are patched. */
static struct notifier_block coming_notifier = { .notifier_call = module_comes,
						 .priority = INT_MIN };
/*
 * First, while the kprobes are alive. The kernel leaves the breakpoint of one that it has killed,
 * and asynchronous init code can still run into it.
 */
static struct notifier_block ending_notifier = { .notifier_call = code_ends, .priority = INT_MAX };

/* In this order no load is added whose end could be missed. */
int xt_loads_init(void)
{
	int err = register_module_notifier(&ending_notifier);

	if (err)
		return err;
	err = register_module_notifier(&coming_notifier);
	if (err)
		unregister_module_notifier(&ending_notifier);
	return err;
}

void xt_loads_exit(void)
{
	struct load *load, *next;

	unregister_module_notifier(&coming_notifier);
	unregister_module_notifier(&ending_notifier);
	list_for_each_entry_safe(load, next, &loads, link)
		load_free(load);
}
