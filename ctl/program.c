// SPDX-License-Identifier: GPL-2.0
#include "program.h"

#include <elf.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>

#include "base/machine.h"

#define DEFAULT_PATH "/bin:/usr/bin"

int program_failure(const char *path, int code, struct error *error)
{
	if (code == -ENOENT && access(path, F_OK) == 0)
		return error_set(
			error, code, "install it; 'file' shows which one the program names",
			"cannot run %s: its interpreter or dynamic loader does not exist", path);
	if (code == -ENOEXEC)
		return error_set(error, code, "name an executable that is built for this machine",
				 "cannot run %s: it is not a program for this machine", path);
	error_format_errno(error, code, "cannot run %s", path);
	if (code == -EACCES)
		error_remedy(error,
			     "check that it is executable (chmod +x) and not on a noexec mount");
	else if (code == -EISDIR)
		error_remedy(error, "name a program");
	return code;
}

static int check_runnable(const char *path)
{
	struct stat status;

	if (stat(path, &status) < 0)
		return -errno;
	if (!S_ISREG(status.st_mode))
		return S_ISDIR(status.st_mode) ? -EISDIR : -EACCES;
	return faccessat(AT_FDCWD, path, X_OK, AT_EACCESS) < 0 ? -errno : 0;
}

/* Gives the first runnable match, or else the first file of that name. */
static int search(const char *name, char **path, struct error *error)
{
	const char *next = getenv("PATH") ?: DEFAULT_PATH;
	const char *end;

	do {
		CLEANUP(free) char *candidate = NULL;
		int r;

		end = strchrnul(next, ':');
		if (asprintf(&candidate, "%.*s%s%s", (int)(end - next), next, end > next ? "/" : "",
			     name) < 0) {
			candidate = NULL;
			return error_memory(error);
		}
		r = check_runnable(candidate);
		if (r == 0 || (r == -EACCES && !*path && access(candidate, F_OK) == 0)) {
			free(*path);
			*path = TAKE_PTR(candidate);
		}
		if (r == 0)
			return 0;
		next = end + 1;
	} while (*end);
	if (*path)
		return 0;
	error_format(error, "check the name, or give the program's path",
		     "cannot run %s: command not found", name);
	if (check_runnable(name) == 0)
		error_remedy(error, "write ./%s for the one in this directory", name);
	return -ENOENT;
}

static bool fits(uint64_t offset, uint64_t length, uint64_t size)
{
	return offset <= size && length <= size - offset;
}

/* The kernel runs a file with missing segments, and the program then dies of SIGBUS or SIGSEGV. */
static bool is_truncated(int fd, const Elf64_Ehdr *header, uint64_t size)
{
	if (size < sizeof(*header))
		return true;
	if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_phentsize != sizeof(Elf64_Phdr))
		return false;
	for (size_t i = 0; i < header->e_phnum; i++) {
		Elf64_Phdr segment;

		if (pread(fd, &segment, sizeof(segment),
			  (off_t)(header->e_phoff + i * sizeof(segment))) != sizeof(segment))
			return true;
		if (segment.p_type == PT_LOAD && segment.p_filesz &&
		    !fits(segment.p_offset, segment.p_filesz, size))
			return true;
	}
	return false;
}

/* Were it run, that would fail without a word on why, or start an emulator in its place. */
static int refuse_foreign(const char *path, const Elf64_Ehdr *header, struct error *error)
{
	struct error why;
	const int r = machine_refuse(header, &why);

	return error_set(error, r, why.remedy, "%s: %s", path, why.cause);
}

static int check_content(const char *path, struct error *error)
{
	CLEANUP(close) int fd = open(path, O_RDONLY | O_CLOEXEC);
	Elf64_Ehdr header = {};
	struct stat status;

	/* A program may be executable and not readable. */
	if (fd < 0 || fstat(fd, &status) < 0 || read(fd, &header, sizeof(header)) < 0)
		return 0;
	if (memcmp(&header, "#!", strlen("#!")) == 0)
		return 0;
	if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return error_set(error, -ENOEXEC,
				 "name a compiled program, or put the interpreter before a script",
				 "%s is not an ELF file, nor a script that starts with #!", path);
	if (is_truncated(fd, &header, (uint64_t)status.st_size))
		return error_set(error, -ENOEXEC, "build or copy it again",
				 "%s is a truncated ELF file", path);
	return machine_is_foreign(&header) ? refuse_foreign(path, &header, error) : 0;
}

int program_find(const char *name, char **path, struct error *error)
{
	CLEANUP(free) char *found = NULL;
	int r;

	if (strchr(name, '/')) {
		found = strdup(name);
		r = found ? 0 : error_memory(error);
	} else {
		r = search(name, &found, error);
	}
	if (r < 0)
		return r;
	r = check_runnable(found);
	if (r < 0)
		return program_failure(found, r, error);
	r = check_content(found, error);
	if (r >= 0)
		*path = TAKE_PTR(found);
	return r;
}
