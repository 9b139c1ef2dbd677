// SPDX-License-Identifier: GPL-2.0
/* Searches of code for byte patterns, which are far quicker than decoding it. */
#include <endian.h>
#include <string.h>

#include "arch/x86_64/ops.h"

#define CALL 0xe8
#define JUMP 0xe9
#define SHORT_JUMP 0xeb
#define ESCAPE 0x0f
#define LONG_JCC 0x80
#define SHORT_JCC 0x70
#define LOOP 0xe0
#define LEA 0x8d
#define MODRM_RIP_MASK 0xc7
#define MODRM_RIP 0x05
#define LANES 16
#define LANE_BITS UINT64_C(0x0101010101010101)

/* The compiler's own vectors, since any host reads these files. */
typedef uint8_t lanes __attribute__((vector_size(LANES)));

static void report_at(const uint8_t *code, size_t size, size_t at, uint64_t address,
		      reference_fn *report, void *context)
{
	enum reference_kind kind = REFERENCE_JUMP;
	size_t end = at + 2 + sizeof(int32_t);
	int32_t distance;

	if (code[at] == CALL || code[at] == JUMP)
		end--;
	if (end > size)
		return;
	if (code[at] == CALL)
		kind = REFERENCE_CALL;
	else if (code[at] == LEA && (code[at + 1] & MODRM_RIP_MASK) == MODRM_RIP)
		kind = REFERENCE_ADDRESS;
	else if (code[at] != JUMP && (code[at] != ESCAPE || (code[at + 1] & 0xf0) != LONG_JCC))
		return;
	memcpy(&distance, code + end - sizeof(distance), sizeof(distance));
	report(context, address + at, address + end + (uint64_t)(int64_t)distance, kind);
}

static lanes matches(const uint8_t *code, uint8_t mask, uint8_t value)
{
	lanes bytes;

	memcpy(&bytes, code, sizeof(bytes));
	return (lanes)((bytes & mask) == value);
}

void x86_64_scan_far_references(const uint8_t *code, size_t size, uint64_t address,
				reference_fn *report, void *context)
{
	size_t at = 0;

	for (; at + LANES < size; at += LANES) {
		const uint8_t *first = code + at, *second = first + 1;
		const lanes any =
			matches(first, 0xfe, CALL) |
			(matches(first, 0xff, ESCAPE) & matches(second, 0xf0, LONG_JCC)) |
			(matches(first, 0xff, LEA) & matches(second, MODRM_RIP_MASK, MODRM_RIP));
		uint64_t words[LANES / sizeof(uint64_t)];

		memcpy(words, &any, sizeof(words));
		for (size_t i = 0; i < LANES; i += sizeof(*words))
			for (uint64_t found = le64toh(words[i / sizeof(*words)]) & LANE_BITS; found;
			     found &= found - 1)
				report_at(code, size, at + i + (size_t)__builtin_ctzll(found) / 8,
					  address, report, context);
	}
	for (; at < size; at++)
		report_at(code, size, at, address, report, context);
}

void x86_64_scan_near_references(const uint8_t *code, size_t size, uint64_t address,
				 reference_fn *report, void *context)
{
	for (size_t at = 0; at + 1 < size; at++)
		if (code[at] == SHORT_JUMP || (code[at] & 0xf0) == SHORT_JCC ||
		    (code[at] & 0xfc) == LOOP)
			report(context, address + at,
			       address + at + 2 + (uint64_t)(int64_t)(int8_t)code[at + 1],
			       REFERENCE_JUMP);
}

bool x86_64_code_is_signal_return(const uint8_t *code, size_t size)
{
	/* mov $SYS_rt_sigreturn, %rax; syscall */
	static const uint8_t restorer[] = { 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05 };

	return size >= sizeof(restorer) && memcmp(code, restorer, sizeof(restorer)) == 0;
}

bool x86_64_code_has_abort_signature(const uint8_t *code, size_t size)
{
	/* RSEQ_SIG as the operand of ud1, or of the no-op that older headers use. */
	static const uint8_t trap[] = { 0x0f, 0xb9, 0x3d, 0x53, 0x30, 0x05, 0x53 };
	static const uint8_t nop[] = { 0x0f, 0x1f, 0x05, 0x53, 0x30, 0x05, 0x53 };

	return memmem(code, size, trap, sizeof(trap)) || memmem(code, size, nop, sizeof(nop));
}
