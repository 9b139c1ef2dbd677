// SPDX-License-Identifier: GPL-2.0
#include <linux/file.h>
#include <linux/slab.h>

#include "compat.h"
#include "ftrace.h"
#include "kernel.h"
#include "loads.h"
#include "registers.h"
#include "request.h"
#include "sleds.h"
#include "uprobe.h"

static xt_range_validation number_range = { .max = XTRACE_MAX_NUMBER };

static const struct nla_policy site_policy[XTRACE_SITE_A_MAX + 1] = {
	[XTRACE_SITE_A_OFFSET] = { .type = NLA_U64 },
	[XTRACE_SITE_A_CODE] = NLA_POLICY_MAX(NLA_U8, XTRACE_MAX_CODE),
	[XTRACE_SITE_A_EFFECT] = NLA_POLICY_MAX(NLA_U8, XTRACE_EFFECT_SUBTRACT),
	[XTRACE_SITE_A_BASE] = NLA_POLICY_MAX(NLA_U8, XTRACE_BASE_FP),
	[XTRACE_SITE_A_SP_OFFSET] = { .type = NLA_S32 },
	[XTRACE_SITE_A_CONDITION] = NLA_POLICY_MAX(NLA_U16, XT_CONDITION_CODES),
	[XTRACE_SITE_A_IS_EXIT] = { .type = NLA_FLAG },
};

const struct nla_policy xt_probe_policy[XTRACE_PROBE_A_MAX + 1] = {
	[XTRACE_PROBE_A_NUMBER] = NLA_POLICY_FULL_RANGE(NLA_U32, &number_range),
	[XTRACE_PROBE_A_LEVEL] = NLA_POLICY_MAX(NLA_U8, XTRACE_LEVEL_RETURN),
	[XTRACE_PROBE_A_SITES] = NLA_POLICY_NESTED_ARRAY(site_policy),
	[XTRACE_PROBE_A_RETURN_CODE] = NLA_POLICY_MAX(NLA_U8, XTRACE_MAX_CODE),
	[XTRACE_PROBE_A_RETURN_OFFSET] = { .type = NLA_U64 },
	[XTRACE_PROBE_A_SLEDS] = { .type = NLA_FLAG },
	[XTRACE_PROBE_A_CAPTURES] = NLA_POLICY_MAX(NLA_U32, BIT(XTRACE_CAPTURES) - 1),
};

struct parser {
	struct xt_set *set;
	struct file *file;     /* NULL if the request has none */
	struct module *module; /* likewise */
	struct xt_site *sites; /* room for one probe's */
	struct netlink_ext_ack *extack;
};

int xt_request_check_unique(const struct nlattr *first, int length, struct netlink_ext_ack *extack)
{
	const struct nlattr *attribute;
	u64 seen = 0;
	int left;

	nla_for_each_attr(attribute, first, length, left) {
		const u64 bit = BIT_ULL(nla_type(attribute) % BITS_PER_TYPE(seen));

		if (seen & bit)
			return XT_REFUSE(extack, -EINVAL, attribute, "the attribute is repeated");
		seen |= bit;
	}
	return 0;
}

static int parse_item(struct nlattr **table, int max, const struct nlattr *item,
		      const struct nla_policy *policy, struct netlink_ext_ack *extack)
{
	return nla_parse_nested(table, max, item, policy, extack) ?:
		       xt_request_check_unique(nla_data(item), nla_len(item), extack);
}

/* The number of items in @array, from 1 to @limit. */
static int count_items(const struct nlattr *array, int limit, struct netlink_ext_ack *extack)
{
	const struct nlattr *item;
	int count = 0, left;

	nla_for_each_nested(item, array, left)
		count++;
	if (left || !count)
		return XT_REFUSE(extack, -EINVAL, array, "the array is empty or cut short");
	if (count > limit)
		return XT_REFUSE(extack, -ERANGE, array, "the array has too many items");
	return count;
}

static u16 optional_u16(const struct nlattr *attribute)
{
	return attribute ? nla_get_u16(attribute) : 0;
}

static u8 optional_u8(const struct nlattr *attribute)
{
	return attribute ? nla_get_u8(attribute) : 0;
}

