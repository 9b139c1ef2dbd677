/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * The generic netlink protocol of xtrace.ko.
 *
 * A socket is a client. It owns sets, each of which holds the probes of one process or of the
 * kernel. A probe is one function: a number, a counter, a level, and while it is on, its sites. All
 * that a client has made ends when its socket closes, and until then the module cannot be unloaded.
 *
 * Every command needs CAP_SYS_ADMIN in the initial user namespace (EPERM), and all but INFO need
 * XTRACE_GENL_VERSION in the header (EPROTONOSUPPORT). A command that fails changes nothing, and
 * says why in an extended acknowledgement. Unknown, repeated and missing attributes are refused.
 * Attributes are required unless they are in brackets below; those default to 0.
 *
 * XTRACE_CMD_INFO
 *	Reply: TRACEPOINT, the config of a PERF_TYPE_TRACEPOINT event that samples struct
 *	xtrace_record. ADDRESS, of a kernel function that each getppid() calls once, on which a
 *	client can measure what a probe costs; 0 if kernel.kptr_restrict hides addresses from it.
 *
 * XTRACE_CMD_SET_NEW: PIDFD, or FILE_WIDE, or KERNEL and [PIDFD]
 *	Reply: SET and CLIENT, as they appear in records. The set is bound to the address space that
 *	the process has now: it covers every thread and vfork child, no forked child, and nothing
 *	after exec. ESRCH if the process has exited. A FILE_WIDE set covers every address space but
 *	the sender's, present and future, and takes no RETURN_CODE. A KERNEL set covers kernel code:
 *	every call, or with PIDFD those that the process's threads make outside interrupts. Its
 *	events go to the client's rings, not to the tracepoint.
 *
 * XTRACE_CMD_SET_DEL: SET
 *	Removes the set with its probes. ENOENT if this client has no such set.
 *
 * XTRACE_CMD_ARM: SET, [FILE], [LOAD], PROBES
 *	Brings each probe to its level. PROBES is an array, by strictly rising number, of:
 *		NUMBER, LEVEL, [SITES], [RETURN_CODE], [RETURN_OFFSET], [CAPTURES]
 *	SITES is given exactly when a probe that is off is raised, and then FILE is too. It is an
 *	array, the entry first, of:
 *		OFFSET, [CODE], [EFFECT], [BASE], [SP_OFFSET], [CONDITION], [IS_EXIT]
 *	Sites at one offset act in the order given. RETURN_CODE allows XTRACE_LEVEL_RETURN. The
 *	return probe is set at RETURN_OFFSET, which must be the function's first instruction, or
 *	else at the entry, where the stack pointer must then be that of the call.
 *	CAPTURES needs a level that times, and replaces those that the probe had. A site that adds
 *	to the count sends the caller before its own record, and the arguments after it. An IS_EXIT
 *	site or a return probe sends the result before its own. The registers are read as they are
 *	at the site: the client must know that they hold those values there.
 *	Reply: RESULTS, an __s32 per probe: 0, or the negative errno for which it keeps its level.
 *	Lowering cannot fail, except to a level that a throttle has held the probe below. Changing
 *	between counting and timing does not disturb the count.
 *	A KERNEL set takes no FILE and no RETURN_OFFSET, and an OFFSET is an address: in the
 *	module that LOAD names (ESTALE once it has gone), or else in the kernel proper. A probe
 *	has one site, a function that ftrace knows, counts every call of it, and is timed at
 *	XTRACE_LEVEL_RETURN. Or it has SLEDS: its sites are XRay sleds of that module, and it is
 *	timed at XTRACE_LEVEL_TIME. A probe turns itself off, and keeps its count, when its code
 *	is freed: with its module, or after that module's init. Its result may be:
 *		ERANGE		the address is not, or no longer, in that module or kernel;
 *				or the probe has been on, is off, and is given no SITES
 *		ENOENT		ftrace does not know the function
 *		EEXIST		another probe of the set has the function
 *		EBUSY		kernel.ftrace_enabled is 0
 *		EINVAL		the probe does not have that level
 *		EOPNOTSUPP	this kernel can count the function, but not time it
 *		EFAULT		a sled's function reaches to the end of its module's code
 *
 * XTRACE_CMD_THROTTLE: SET, NUMBERS, [CEILING]
 *	Makes each probe work at no more than CEILING, which is XTRACE_LEVEL_OFF or _COUNT, or
 *	without one at its own level again. It keeps its level and its sites, and an ARM that
 *	names it ends the throttle. A probe that is off stays so. No handler is waited for: a
 *	uprobe's breakpoint leaves a process at its next hit, a sled's at once, and ftrace goes on
 *	calling a handler that does nothing.
 *	Reply: RESULTS, an __s32 per number: 0, or the negative errno for which it stays lower.
 *
 * XTRACE_CMD_COUNT: SET, NUMBERS
 *	Reply: COUNTS, a __u64 per number: the probe's calls since the set was made.
 *
 * XTRACE_CMD_MODULE: NAME, [FIRST]
 *	Reply: LOAD, which names this load of the module and no other, and SLEDS: the entries of its
 *	xray_instr_map by address, from number FIRST on. Only the last batch has fewer than
 *	XTRACE_MAX_SLEDS. ENOENT if it is not loaded, ERANGE if FIRST is more than it has entries.
 *	EACCES if it has some, and kernel.kptr_restrict hides their addresses from the sender.
 *
 * XTRACE_CMD_GATE: NAMES
 *	Replaces the list of modules that this client waits for; each is a glob pattern. When one
 *	comes, the client is sent XTRACE_CMD_NOTICE, and the module's init waits for ADMIT, for the
 *	socket to close or for XTRACE_GATE_MS. Its going is told too, with no wait. A notice that
 *	does not fit in the socket's buffer holds nothing back, and the socket reports ENOBUFS.
 *
 * XTRACE_CMD_ADMIT: LOAD
 *	Lets the module go on. ETIMEDOUT if it has stopped waiting, and so has run unseen.
 *
 * XTRACE_CMD_RINGS
 *	Reply: FILE, a new descriptor of the sender that maps the client's rings, and their shape:
 *	CPUS and SLOTS (see ring.h). They last until it is closed and unmapped, and hold the module
 *	as long. Without them, the events of KERNEL sets are discarded. EBUSY if the client has
 *	some. EOPNOTSUPP outside the initial pid namespace, whose ids the events bear.
 *
 * XTRACE_CMD_NOTICE, from the kernel: NAME, LOAD, [GOING]
 */
