// SPDX-License-Identifier: GPL-2.0
#include <linux/module.h>
#include <net/genetlink.h>

#include <xtrace/netlink.h>

#include "client.h"
#include "family.h"
#include "guard.h"
#include "hold.h"
#include "loads.h"
#include "returns.h"
#include "uprobe.h"

static int __init open_to_clients(void)
{
	int err = xt_clients_init();

	if (err)
		return err;
	err = xt_loads_init();
	if (!err) {
		err = xt_family_init();
		if (err)
			xt_loads_exit();
	}
	if (err)
		xt_clients_exit();
	return err;
}

static int __init xtrace_init(void)
{
	int err = xt_holds_init();

	if (err)
		return err;
	err = open_to_clients();
	if (err)
		xt_holds_exit();
	return err;
}

/* Each client holds a reference to the module, so no probe is left by now. */
static void __exit xtrace_exit(void)
{
	xt_family_exit();
	xt_loads_exit();
	xt_clients_exit();
	xt_holds_exit();
	xt_returns_exit();
	xt_uprobes_exit();
	xt_handlers_sync();
}

module_init(xtrace_init);
module_exit(xtrace_exit);

MODULE_DESCRIPTION("Counts and times function calls for xtraced");
MODULE_LICENSE("GPL");
MODULE_ALIAS_GENL_FAMILY(XTRACE_GENL_NAME);