static int parse_site(const struct parser *parser, const struct nlattr *item, struct xt_site *site)
{
	struct nlattr *table[XTRACE_SITE_A_MAX + 1];
	const int err = parse_item(table, XTRACE_SITE_A_MAX, item, site_policy, parser->extack);

	if (err)
		return err;
	if (!table[XTRACE_SITE_A_OFFSET])
		return XT_REFUSE(parser->extack, -EINVAL, item, "a site needs an offset");
	*site = (struct xt_site){
		.offset = nla_get_u64(table[XTRACE_SITE_A_OFFSET]),
		.code = optional_u8(table[XTRACE_SITE_A_CODE]),
		.effect = optional_u8(table[XTRACE_SITE_A_EFFECT]),
		.base = optional_u8(table[XTRACE_SITE_A_BASE]),
		.condition = optional_u16(table[XTRACE_SITE_A_CONDITION]),
		.is_exit = table[XTRACE_SITE_A_IS_EXIT],
	};
	if (table[XTRACE_SITE_A_SP_OFFSET])
		site->sp_offset = nla_get_s32(table[XTRACE_SITE_A_SP_OFFSET]);
	if (parser->file && site->offset >= i_size_read(file_inode(parser->file)))
		return XT_REFUSE(parser->extack, -ERANGE, item, "the site lies outside the file");
	return 0;
}

/* Returns their number. */
static int parse_sites(const struct parser *parser, const struct nlattr *array)
{
	const int count = count_items(array, XTRACE_MAX_PROBE_SITES, parser->extack);
	struct xt_site *site = parser->sites;
	const struct nlattr *item;
	int left;

	if (count < 0)
		return count;
	if (!parser->file && !xt_set_is_kernel(parser->set))
		return XT_REFUSE(parser->extack, -EINVAL, array, "sites need a file");
	nla_for_each_nested(item, array, left) {
		const int err = parse_site(parser, item, site++);

		if (err)
			return err;
	}
	return count;
}

static int parse_return(const struct parser *parser, struct nlattr **table, u64 *offset)
{
	const struct nlattr *code = table[XTRACE_PROBE_A_RETURN_CODE];
	const struct nlattr *first = table[XTRACE_PROBE_A_RETURN_OFFSET];
	const struct xt_site *entry = parser->sites;

	if (parser->set->file_wide)
		return XT_REFUSE(parser->extack, -EINVAL, code,
				 "a file-wide set takes no return probe");
	*offset = first ? nla_get_u64(first) : entry->offset;
	if (*offset >= i_size_read(file_inode(parser->file)))
		return XT_REFUSE(parser->extack, -ERANGE, first, "the site lies outside the file");
	/* Anywhere else the kernel would overwrite some other word of the stack. */
	if (*offset == entry->offset && (entry->base != XTRACE_BASE_SP || entry->sp_offset))
		return XT_REFUSE(parser->extack, -EINVAL, code,
				 "a return probe needs an entry at the call's stack pointer");
	return 0;
}

static int parse_uprobe(const struct parser *parser, struct nlattr **table, int n_sites,
			struct xt_change *change)
{
	const struct nlattr *return_code = table[XTRACE_PROBE_A_RETURN_CODE];
	struct xt_hooks *hooks;
	u64 return_offset = 0;
	int err;

	if (table[XTRACE_PROBE_A_SLEDS])
		return XT_REFUSE(parser->extack, -EINVAL, table[XTRACE_PROBE_A_SLEDS],
				 "only a kernel set takes sleds");
	err = return_code ? parse_return(parser, table, &return_offset) : 0;
	if (err)
		return err;
	hooks = xt_uprobe_hooks_new(&(struct xt_uprobe_spec){
		.mm = parser->set->mm,
		.file_wide = parser->set->file_wide,
		.file = parser->file,
		.sites = parser->sites,
		.n_sites = n_sites,
		.has_return = return_code,
		.return_code = optional_u8(return_code),
		.return_offset = return_offset,
	});
	if (IS_ERR(hooks))
		return XT_REFUSE(parser->extack, PTR_ERR(hooks), NULL, "no room for more sites");
	change->hooks = hooks;
	return 0;
}

