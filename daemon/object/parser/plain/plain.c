// SPDX-License-Identifier: GPL-2.0
#include "object/parser/plain/plain.h"

#include "object/parser/plain/body.h"
#include "object/parser/tail.h"

struct plain {
	struct layout layout;
	bool surveyed; /* the layout has its pointers and references */
	struct extents thunks;
	struct body body; /* of the function in hand */
};

int plain_open(struct binary *binary, struct plain **opened, struct extents *extents)
{
	struct plain *plain = calloc(1, sizeof(*plain));

	*opened = plain;
	if (!plain || binary_read_relocations(binary) < 0 ||
	    tail_find_thunks(binary, &plain->thunks) < 0 || layout_read(binary, &plain->layout) < 0)
		return -ENOMEM;
	plain->body.layout = &plain->layout;
	plain->body.thunks = &plain->thunks;
	for (size_t i = 0; i < plain->layout.pieces.count; i++) {
		const struct piece *piece = &plain->layout.pieces.items[i];

		if (ARRAY_PUSH(extents,
			       (struct extent){ piece->address, piece->end - piece->address }) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Most files of a process have no function that is wanted, and are spared this. */
static int survey(struct plain *plain)
{
	if (plain->surveyed)
		return 0;
	plain->surveyed = true;
	return layout_find_pointers(&plain->layout) ?: layout_find_references(&plain->layout);
}

static struct piece *piece_of(const struct plain *plain, const struct candidate *candidate)
{
	struct piece *piece = piece_at(&plain->layout, candidate->address);

	return piece && piece->address == candidate->address ? piece : NULL;
}

int plain_drop_parts(struct plain *plain, struct catalog *catalog)
{
	size_t kept = 0;

	for (size_t i = 0; i < catalog->count; i++) {
		struct piece *piece = piece_of(plain, &catalog->items[i]);

		if (piece && (survey(plain) < 0 || piece_find_owner(&plain->layout, piece) < 0))
			return -ENOMEM;
		if (!piece || !piece->owner)
			catalog->items[kept++] = catalog->items[i];
	}
	catalog->count = kept;
	return 0;
}

static enum obstacle find_entry_obstacle(const struct layout *layout, const struct piece *piece)
{
	const struct bytes code = binary_code(layout->binary, piece->address);
	const enum frame_state state =
		unwind_frame_state(layout->binary->isa, layout->cfi, piece->address);

	if ((piece->unwind && piece->unwind->signal_frame) ||
	    layout->binary->isa->decode->is_signal_return(code.data, code.size))
		return OBSTACLE_SIGNAL_RETURN;
	if (piece->owner || state == FRAME_BUILT || state == FRAME_OUTERMOST ||
	    piece->address == layout->entry_point)
		return OBSTACLE_NOT_CALLED;
	return OBSTACLE_NONE;
}

static bool is_restartable(const struct body *body)
{
	for (size_t i = 0; i < body->pieces.count; i++) {
		const struct piece *piece = body->pieces.items[i];

		if (piece->restartable ||
		    body_isa(body)->decode->has_abort_signature(body_bytes(body, piece->address),
								piece->end - piece->address))
			return true;
	}
	return false;
}

/* A compiler's entry still counts the function, and its exits are believed if it made any. */
static int give_up(struct plan *plan, enum obstacle obstacle)
{
	if (!plan->sites.count || plan->sites.items[0].role != SITE_ENTRY)
		return plan_refuse(plan, obstacle);
	if (plan->sites.count == 1)
		plan->obstacle = OBSTACLE_EXITS_UNKNOWN;
	return 0;
}

int plain_complete(struct plain *plain, const struct candidate *candidate, struct plan *plan)
{
	struct piece *piece = piece_of(plain, candidate);
	struct body *body = &plain->body;
	enum obstacle obstacle;
	int r;

	plan->obstacle = OBSTACLE_NONE;
	if (!piece)
		return give_up(plan, OBSTACLE_NO_EXTENT);
	if (survey(plain) < 0 || piece_find_owner(&plain->layout, piece) < 0)
		return -ENOMEM;
	obstacle = find_entry_obstacle(&plain->layout, piece);
	if (obstacle != OBSTACLE_NONE)
		return give_up(plan, obstacle);
	r = body_read(body, piece);
	if (r < 0)
		return r == -EILSEQ ? give_up(plan, OBSTACLE_UNDECODABLE) : r;
	if (is_restartable(body))
		return give_up(plan, OBSTACLE_RESTARTABLE);
	if (body_borrows_frame(body))
		return give_up(plan, OBSTACLE_NOT_CALLED);
	return body_add_sites(body, plan) ?: body_add_windows(body, plan);
}
