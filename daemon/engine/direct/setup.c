// SPDX-License-Identifier: GPL-2.0
#include "engine/direct/setup.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "engine/direct/thread_key.h"
#include "process/inject.h"
#include "process/memory.h"

#define ANCHOR_SIZE ALIGN_UP(sizeof(struct anchor), 64U << 10)
#define NO_FILE UINT64_MAX
#define ATTEMPTS 20

struct job {
	struct attachment *attachment;
	struct residence *residence;
	const struct demand *demands;
	size_t count;
	size_t windows; /* of all demands */
	bool last_attempt;

	/* During the pause. */
	struct pause *pause;
	struct injector *injector;
	struct maps maps;
	struct error *error;
};

static long call(struct job *job, const struct injected_call *what)
{
	return injector_call(job->injector, what, job->error);
}

/* For a call whose failure changes nothing, and must not hide an earlier one. */
static void call_quietly(struct job *job, const struct injected_call *what)
{
	struct error ignored;

	injector_call(job->injector, what, &ignored);
}

/* pidfd_getfd() needs the main thread, and some container policies forbid it. */
static int copy_descriptor(const struct process *process, long remote)
{
	CLEANUP(close) int handle = -1;
	char path[64], target[32] = "";
	int fd = pidfd_getfd(process->pidfd, (int)remote, 0);

	if (fd >= 0)
		return fd;
	snprintf(path, sizeof(path), "fd/%ld", remote);
	handle = process_open_file(process, path, O_PATH);
	if (handle < 0)
		return handle;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", handle);
	if (readlink(path, target, sizeof(target) - 1) < 0 || strncmp(target, "/memfd:", 7) != 0)
		return -EBADF;
	fd = open(path, O_RDWR | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

/*
 * The process makes the memfd itself, which works whatever namespaces it is in. Returns the number
 * that it has there, with our own descriptor in @fd.
 */
static long make_memfd(struct job *job, const char *name, int *fd)
{
	uint64_t text;
	long remote = injector_check(job->injector, INJECTED(close, 3), job->error) ?:
			      injector_put_text(job->injector, name, &text, job->error);

	if (remote == 0)
		remote = call(job, INJECTED(memfd_create, text, MFD_CLOEXEC | MFD_ALLOW_SEALING));
	if (remote < 0)
		return remote;
	*fd = copy_descriptor(job->pause->process, remote);
	/* Only a file in memory has seals. Anything else, the process has slipped in. */
	if (*fd >= 0 && fcntl(*fd, F_GET_SEALS) == 0)
		return remote;
	call_quietly(job, INJECTED(close, (uint64_t)remote));
	return error_errno(job->error, *fd < 0 ? *fd : -EBADF,
			   "cannot share memory with process %d", job->pause->process->pid);
}

/* A process that locks all its future mappings would otherwise fill the whole of ours. */
static long map_data(struct job *job, uint64_t address, uint64_t size, uint64_t flags, uint64_t fd)
{
	const uint64_t usable = PROT_READ | PROT_WRITE;
	uint64_t locked = 0;
	long at;

	process_status(job->pause->process, 0, "VmLck", &locked);
	at = call(job, INJECTED(mmap, address, size, locked ? PROT_NONE : usable, flags, fd, 0));
	if (at >= 0 && locked) {
		long r = call(job, INJECTED(munlock, (uint64_t)at, size));

		r = r ?: call(job, INJECTED(mprotect, (uint64_t)at, size, usable));
		if (r < 0)
			return r;
	}
	return at;
}

static int check_address_space(struct job *job)
{
	const struct process *process = job->pause->process;
	struct rlimit limit;
	uint64_t used_kb = 0;

	if (prlimit(process->pid, RLIMIT_AS, NULL, &limit) < 0 || limit.rlim_cur == RLIM_INFINITY)
		return 0;
	process_status(process, 0, "VmSize", &used_kb);
	if (used_kb * 1024 + 4 * ARENA_SIZE <= limit.rlim_cur)
		return 0;
	return error_set(job->error, -ENOMEM, "raise its RLIMIT_AS, or use --engine=bpf",
			 "process %d is too near its limit on address space to spare %zu MB",
			 process->pid, (size_t)ARENA_SIZE >> 20);
}

static int map_anchor(struct job *job)
{
	struct residence *residence = job->residence;
	long at, r;

	if (residence->journal.islands.count) {
		residence->settings = residence->journal.islands.items[0]->head.settings;
		/* Its hints are for an arena that is about to be replaced. */
		return (int)call(job, INJECTED(madvise, residence->settings.anchor,
					       offsetof(struct anchor, arena), MADV_DONTNEED));
	}
	r = thread_key_choose(job->pause, residence->memory, job->demands[0].image, &residence->settings, job->error) ?:
		    check_address_space(job);
	at = r ?: map_data(job, 0, ANCHOR_SIZE, MAP_PRIVATE | MAP_ANONYMOUS, NO_FILE);
	if (at < 0)
		return (int)at;
	residence->settings.anchor = (uint64_t)at;
	return (int)call(job, INJECTED(madvise, (uint64_t)at, ANCHOR_SIZE, MADV_WIPEONFORK));
}

/* A process can have the instruction that reads the clock kill it. */
static int check_clock(struct job *job)
{
	const struct residence *residence = job->residence;
	const uint64_t answer = residence->settings.anchor + offsetof(struct anchor, main_tid);
	struct error ignored;
	int mode;

	if (injector_call(job->injector, INJECTED(prctl, PR_GET_TSC, answer), &ignored) < 0 ||
	    memory_read(residence->memory, answer, &mode, sizeof(mode)) < 0 ||
	    mode != PR_TSC_SIGSEGV)
		return 0;
	return error_set(job->error, -EPERM, "use --engine=bpf",
			 "process %d has forbidden itself the time stamp counter",
			 job->pause->process->pid);
}

static bool thread_is_in_stub(const struct job *job)
{
	for (size_t i = 0; i < job->pause->threads.count; i++)
		if (journal_covers(&job->residence->journal,
				   registers_pc(&job->pause->threads.items[i].registers)))
			return true;
	return false;
}

/* Where an earlier arena lies, whose place the new one can take; or 0. */
static uint64_t former_arena(const struct job *job)
{
	const struct journal *journal = &job->residence->journal;
	const uint64_t address = journal->islands.count ? journal->islands.items[0]->head.arena : 0;

	return arena_is_at(&job->maps, address) && !thread_is_in_stub(job) ? address : 0;
}

static int map_arena(struct job *job)
{
	struct residence *residence = job->residence;
	const uint64_t former = former_arena(job);
	CLEANUP(close) int fd = -1;
	const long remote = make_memfd(job, ARENA_NAME, &fd);
	long at;

	if (remote < 0)
		return (int)remote;
	at = arena_new(fd, job->attachment, residence->settings.key_is_tid, &residence->arena, job->error) ?:
		     map_data(job, former, ARENA_SIZE, MAP_SHARED | (former ? MAP_FIXED : 0),
			      (uint64_t)remote);
	call_quietly(job, INJECTED(close, (uint64_t)remote));
	if (at < 0)
		return (int)at;
	call_quietly(job, INJECTED(madvise, (uint64_t)at, ARENA_SIZE, MADV_DONTDUMP));
	residence->arena_address = (uint64_t)at;
	return 0;
}

static int map_island(struct job *job, const struct image *image)
{
	struct residence *residence = job->residence;
	const uint64_t size = island_size_for(job->windows);
	CLEANUP(close) int fd = -1;
	struct stat status;
	uint64_t place;
	long remote, r = maps_read(job->pause->process, &job->maps, job->error);

	if (r < 0)
		return (int)r;
	place = maps_find_room(&job->maps, image->start, image->end, stub_reach, size);
	if (!place || image->end - image->start > stub_reach - size)
		return error_set(job->error, -ENOSPC, "use --engine=bpf",
				 "there is no free address space near %s", image->path);
	remote = make_memfd(job, STUBS_NAME, &fd);
	if (remote < 0)
		return (int)remote;
	if (ftruncate(fd, (off_t)size) < 0 || fchmod(fd, 0600) < 0 || fstat(fd, &status) < 0)
		r = error_errno(job->error, -errno, "cannot set up the memory for stubs");
	else
		r = call(job, INJECTED(mmap, place, size, PROT_READ | PROT_EXEC,
				       MAP_PRIVATE | MAP_FIXED_NOREPLACE, (uint64_t)remote, 0));
	call_quietly(job, INJECTED(close, (uint64_t)remote));
	if (r < 0)
		return (int)r;
	r = journal_add_island(
		&residence->journal, residence->memory,
		&(struct mapping){ .start = place, .end = place + size, .inode = status.st_ino },
		&residence->settings);
	return r < 0 ? error_errno(job->error, (int)r, "cannot write the stubs' runtime") : 0;
}

/* Images may share an island, so each asks for room for all. Returns one that lacks it, or NULL. */
static const struct image *image_without_room(const struct job *job)
{
	for (size_t i = 0; i < job->count; i++) {
		const struct image *image = job->demands[i].image;

		if (job->demands[i].windows &&
		    !journal_find_room(&job->residence->journal, image->start, image->end,
				       job->windows))
			return image;
	}
	return NULL;
}

static int open_for_stubs(struct job *job)
{
	struct residence *residence = job->residence;
	const struct process *process = job->pause->process;
	const uint64_t anchor = residence->settings.anchor;
	uint64_t inner_pid = (uint64_t)process->pid;
	int r;

	process_status(process, 0, "NStgid", &inner_pid);
	r = journal_set_owner(&residence->journal, residence->memory, process->pid, residence->arena_address) ?:
		    memory_write(residence->memory, anchor + offsetof(struct anchor, main_tid), &inner_pid, sizeof(inner_pid)) ?:
		    thread_key_lend_block(job->pause, residence->memory, &residence->settings, (uint32_t)inner_pid) ?:
		    memory_write(residence->memory, anchor + offsetof(struct anchor, arena),
				 &residence->arena_address, sizeof(residence->arena_address));
	return r < 0 ? error_errno(job->error, r, "cannot write to process %d", process->pid) : 0;
}

/* Without an island to record them, nothing could find these mappings again. */
static void unmap_unrecorded(struct job *job)
{
	struct residence *residence = job->residence;

	if (residence->journal.islands.count)
		return;
	if (residence->arena_address)
		call_quietly(job, INJECTED(munmap, residence->arena_address, ARENA_SIZE));
	if (residence->settings.anchor)
		call_quietly(job, INJECTED(munmap, residence->settings.anchor, ANCHOR_SIZE));
	residence->arena_address = residence->settings.anchor = 0;
}

static int set_up_paused(struct pause *pause, void *data, struct error *error)
{
	struct job *job = data;
	struct residence *residence = job->residence;
	int r;

	job->pause = pause;
	job->error = error;
	/* Such a thread holds a pointer into the former arena, and would write to its successor. */
	if (!residence->arena_address && thread_is_in_stub(job) && !job->last_attempt)
		return -EAGAIN;
	r = maps_read(pause->process, &job->maps, error) ?:
		    injector_new(pause, residence->memory, &job->maps, &job->injector, error);
	if (r < 0)
		return r;
	if (!residence->arena_address)
		r = map_anchor(job) ?: check_clock(job) ?: map_arena(job);
	while (r == 0 && image_without_room(job))
		r = map_island(job, image_without_room(job));
	if (r < 0)
		unmap_unrecorded(job);
	injector_free(job->injector);
	return r ?: open_for_stubs(job);
}

int setup_residence(struct attachment *attachment, struct residence *residence,
		    const struct demand *demands, size_t count, struct error *error)
{
	struct job job = {
		.attachment = attachment, .residence = residence, .demands = demands, .count = count
	};
	int r = -EAGAIN;

	for (size_t i = 0; i < count; i++)
		job.windows += demands[i].windows;
	if (residence->arena_address && !image_without_room(&job))
		return 0;
	for (int attempt = 1; r == -EAGAIN && attempt <= ATTEMPTS; attempt++) {
		if (attempt > 1)
			sleep_ns(NS_PER_MS);
		job.last_attempt = attempt == ATTEMPTS || attachment->process->held;
		job.injector = NULL;
		r = process_pause(attachment->process, set_up_paused, &job, &attachment->pause_ns,
				  error);
		if (job.injector)
			break;
	}
	maps_clear(&job.maps);
	if (residence->arena && !residence->arena_address)
		arena_free(TAKE_PTR(residence->arena));
	return r;
}

void setup_vacate(int memory, struct journal *journal)
{
	const uint64_t none = 0;

	if (!journal->islands.count)
		return;
	memory_write(memory,
		     journal->islands.items[0]->head.settings.anchor +
			     offsetof(struct anchor, arena),
		     &none, sizeof(none));
	journal_set_owner(journal, memory, 0, 0);
}