static int check_kernel_probe(const struct parser *parser, struct nlattr **table, int n_sites)
{
	const struct nlattr *sleds = table[XTRACE_PROBE_A_SLEDS];
	const struct xt_site *site = parser->sites;

	if (table[XTRACE_PROBE_A_RETURN_OFFSET])
		return XT_REFUSE(parser->extack, -EINVAL, table[XTRACE_PROBE_A_RETURN_OFFSET],
				 "a kernel set takes no return offset");
	if (sleds && (!parser->module || table[XTRACE_PROBE_A_RETURN_CODE]))
		return XT_REFUSE(parser->extack, -EINVAL, sleds,
				 "sleds need a load, and take no return probe");
	if (!sleds &&
	    (n_sites > 1 || site->effect == XTRACE_EFFECT_SUBTRACT ||
	     site->base != XTRACE_BASE_SP || site->sp_offset || site->condition || site->is_exit))
		return XT_REFUSE(parser->extack, -EINVAL, table[XTRACE_PROBE_A_SITES],
				 "without sleds, a kernel probe has one site: a plain entry");
	return 0;
}

static int parse_kernel_probe(const struct parser *parser, struct nlattr **table, int n_sites,
			      struct xt_change *change)
{
	const struct nlattr *return_code = table[XTRACE_PROBE_A_RETURN_CODE];
	const struct xt_ftrace_spec spec = {
		.function = parser->sites->offset,
		.code = parser->sites->code,
		.has_return = return_code,
		.return_code = optional_u8(return_code),
	};
	const int err = check_kernel_probe(parser, table, n_sites);
	struct xt_hooks *hooks;

	if (err)
		return err;
	/* No fault of the request: init code can go at any time. */
	if (!xt_kernel_owns(parser->module, spec.function)) {
		change->refusal = -ERANGE;
		return 0;
	}
	hooks = table[XTRACE_PROBE_A_SLEDS] ?
			xt_sled_hooks_new(parser->module, parser->sites, n_sites) :
			xt_ftrace_hooks_new(parser->set->ftrace, &spec);
	if (hooks == ERR_PTR(-EINVAL))
		return XT_REFUSE(parser->extack, -EINVAL, table[XTRACE_PROBE_A_SITES],
				 "a site is not a sled of that module");
	if (IS_ERR(hooks))
		return XT_REFUSE(parser->extack, PTR_ERR(hooks), NULL, "no room for more sites");
	hooks->entry = spec.function;
	change->hooks = hooks;
	return 0;
}

static int parse_hooks(const struct parser *parser, struct nlattr **table, struct xt_change *change)
{
	const int n_sites = parse_sites(parser, table[XTRACE_PROBE_A_SITES]);

	if (n_sites < 0)
		return n_sites;
	return xt_set_is_kernel(parser->set) ? parse_kernel_probe(parser, table, n_sites, change) :
					       parse_uprobe(parser, table, n_sites, change);
}

static int parse_probe(const struct parser *parser, const struct nlattr *item,
		       struct xt_change *change)
{
	struct nlattr *table[XTRACE_PROBE_A_MAX + 1];
	const int err =
		parse_item(table, XTRACE_PROBE_A_MAX, item, xt_probe_policy, parser->extack);

	if (err)
		return err;
	if (!table[XTRACE_PROBE_A_NUMBER] || !table[XTRACE_PROBE_A_LEVEL])
		return XT_REFUSE(parser->extack, -EINVAL, item,
				 "a probe needs a number and a level");
	change->number = nla_get_u32(table[XTRACE_PROBE_A_NUMBER]);
	change->level = nla_get_u8(table[XTRACE_PROBE_A_LEVEL]);
	if (table[XTRACE_PROBE_A_CAPTURES])
		change->captures = nla_get_u32(table[XTRACE_PROBE_A_CAPTURES]);
	if (change->captures && change->level <= XTRACE_LEVEL_COUNT)
		return XT_REFUSE(parser->extack, -EINVAL, item,
				 "only a timed probe takes captures");
	if (table[XTRACE_PROBE_A_RETURN_OFFSET] && !table[XTRACE_PROBE_A_RETURN_CODE])
		return XT_REFUSE(parser->extack, -EINVAL, item, "a return probe needs a code");

