/* SPDX-License-Identifier: GPL-2.0 */
/* The registers of a thread in a ptrace stop, and how to make it run a system call. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/user.h>

#define SYSCALL_ARGUMENTS 6

struct registers {
	struct user_regs_struct raw;
};

/* -ENOEXEC for a thread in another processor mode, such as a 32-bit one. */
int registers_get(pid_t tid, struct registers *registers);
int registers_set(pid_t tid, const struct registers *registers);

uint64_t registers_pc(const struct registers *registers);
void registers_set_pc(struct registers *registers, uint64_t pc);
uint64_t registers_sp(const struct registers *registers);
uint64_t registers_thread_pointer(const struct registers *registers);
void registers_set_thread_pointer(struct registers *registers, uint64_t pointer);

/* The system call that the thread is in or has just left, or -1. */
long registers_syscall(const struct registers *registers);
uint64_t registers_argument(const struct registers *registers, unsigned int index);
long registers_result(const struct registers *registers);
void registers_set_result(struct registers *registers, long result);

/* Where the thread will go on if its interrupted system call restarts; otherwise its PC. */
uint64_t registers_resume_pc(const struct registers *registers);

/* If the @size bytes of @code at the PC read the clock, do that for the thread and step past. */
bool registers_emulate_clock(struct registers *registers, const uint8_t *code, size_t size);

/* Whether the system call @number always makes a child that shares its parent's memory. */
bool syscall_is_vfork(long number);

/* The AUDIT_ARCH_ value that seccomp filters see. */
extern const uint32_t syscall_audit_arch;

/*
 * Code that makes one system call and then, if no tracer intervenes, puts back the signal mask and
 * the registers from its frame and resumes the thread. So a tracer may die at any point.
 */
extern const uint8_t injection_code[], injection_code_end[];
/* How far into that code the system call returns. */
extern const uint32_t injection_return_offset;

struct injection_frame {
	uint64_t address; /* on the thread's stack, clear of all that is live there */
	size_t size;
	uint64_t words[16];
};

void injection_frame_build(const struct registers *saved, uint64_t signal_mask,
			   struct injection_frame *frame);

/* Turn a copy of the saved registers into those that run the code at @code. */
void injection_prepare(struct registers *registers, uint64_t code,
		       const struct injection_frame *frame, long number,
		       const uint64_t arguments[SYSCALL_ARGUMENTS]);

/*
 * Whether the kernel's record of an interrupted context starts at @words, of which @count are
 * readable, and if so where that context was.
 */
bool signal_frame_parse(const uint64_t *words, size_t count, uint64_t *pc, uint64_t *sp);
