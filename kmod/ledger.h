/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Every version that a hold has given to each address, with the original. A forked child may have
 * any of them. A ledger's patches never change once it is shared, so reading them takes no lock.
 */
#ifndef XTRACE_LEDGER_H
#define XTRACE_LEDGER_H

#include <linux/refcount.h>

#include <xtrace/patch.h>

struct xt_entry {
	struct xtrace_patch patch; /* its old bytes are the original */
	u64 origin;		   /* tells the file and offset from what is mapped there later */
	bool stands;		   /* in the hold's own process, under whose mmap lock it changes */
};

struct xt_ledger {
	refcount_t users;
	size_t count;
	struct xt_entry entries[]; /* by address */
};

/* Whether the ledgers together would stay within XTRACE_MAX_PATCHES with @count more entries. */
bool xt_ledger_has_room(size_t count);

/* A new ledger with the entries of @old, which may be NULL, and the sorted @added. */
struct xt_ledger *xt_ledger_merge(const struct xt_ledger *old, const struct xt_entry *added,
				  size_t count);

/* These take NULL. */
struct xt_ledger *xt_ledger_get(struct xt_ledger *ledger);
void xt_ledger_put(struct xt_ledger *ledger);

/* The entry after @previous, or else the first, at @address. */
const struct xt_entry *xt_ledger_next(const struct xt_ledger *ledger, u64 address,
				      const struct xt_entry *previous);

/* Note that the new bytes of @patch are the version that stands at its address, if they are one. */
void xt_ledger_mark(struct xt_ledger *ledger, const struct xtrace_patch *patch);

/* The entry after @previous, or else the first, that has made @bytes at the place of @patch. */
const struct xt_entry *xt_ledger_find(const struct xt_ledger *ledger,
				      const struct xtrace_patch *patch, const u8 *bytes,
				      const struct xt_entry *previous);

#endif
