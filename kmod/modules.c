// SPDX-License-Identifier: GPL-2.0
#include <linux/slab.h>

#include "family.h"
#include "gate.h"
#include "loads.h"
#include "map.h"
#include "modules.h"
#include "request.h"

static_assert(XTRACE_MAX_SLEDS * sizeof(struct xtrace_sled) + NLA_HDRLEN <= U16_MAX);

const struct nla_policy xt_module_policy[XTRACE_A_FIRST + 1] = {
	[XTRACE_A_NAME] = { .type = NLA_NUL_STRING },
	[XTRACE_A_FIRST] = { .type = NLA_U32 },
};

const struct nla_policy xt_gate_policy[XTRACE_A_NAMES + 1] = {
	[XTRACE_A_NAMES] = { .type = NLA_NESTED },
};

const struct nla_policy xt_admit_policy[XTRACE_A_LOAD + 1] = {
	[XTRACE_A_LOAD] = { .type = NLA_U32 },
};

static int check_name(const struct nlattr *name, int limit, struct netlink_ext_ack *extack)
{
	const int length = strnlen(nla_data(name), nla_len(name));

	if (!length || length != nla_len(name) - 1)
		return XT_REFUSE(extack, -EINVAL, name,
				 "the name is empty, or does not end at its only NUL");
	if (length > limit)
		return XT_REFUSE(extack, -ERANGE, name, "the name is too long");
	return 0;
}

static int send_load(u32 id, const struct xt_map *map, struct genl_info *info)
{
	const struct nlattr *attribute = info->attrs[XTRACE_A_FIRST];
	const u32 first = attribute ? nla_get_u32(attribute) : 0;
	struct sk_buff *reply;
	size_t size;

	if (first > map->count)
		return XT_REFUSE(info->extack, -ERANGE, attribute, "the module has fewer sleds");
	if (map->count && !xt_may_show_addresses())
		return XT_REFUSE(info->extack, -EACCES, NULL,
				 "kernel.kptr_restrict hides the addresses of its sleds");
	size = min_t(u32, map->count - first, XTRACE_MAX_SLEDS) * sizeof(*map->sleds);
	reply = xt_message_new(info->snd_portid, info->snd_seq, XTRACE_CMD_MODULE,
			       nla_total_size(sizeof(id)) + nla_total_size(size));
	if (!reply)
		return -ENOMEM;
	nla_put_u32(reply, XTRACE_A_LOAD, id);
	nla_put(reply, XTRACE_A_SLEDS, size, map->sleds + first);
	nlmsg_end(reply, nlmsg_hdr(reply));
	return genlmsg_reply(reply, info);
}

static int describe_module(const struct nlattr *name, struct genl_info *info)
{
	const struct xt_map *map;
	u32 id;
	const int err = xt_load_find(nla_data(name), &id);

	if (err == -ENOENT)
		return XT_REFUSE(info->extack, err, name, "no such module is loaded");
	map = err ? NULL : xt_load_map(xt_load_module(id));
	return map ? send_load(id, map, info) : -ENOMEM;
}

int xt_do_module(struct sk_buff *request, struct genl_info *info)
{
	const struct nlattr *name = info->attrs[XTRACE_A_NAME];
	int err;

	if (!name)
		return XT_REFUSE(info->extack, -EINVAL, NULL, "the name is missing");
	err = check_name(name, MODULE_NAME_LEN - 1, info->extack);
	if (err)
		return err;
	xt_loads_lock();
	err = describe_module(name, info);
	xt_loads_unlock();
	return err;
}

static int check_patterns(const struct nlattr *array, struct netlink_ext_ack *extack)
{
	const struct nlattr *item;
	int count = 0, left;

	nla_for_each_nested(item, array, left) {
		const int err = check_name(item, XTRACE_MAX_PATTERN, extack);

		if (err)
			return err;
		if (++count > XTRACE_MAX_NAMES)
			return XT_REFUSE(extack, -ERANGE, array, "the array has too many items");
	}
	return left ? XT_REFUSE(extack, -EINVAL, array, "the array is cut short") : 0;
}

static char *join_patterns(const struct nlattr *array)
{
	char *patterns = kvzalloc(nla_len(array) + 1, GFP_KERNEL_ACCOUNT), *end = patterns;
	const struct nlattr *item;
	int left;

	if (!patterns)
		return NULL;
	nla_for_each_nested(item, array, left)
		end += nla_memcpy(end, item, nla_len(item));
	return patterns;
}

int xt_do_gate(struct sk_buff *request, struct genl_info *info)
{
	const struct nlattr *array = info->attrs[XTRACE_A_NAMES];
	const struct xt_client *client;
	char *patterns;
	int err;

	if (!array)
		return XT_REFUSE(info->extack, -EINVAL, NULL, "the names are missing");
	err = check_patterns(array, info->extack);
	if (err)
		return err;
	client = xt_client_get(NETLINK_CB(request).sk, info->snd_portid);
	patterns = client ? join_patterns(array) : NULL;
	return patterns ? xt_gate_set(client, patterns) : -ENOMEM;
}

int xt_do_admit(struct sk_buff *request, struct genl_info *info)
{
	const struct nlattr *load = info->attrs[XTRACE_A_LOAD];

	if (!load)
		return XT_REFUSE(info->extack, -EINVAL, NULL, "the load is missing");
	if (!xt_gate_admit(xt_client_find(NETLINK_CB(request).sk), nla_get_u32(load)))
		return XT_REFUSE(info->extack, -ETIMEDOUT, load,
				 "the module is not waiting for this socket");
	return 0;
}
