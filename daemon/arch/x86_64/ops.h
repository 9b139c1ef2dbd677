/* SPDX-License-Identifier: GPL-2.0 */
/* The parts of this processor's struct isa. */
#pragma once

#include "arch/isa.h"

extern const struct isa x86_64_isa;
extern const struct decode_ops x86_64_decode_ops;
extern const struct hook_ops x86_64_hook_ops;
extern const struct sled_ops x86_64_sled_ops;
extern const struct linkage_ops x86_64_linkage_ops;
extern const struct trap_ops x86_64_trap_ops;

/* Those of decode_ops that have files of their own. */
bool x86_64_instruction_moves_stack(const uint8_t *code, const struct instruction *instruction);
uint64_t x86_64_instruction_written_registers(const uint8_t *code,
					      const struct instruction *instruction);
struct indirect x86_64_indirect_trace(const uint8_t *code, const struct instruction *first,
				      const struct instruction *jump);
bool x86_64_distance_table_read(const uint8_t *table, size_t size, uint64_t address, size_t index,
				uint64_t *target);
void x86_64_scan_far_references(const uint8_t *code, size_t size, uint64_t address,
				reference_fn *report, void *context);
void x86_64_scan_near_references(const uint8_t *code, size_t size, uint64_t address,
				 reference_fn *report, void *context);
bool x86_64_code_is_signal_return(const uint8_t *code, size_t size);
bool x86_64_code_has_abort_signature(const uint8_t *code, size_t size);
