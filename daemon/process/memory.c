// SPDX-License-Identifier: GPL-2.0
#include "process/memory.h"

#include <fcntl.h>

int memory_open(const struct process *process, struct error *error)
{
	const int fd = process_open_file(process, "mem", O_RDWR);

	if (fd == -EACCES || fd == -EPERM)
		return error_set(
			error, fd,
			"run xtraced as root, or start the program with 'xtracectl record'",
			"no permission to trace process %d: it is another user's, not dumpable, or shielded by kernel.yama.ptrace_scope",
			process->pid);
	if (fd < 0)
		return error_errno(error, fd == -ENOENT ? -ESRCH : fd,
				   "cannot open the memory of process %d", process->pid);
	return fd;
}

/* The page map is tied to the address space just as the memory is, but not every kernel has it. */
int memory_open_witness(const struct process *process, struct error *error)
{
	const int fd = process_open_file(process, "pagemap", O_RDONLY);

	return fd >= 0 ? fd : memory_open(process, error);
}

int memory_open_reader(const struct process *process)
{
	const int fd = process_open_file(process, "mem", O_RDONLY);
	const int copy =
		fd < 0 && process->peek >= 0 ? fcntl(process->peek, F_DUPFD_CLOEXEC, 0) : -1;

	return copy >= 0 ? copy : fd;
}

static int outcome(ssize_t done, size_t size)
{
	if (done == (ssize_t)size)
		return 0;
	if (done == 0)
		return -ESRCH;
	return done > 0 || errno == EIO ? -EFAULT : -errno;
}

int memory_read(int memory, uint64_t address, void *data, size_t size)
{
	return outcome(pread(memory, data, size, (off_t)address), size);
}

int memory_write(int memory, uint64_t address, const void *data, size_t size)
{
	return outcome(pwrite(memory, data, size, (off_t)address), size);
}

bool memory_is_gone(int memory)
{
	uint64_t word;

	return memory_read(memory, 0, &word, sizeof(word)) == -ESRCH;
}
