// SPDX-License-Identifier: GPL-2.0
#include "object/parser/sleds.h"

#include <errno.h>

/* Only alignment and a landing mark come before an entry sled. */
#define ENTRY_OFFSET_MAX 16

/*
 * The map is believed only on whether a sled is an entry, which its bytes do not tell. The stack
 * is as the caller left it at every sled.
 */
int sled_read(const struct isa *isa, const struct listed_sled *sled, const uint8_t *code,
	      size_t size, struct site *site, struct window *window, struct jump *jump)
{
	enum sled_form form;

	*site = (struct site){ .address = sled->address,
			       .trap_address = sled->address,
			       .base = SITE_BASE_SP };
	if (sled->kind > MAP_ENTRY_WITH_ARGUMENT ||
	    isa->sled->decode(code, size, sled->address, &form, window) < 0)
		return -EILSEQ;
	if (sled_kind_is_entry(sled->kind)) {
		if (form == SLED_RETURN || sled->address - sled->function > ENTRY_OFFSET_MAX)
			return -EILSEQ;
		site->role = SITE_ENTRY;
	} else if (form != SLED_SKIP) {
		site->role = SITE_EXIT;
	} else {
		if (isa->sled->decode_tail(code, size, sled->address, jump) < 0)
			return -EILSEQ;
		site->role = SITE_TAIL_UNKNOWN;
		site->condition = jump->condition;
	}
	return 0;
}