	if (change->level == XTRACE_LEVEL_OFF ||
	    xt_set_level(parser->set, change->number) != XTRACE_LEVEL_OFF) {
		if (table[XTRACE_PROBE_A_SITES] || table[XTRACE_PROBE_A_RETURN_CODE] ||
		    table[XTRACE_PROBE_A_SLEDS])
			return XT_REFUSE(parser->extack, -EINVAL, item,
					 "only a probe that is being turned on takes sites");
		return 0;
	}
	/* The client cannot know when a probe has turned itself off. */
	if (!table[XTRACE_PROBE_A_SITES] && xt_set_is_kernel(parser->set) &&
	    xa_load(&parser->set->probes, change->number)) {
		change->refusal = -ERANGE;
		return 0;
	}
	if (!table[XTRACE_PROBE_A_SITES])
		return XT_REFUSE(parser->extack, -EINVAL, item, "a probe that is off needs sites");
	return parse_hooks(parser, table, change);
}

static int parse_probes(const struct parser *parser, const struct nlattr *array,
			struct xt_batch *batch)
{
	const struct nlattr *item;
	int left;

	nla_for_each_nested(item, array, left) {
		struct xt_change *change = &batch->changes[batch->count++];
		const int err = parse_probe(parser, item, change);

		if (err)
			return err;
		if (batch->count > 1 && change->number <= change[-1].number)
			return XT_REFUSE(parser->extack, -EINVAL, item, "probe numbers must rise");
	}
	return 0;
}

static int open_file(struct parser *parser, const struct nlattr *attribute)
{
	if (!attribute)
		return 0;
	if (xt_set_is_kernel(parser->set))
		return XT_REFUSE(parser->extack, -EINVAL, attribute, "a kernel set takes no file");
	parser->file = fget(nla_get_u32(attribute));
	if (!parser->file || !(parser->file->f_mode & FMODE_READ) ||
	    !S_ISREG(file_inode(parser->file)->i_mode) || !parser->file->f_op->mmap)
		return XT_REFUSE(parser->extack, -EBADF, attribute,
				 "not a regular file that can be read and mapped");
	return 0;
}

static int find_load(struct parser *parser, const struct nlattr *attribute)
{
	if (!attribute)
		return 0;
	if (!xt_set_is_kernel(parser->set))
		return XT_REFUSE(parser->extack, -EINVAL, attribute,
				 "only a kernel set takes a load");
	parser->module = xt_load_module(nla_get_u32(attribute));
	return parser->module ? 0 :
				XT_REFUSE(parser->extack, -ESTALE, attribute,
					  "that load has gone, or never was");
}

int xt_batch_parse(struct xt_batch *batch, struct xt_set *set, struct genl_info *info)
{
	const struct nlattr *array = info->attrs[XTRACE_A_PROBES];
	struct parser parser = { .set = set, .extack = info->extack };
	int count, err;

	*batch = (struct xt_batch){};
	if (!array)
		return XT_REFUSE(info->extack, -EINVAL, NULL, "the probes are missing");
	count = count_items(array, XTRACE_MAX_BATCH, info->extack);
	if (count < 0)
		return count;
	batch->changes = kvcalloc(count, sizeof(*batch->changes), GFP_KERNEL);
	parser.sites = kvmalloc_array(XTRACE_MAX_PROBE_SITES, sizeof(*parser.sites), GFP_KERNEL);
	if (!batch->changes || !parser.sites)
		err = -ENOMEM;
	else
		err = open_file(&parser, info->attrs[XTRACE_A_FILE])	     ?:
			      find_load(&parser, info->attrs[XTRACE_A_LOAD]) ?:
			      parse_probes(&parser, array, batch);
	if (parser.file)
		fput(parser.file);
	kvfree(parser.sites);
	return err;
}

void xt_batch_release(struct xt_batch *batch)
{
	for (unsigned int i = 0; i < batch->count; i++) {
		struct xt_hooks *hooks = batch->changes[i].hooks;

		if (hooks)
			hooks->ops->free(hooks);
	}
	kvfree(batch->changes);
}
