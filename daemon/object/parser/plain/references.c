// SPDX-License-Identifier: GPL-2.0
/*
 * The references from one piece of code to another. A scan of the bytes finds all that may be one,
 * and only those into a piece of interest are then checked by decoding.
 */
#include "object/parser/plain/layout.h"

struct scan {
	struct layout *layout;
	struct references *found;
	const struct piece *piece; /* far: the first that ends after the source; near: the target */
	const struct extent *text; /* far: the one being scanned */
	bool failed;
};

static bool in_texts(const struct scan *scan, uint64_t address)
{
	const struct extents *texts = &scan->layout->texts;
	size_t after;

	if (address - scan->text->address < scan->text->size)
		return true;
	after = FIRST_AT_OR_AFTER(texts, address + 1);
	return after && address - texts->items[after - 1].address < texts->items[after - 1].size;
}

static void note_far(void *context, uint64_t source, uint64_t target, enum reference_kind kind)
{
	struct scan *scan = context;
	struct layout *layout = scan->layout;
	const struct piece *last = &layout->pieces.items[layout->pieces.count - 1];

	if (target - layout->low >= layout->span)
		return;
	if (kind != REFERENCE_JUMP && layout_test(layout, layout->starts, target)) {
		layout_set(layout, layout->pointed, target);
		return;
	}
	while (scan->piece < last && scan->piece->end <= source)
		scan->piece++;
	if (MIN(source, target) >= scan->piece->address && MAX(source, target) < scan->piece->end)
		return;
	if (in_texts(scan, target))
		scan->failed |=
			ARRAY_PUSH(scan->found, (struct reference){ target, source, kind }) < 0;
}

int layout_find_references(struct layout *layout)
{
	struct scan scan = { .layout = layout,
			     .found = &layout->far,
			     .piece = layout->pieces.items };

	for (size_t i = 0; layout->pieces.count && i < layout->texts.count; i++) {
		scan.text = &layout->texts.items[i];
		layout->binary->isa->decode->scan_far(
			binary_code(layout->binary, scan.text->address).data, scan.text->size,
			scan.text->address, note_far, &scan);
	}
	SORT(&layout->far, compare_addresses);
	return scan.failed ? -ENOMEM : 0;
}

static void sweep(struct layout *layout, struct piece *piece)
{
	const uint8_t *code = binary_code(layout->binary, piece->address).data;
	struct instruction instruction;

	piece->swept = true;
	for (uint64_t at = piece->address; at < piece->end; at += instruction.length) {
		if (!layout->binary->isa->decode->instruction(code + (at - piece->address),
							      piece->end - at, at, &instruction)) {
			piece->undecodable = true;
			return;
		}
		layout_set(layout, layout->boundaries, at);
	}
}

/* Where decoding cannot tell, it is taken to be real. */
static bool is_real(struct layout *layout, const struct reference *reference)
{
	struct piece *piece = piece_at(layout, reference->source);
	uint64_t start = reference->source;
	struct instruction instruction;
	struct bytes code;

	/* Where instructions have one size, the scan has decoded them. */
	if (layout->binary->isa->decode->track_stack)
		return !layout_is_data(layout, start, 1);
	if (piece && !piece->swept)
		sweep(layout, piece);
	if (!piece || piece->undecodable)
		return true;
	while (!layout_test(layout, layout->boundaries, start))
		start--;
	code = binary_code(layout->binary, start);
	return layout->binary->isa->decode->instruction(code.data, code.size, start,
							&instruction) &&
	       instruction.target == reference->target &&
	       (instruction.operand == OPERAND_CODE || instruction.operand == OPERAND_ADDRESS);
}

static void note_checked(void *context, uint64_t source, uint64_t target, enum reference_kind kind)
{
	const struct reference reference = { target, source, kind };
	struct scan *scan = context;

	if (target >= scan->piece->address && target < scan->piece->limit &&
	    is_real(scan->layout, &reference))
		scan->failed |= ARRAY_PUSH(scan->found, reference) < 0;
}

static void scan_near(struct scan *scan, uint64_t from, uint64_t to)
{
	const struct extents *texts = &scan->layout->texts;

	for (size_t i = MAX(FIRST_AT_OR_AFTER(texts, from), 1) - 1;
	     i < texts->count && texts->items[i].address < to; i++) {
		const uint64_t start = MAX(from, texts->items[i].address);
		const uint64_t end = MIN(to, texts->items[i].address + texts->items[i].size);

		if (start < end)
			scan->layout->binary->isa->decode->scan_near(
				binary_code(scan->layout->binary, start).data, end - start, start,
				note_checked, scan);
	}
}

int references_into(struct layout *layout, const struct piece *piece, struct references *found)
{
	const uint64_t reach = (uint64_t)layout->binary->isa->decode->rules->short_reach +
			       layout->binary->isa->decode->rules->short_jump_size;
	struct scan scan = { .layout = layout, .found = found, .piece = piece };
	const struct references *far = &layout->far;

	found->count = 0;
	for (size_t i = FIRST_AT_OR_AFTER(far, piece->address);
	     i < far->count && far->items[i].target < piece->limit; i++) {
		const struct reference *reference = &far->items[i];

		/* Whoever jumps to the start of what is known to be a function does not matter. */
		if (reference->target != piece->address || !piece->named)
			note_checked(&scan, reference->source, reference->target, reference->kind);
	}
	if (!layout->binary->isa->decode->scan_near)
		return scan.failed ? -ENOMEM : 0;
	scan_near(&scan, piece->address - MIN(piece->address, reach), piece->address);
	scan_near(&scan, piece->end, piece->limit + reach);
	return scan.failed ? -ENOMEM : 0;
}
