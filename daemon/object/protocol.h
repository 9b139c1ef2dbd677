/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the daemon asks a parser child. A child answers one question and ends. Matching happens in
 * the child too, so demangling stays there, and only the chosen functions are decoded and sent.
 *
 * A question is its enum question, the file's label, and its arguments. An answer is 0 and the
 * result, or an errno, a cause and a remedy. "x..." is a count and that many of x.
 *
 *   QUESTION_INFO                            has DWARF, debuglink, build id, traits, origins,
 *                                            e_machine, segment...
 *   QUESTION_DEBUG                           nothing, if the debug file is of this build
 *   QUESTION_SELECT   debug file's key, is a program, pattern..., exclude...
 *                                            remarks, a 0 or 1 for each pattern, function...
 *   QUESTION_SUGGEST  pattern                (distance, name)...
 *
 *   remarks:  note..., struct ifunc_choice..., (address, name, reason)... of functions without code
 *   segment:  address, offset, file size, memory size, executable
 *   function: address, size, line, origin, obstacle, name, file, symbol..., struct site...,
 *             struct window..., (address, import)..., inlined, inlined into...
 *
 * An absent text is sent as an empty one.
 */
#pragma once

#include <stdint.h>
#include <sys/socket.h>

#define PARSER_ARGUMENT "--parse-object"
#define SERVER_CONTROL_FD 0

/* A child's descriptors, in the order in which the fork server gets them. The last may be absent.
 */
enum {
	PARSER_FILE_FD,
	PARSER_SOCKET_FD,
	PARSER_DEBUG_FD,
	PARSER_FDS,
};

union fd_space {
	char bytes[CMSG_SPACE(PARSER_FDS * sizeof(int))];
	struct cmsghdr header;
};

/* The fork server's reply. */
struct child_end {
	int failure; /* the errno for which there was no child, or 0 */
	int status;  /* as from wait() */
};

#define PARSER_SECONDS 60
#define PARSER_MEMORY_MAX (UINT64_C(2) << 30) /* besides the mapped file */
#define QUESTION_SIZE_MAX (16U << 20)
#define ANSWER_SIZE_MAX (256U << 20)

#define TEXT_MAX (1U << 20) /* a name or a path */
#define BUILD_ID_MAX 64	    /* bytes */
#define SEGMENTS_MAX 256
#define ADDRESS_MAX (UINT64_C(1) << 62) /* so that an address plus a size never wraps */

#define CHOICES_MAX 16384
#define CODELESS_MAX 256

/* A function that is wanted if the pointer at @slot leads to it; in any case if @slot is 0. */
struct ifunc_choice {
	uint64_t function;
	uint64_t slot;
};

enum question {
	QUESTION_INFO,
	QUESTION_DEBUG,
	QUESTION_SELECT,
	QUESTION_SUGGEST,
};

/* What keeps a function from being counted or timed. The daemon has the words for each. */
enum obstacle {
	OBSTACLE_NONE,
	OBSTACLE_INLINED_CALL,
	OBSTACLE_BAD_ENTRY_SLED,
	OBSTACLE_BAD_EXIT_SLED,
	OBSTACLE_NO_EXTENT,
	OBSTACLE_UNDECODABLE,
	OBSTACLE_NOT_CALLED,
	OBSTACLE_SIGNAL_RETURN,
	OBSTACLE_RESTARTABLE,
	OBSTACLE_ODD_LOOP,
	OBSTACLE_EXITS_UNKNOWN,
	OBSTACLE_SHARED_CODE,
	OBSTACLE_ODD_EXIT,
	OBSTACLE_FRAMELESS_CALL,
	OBSTACLE_EXCLUSIVE_ENTRY,
	OBSTACLE_EXCLUSIVE_EXIT,
	OBSTACLE_COUNT,
};
