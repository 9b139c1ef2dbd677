// SPDX-License-Identifier: GPL-2.0
/* Searches of code by masks. They cannot tell data from instructions, and so find too much. */
#include "arch/aarch64/encoding.h"
#include "arch/aarch64/plain.h"

#define REGISTERS 32
#define MOV_SIGRETURN 0xd2801168U   /* mov x8, #SYS_rt_sigreturn */
#define MOV_W_SIGRETURN 0x52801168U /* the same with w8 */
#define ABORT_SIGNATURE 0xd428bc00U /* RSEQ_SIG: brk #0x45e0 */

/*
 * An address takes an adrp and an add, which a compiler may put far apart. Each add is paired with
 * the last adrp into its register, whatever has happened to the register since.
 */
void aarch64_scan_far(const uint8_t *code, size_t size, uint64_t address, reference_fn *report,
		      void *context)
{
	uint64_t pages[REGISTERS];
	uint32_t known = 0;

	for (size_t at = -address % A64_SIZE; at + A64_SIZE <= size; at += A64_SIZE) {
		const uint32_t word = a64_read(code + at);
		const uint64_t source = address + at;

		if (a64_is_direct_branch(word)) {
			report(context, source, a64_target(word, source),
			       a64_is_bl(word) ? REFERENCE_CALL : REFERENCE_JUMP);
		} else if (a64_is_adr(word)) {
			report(context, source, a64_target(word, source), REFERENCE_ADDRESS);
		} else if (a64_is_adrp(word) && a64_rd(word) != A64_SP) {
			pages[a64_rd(word)] = a64_target(word, source);
			known |= 1U << a64_rd(word);
		} else if (a64_is_add_immediate(word) && (known >> a64_rn(word) & 1)) {
			report(context, source, pages[a64_rn(word)] + a64_immediate(word),
			       REFERENCE_ADDRESS);
			known &= ~(1U << a64_rd(word));
		}
	}
}

/* A no-op may come first, for unwinders that look up the address before a return address. */
bool aarch64_is_signal_return(const uint8_t *code, size_t size)
{
	const size_t at = size >= A64_SIZE && a64_read(code) == A64_NOP ? A64_SIZE : 0;

	return size >= at + A64_SIZE + A64_SIZE && a64_read(code + at + A64_SIZE) == A64_SVC &&
	       (a64_read(code + at) == MOV_SIGRETURN || a64_read(code + at) == MOV_W_SIGRETURN);
}

bool aarch64_has_abort_signature(const uint8_t *code, size_t size)
{
	for (size_t at = 0; at + A64_SIZE <= size; at += A64_SIZE)
		if (a64_read(code + at) == ABORT_SIGNATURE)
			return true;
	return false;
}
