// SPDX-License-Identifier: GPL-2.0
#include "engine/bpf/multi.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/macro.h"

#define MULTI_RETURN 1U

/* The part of union bpf_attr that BPF_LINK_CREATE reads for such a link. */
struct multi_attr {
	uint32_t program, target, attach_type, link_flags;
	uint64_t path, offsets, reference_offsets, cookies;
	uint32_t count, flags, pid, unused;
};

static int create_link(int program, const char *path, const struct uprobes *uprobes,
		       const uint64_t *cookies, pid_t pid)
{
	const struct multi_attr attr = {
		.program = (uint32_t)program,
		.attach_type = MULTI_ATTACH_TYPE,
		.path = (uintptr_t)path,
		.offsets = (uintptr_t)uprobes->offsets,
		.cookies = (uintptr_t)cookies,
		.count = uprobes->count,
		.flags = uprobes->at_return ? MULTI_RETURN : 0,
		.pid = (uint32_t)pid,
	};
	const int link = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &attr, sizeof(attr));

	return link < 0 ? -errno : link;
}

bool multi_is_supported(void)
{
	static const struct bpf_insn nothing[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0 },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	static const uint64_t offset;
	const struct uprobes one = { .offsets = &offset, .count = 1 };
	const struct bpf_prog_load_opts options = {
		.sz = sizeof(options),
		.expected_attach_type = MULTI_ATTACH_TYPE,
	};
	CLEANUP(close)
	int program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", nothing, ARRAY_SIZE(nothing),
				    &options);

	/*
	 * Only a kernel that knows these links gets as far as to refuse a directory. The early
	 * refusal of a negative pid came with the repair of the filter, in Linux 6.10.
	 */
	return program >= 0 && create_link(program, "/", &one, NULL, 0) == -EBADF &&
	       create_link(program, "/", &one, NULL, -1) == -EINVAL;
}

int multi_attach(int program, const struct uprobes *uprobes, const uint64_t *cookies, pid_t pid)
{
	char path[sizeof("/proc/self/fd/2147483647")];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", uprobes->file);
	return create_link(program, path, uprobes, cookies, pid);
}

/* Closing a link waits for all traps, even if its one uprobe is in a file that nobody maps. */
int multi_wait_for_traps(int program)
{
	static const uint64_t offset;
	CLEANUP(close) int file = memfd_create("xtraced-wait", MFD_CLOEXEC);
	const struct uprobes one = { .file = file, .offsets = &offset, .count = 1 };
	CLEANUP(close) int link = file < 0 ? -errno : multi_attach(program, &one, NULL, 0);

	return link < 0 ? link : 0;
}