#ifndef _UAPI_XTRACE_NETLINK_H
#define _UAPI_XTRACE_NETLINK_H

#include <linux/types.h>

#define XTRACE_GENL_NAME "xtrace"
#define XTRACE_GENL_VERSION 6

/* Limits of the module as a whole (ENOSPC). */
#define XTRACE_MAX_SETS (1 << 14)
#define XTRACE_MAX_KERNEL_SETS (1 << 10)
#define XTRACE_MAX_PROBES (1 << 20)
#define XTRACE_MAX_SITES (1 << 21)
#define XTRACE_MAX_SLED_SITES (1 << 16) /* kprobes has 64 buckets, and searches one per hit */

/* Timed kernel calls in progress at once: the module's parameter return_pool. */
#define XTRACE_DEFAULT_RETURNS (1 << 15)
#define XTRACE_MAX_RETURNS (1 << 18)

/* Limits of a request (ERANGE). */
#define XTRACE_MAX_NUMBER ((1 << 18) - 1)
#define XTRACE_MAX_CODE 63
#define XTRACE_MAX_PROBE_SITES 1024
#define XTRACE_MAX_BATCH 2048 /* probes or numbers */
#define XTRACE_MAX_SLEDS 512  /* in a reply: an attribute holds less than 64 KiB */
#define XTRACE_MAX_PATTERN 255
#define XTRACE_MAX_NAMES 256

/* The longest that a module's load waits for a client. */
#define XTRACE_GATE_MS 10000

enum xtrace_command {
	XTRACE_CMD_UNSPEC,
	XTRACE_CMD_INFO,
	XTRACE_CMD_SET_NEW,
	XTRACE_CMD_SET_DEL,
	XTRACE_CMD_ARM,
	XTRACE_CMD_COUNT,
	XTRACE_CMD_MODULE,
	XTRACE_CMD_GATE,
	XTRACE_CMD_ADMIT,
	XTRACE_CMD_NOTICE,
	XTRACE_CMD_RINGS,
	/* See patch.h. */
	XTRACE_CMD_HOLD,
	XTRACE_CMD_THREADS,
	XTRACE_CMD_MAP,
	XTRACE_CMD_UNMAP,
	XTRACE_CMD_STAGE,
	XTRACE_CMD_COMMIT,
	XTRACE_CMD_RELEASE,

	XTRACE_CMD_THROTTLE,
};

