// SPDX-License-Identifier: GPL-2.0
/* Searches of code for byte patterns, which are far quicker than decoding it. */
#include <emmintrin.h>
#include <string.h>

#include "arch/decode.h"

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
#define LANES sizeof(__m128i)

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

static __m128i matches(__m128i bytes, uint8_t mask, uint8_t value)
{
	return _mm_cmpeq_epi8(_mm_and_si128(bytes, _mm_set1_epi8((char)mask)),
			      _mm_set1_epi8((char)value));
}

void scan_far_references(const uint8_t *code, size_t size, uint64_t address, reference_fn *report,
			 void *context)
{
	size_t at = 0;

	for (; at + LANES < size; at += LANES) {
		const __m128i first = _mm_loadu_si128((const __m128i *)(code + at));
		const __m128i second = _mm_loadu_si128((const __m128i *)(code + at + 1));
		const __m128i branches = _mm_and_si128(matches(first, 0xff, ESCAPE),
						       matches(second, 0xf0, LONG_JCC));
		const __m128i addresses = _mm_and_si128(matches(first, 0xff, LEA),
							matches(second, MODRM_RIP_MASK, MODRM_RIP));
		unsigned int found = (unsigned int)_mm_movemask_epi8(_mm_or_si128(
			matches(first, 0xfe, CALL), _mm_or_si128(branches, addresses)));

		for (; found; found &= found - 1)
			report_at(code, size, at + (size_t)__builtin_ctz(found), address, report,
				  context);
	}
	for (; at < size; at++)
		report_at(code, size, at, address, report, context);
}

void scan_near_references(const uint8_t *code, size_t size, uint64_t address, reference_fn *report,
			  void *context)
{
	for (size_t at = 0; at + 1 < size; at++)
		if (code[at] == SHORT_JUMP || (code[at] & 0xf0) == SHORT_JCC ||
		    (code[at] & 0xfc) == LOOP)
			report(context, address + at,
			       address + at + 2 + (uint64_t)(int64_t)(int8_t)code[at + 1],
			       REFERENCE_JUMP);
}

bool code_is_signal_return(const uint8_t *code, size_t size)
{
	/* mov $SYS_rt_sigreturn, %rax; syscall */
	static const uint8_t restorer[] = { 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05 };

	return size >= sizeof(restorer) && memcmp(code, restorer, sizeof(restorer)) == 0;
}

bool code_has_abort_signature(const uint8_t *code, size_t size)
{
	/* RSEQ_SIG as the operand of ud1, or of the no-op that older headers use. */
	static const uint8_t trap[] = { 0x0f, 0xb9, 0x3d, 0x53, 0x30, 0x05, 0x53 };
	static const uint8_t nop[] = { 0x0f, 0x1f, 0x05, 0x53, 0x30, 0x05, 0x53 };

	return memmem(code, size, trap, sizeof(trap)) || memmem(code, size, nop, sizeof(nop));
}
