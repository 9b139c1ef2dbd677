/* SPDX-License-Identifier: GPL-2.0 */
/* The members of aarch64_decode_ops that have files of their own. */
#pragma once

#include "arch/decode.h"

/* effects.c. Bit 31 stands for sp; the zero register has none. */
uint32_t aarch64_registers_written(uint32_t word);
void aarch64_track_stack(const uint8_t *code, struct stack_depths *depths);

/* indirect.c */
struct indirect aarch64_trace_indirect(const uint8_t *code, const struct instruction *first,
				       const struct instruction *jump);

/* scan.c */
void aarch64_scan_far(const uint8_t *code, size_t size, uint64_t address, reference_fn *report,
		      void *context);
bool aarch64_is_signal_return(const uint8_t *code, size_t size);
bool aarch64_has_abort_signature(const uint8_t *code, size_t size);