enum xtrace_attribute {
	XTRACE_A_UNSPEC,
	XTRACE_A_TRACEPOINT, /* u32 */
	XTRACE_A_CLIENT,     /* u32 */
	XTRACE_A_SET,	     /* u32 */
	XTRACE_A_PIDFD,	     /* u32: a descriptor of the sender */
	XTRACE_A_FILE,	     /* u32: a descriptor of the sender, of a regular file, readable */
	XTRACE_A_PROBES,     /* nested array of enum xtrace_probe_attribute */
	XTRACE_A_RESULTS,    /* binary: __s32[] */
	XTRACE_A_NUMBERS,    /* binary: __u32[] */
	XTRACE_A_COUNTS,     /* binary: __u64[], aligned to 4 bytes only */
	XTRACE_A_FILE_WIDE,  /* flag */
	XTRACE_A_KERNEL,     /* flag */
	XTRACE_A_LOAD,	     /* u32 */
	XTRACE_A_NAME,	     /* string: of a module */
	XTRACE_A_FIRST,	     /* u32 */
	XTRACE_A_SLEDS,	     /* binary: struct xtrace_sled[], aligned to 4 bytes only */
	XTRACE_A_NAMES,	     /* nested array of strings, perhaps empty */
	XTRACE_A_GOING,	     /* flag */
	XTRACE_A_CPUS,	     /* u32 */
	XTRACE_A_SLOTS,	     /* u32: a power of two */
	XTRACE_A_HOLD,	     /* u32 */
	XTRACE_A_THREADS,    /* binary: struct xtrace_thread[], aligned to 4 bytes only */
	XTRACE_A_REGION,     /* u8: enum xtrace_region */
	XTRACE_A_SIZE,	     /* u64 */
	XTRACE_A_ADDRESS,    /* u64 */
	XTRACE_A_PATCHES,    /* binary: struct xtrace_patch[], aligned to 4 bytes only */
	XTRACE_A_SYNCS,	     /* u32 */
	XTRACE_A_PAD,
	XTRACE_A_UPROBED, /* flag */
	XTRACE_A_CEILING, /* u8: enum xtrace_level */
	XTRACE_A_MAX = XTRACE_A_CEILING
};

enum xtrace_probe_attribute {
	XTRACE_PROBE_A_UNSPEC,
	XTRACE_PROBE_A_NUMBER,	      /* u32 */
	XTRACE_PROBE_A_LEVEL,	      /* u8: enum xtrace_level */
	XTRACE_PROBE_A_SITES,	      /* nested array of enum xtrace_site_attribute */
	XTRACE_PROBE_A_RETURN_CODE,   /* u8: the code of the return probe's records */
	XTRACE_PROBE_A_RETURN_OFFSET, /* u64: of an instruction in the file */
	XTRACE_PROBE_A_SLEDS,	      /* flag */
	XTRACE_PROBE_A_CAPTURES,      /* u32: a bit for each enum xtrace_capture */
	XTRACE_PROBE_A_MAX = XTRACE_PROBE_A_CAPTURES
};

enum xtrace_site_attribute {
	XTRACE_SITE_A_UNSPEC,
	XTRACE_SITE_A_OFFSET,	 /* u64: of an instruction in the file */
	XTRACE_SITE_A_CODE,	 /* u8: copied to the site's records */
	XTRACE_SITE_A_EFFECT,	 /* u8: enum xtrace_effect */
	XTRACE_SITE_A_BASE,	 /* u8: enum xtrace_base */
	XTRACE_SITE_A_SP_OFFSET, /* s32: stack pointer at the function's entry = base + this */
	XTRACE_SITE_A_CONDITION, /* u16: 0 for always, or 1 plus the processor's condition code */
	XTRACE_SITE_A_IS_EXIT,	 /* flag: a return probe stands in for the site */
	XTRACE_SITE_A_MAX = XTRACE_SITE_A_IS_EXIT
};

enum xtrace_level {
	XTRACE_LEVEL_OFF,
	XTRACE_LEVEL_COUNT,  /* only the sites that have an effect are probed */
	XTRACE_LEVEL_TIME,   /* every site is, and sends records */
	XTRACE_LEVEL_RETURN, /* the same, with a return probe in place of the exit sites */
};

/* What a site does to its probe's counter. */
enum xtrace_effect {
	XTRACE_EFFECT_NONE,
	XTRACE_EFFECT_ADD,
	XTRACE_EFFECT_SUBTRACT, /* for a jump back to the entry, which is no call */
};

enum xtrace_capture {
	XTRACE_CAPTURE_ARGUMENTS = 6, /* how many: they are numbered from 0 */
	XTRACE_CAPTURE_RESULT = XTRACE_CAPTURE_ARGUMENTS,
	XTRACE_CAPTURE_CALLER,
	XTRACE_CAPTURES
};

/* The codes of captures' records, and what those have in place of a stack pointer. */
enum xtrace_capture_code {
	XTRACE_CODE_VALUE_HIGH = 4, /* a value's upper 32 bits, unless they are 0 */
	XTRACE_CODE_VALUE,	    /* its lower 32 bits, with the enum xtrace_capture above them */
	XTRACE_CODE_CALLER,	    /* the return address */
};

enum xtrace_base {
	XTRACE_BASE_SP,
	XTRACE_BASE_FP,
};

struct xtrace_sled {
	__u64 address;
	__u64 function;
	__u8 kind;	/* as in the map */
	__u8 bytes[47]; /* the code at @address, as it is without probes */
};

#endif
