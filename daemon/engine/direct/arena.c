// SPDX-License-Identifier: GPL-2.0
#include "engine/direct/arena.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "engine/direct/gate.h"
#include "engine/direct/ring.h"
#include "engine/direct/ticks.h"
#include "engine/reader.h"
#include "process/threads.h"

#define HOST_RING_BYTES (UINT64_C(512) << 20)
#define SMALLEST_RING (1U << RING_LAP_SHIFT)
/* Pages are charged to whoever allocates them, so the daemon keeps this far ahead of a writer. */
#define BACKING_LEAD (2U << 20)
#define FIRST_BACKING (64U << 10)

/* The largest ring holds about 6 ms of events at the highest rate. */
#define BUSY_PERIOD_NS NS_PER_MS
#define IDLE_PERIOD_NS (4 * NS_PER_MS)
#define COUNTING_PERIOD_NS (100 * NS_PER_MS)
#define IDLE_AFTER_NS NS_PER_S
#define REAP_PERIOD_NS (100 * NS_PER_MS)

/* Frugal periods are powers of two, so that those of many arenas end together. */
#define FRUGAL_SHORTEST_NS (UINT64_C(1) << 20)
#define FRUGAL_GATE_NS (UINT64_C(1) << 24) /* a thread at the gate spins for so long */
#define FRUGAL_ACTIVE_NS (UINT64_C(1) << 26)
#define FRUGAL_IDLE_NS (UINT64_C(1) << 30)
/* A period is to fill no more than one of so many parts of a ring. */
#define FILL_PARTS 8

/* Threads take slots in order: a few busy ones get large rings, and a large pool still gets some.
 */
static const struct {
	unsigned int count;
	uint32_t size;
} ring_sizes[] = { { 2, 8U << 20 }, { 6, 4U << 20 }, { 12, 1U << 20 }, { 48, 256U << 10 } };

/* The daemon's own view of a slot. */
struct tenant {
	struct ring ring;
	uint64_t key;	 /* 0 while the slot is free */
	uint64_t thread; /* as the sink knows it */
	uint32_t offset;
	uint32_t backed;
	bool charged; /* its ring counts against the host's cap */
	bool revoked;
};

struct arena {
	struct source source;
	struct attachment *attachment;
	struct arena_layout *shared;
	int fd;
	bool key_is_tid;
	bool timing;
	_Atomic bool ended;
	struct thread_ids ids;
	struct gatekeeper keeper;
	struct tenant tenants[RUNTIME_SLOTS];
	bool discounted;
	_Atomic unsigned int used; /* slots from here on have never been claimed */
	uint32_t generation;
	uint64_t overflow_lost;
	uint64_t last_event_ns, reap_due_ns;
	_Atomic uint64_t frugal_period_ns; /* 0 unless the last period was a frugal one */
	uint64_t drained_ns;
	double fill;	 /* the most of a ring that one reading has found, since then */
	uint64_t knocks; /* at that time */
};

/* Under the reader lock. */
static uint64_t host_ring_bytes;
static uint64_t expected_bytes; /* the first ring of each timed process, written to or not */

bool arena_is_at(const struct maps *maps, uint64_t address)
{
	const struct mapping *mapping = maps_find(maps, address);

	return mapping && mapping->start == address && mapping->end == address + ARENA_SIZE &&
	       strcmp(mapping->path, "/memfd:" ARENA_NAME " (deleted)") == 0;
}

/*
 * The fuller the host, the smaller the rings of a new process. Idle processes count too, since a
 * pool may wake at once; but only so far, since most of a large number never do.
 */
static void lay_out_rings(struct arena *arena)
{
	const uint64_t taken = MAX(host_ring_bytes, MIN(expected_bytes, HOST_RING_BYTES / 2));
	const unsigned int shrink = 2 * (unsigned int)(taken / (HOST_RING_BYTES / 4));
	struct tenant *tenant = arena->tenants;
	uint32_t offset = ARENA_RINGS_OFFSET;

	for (size_t i = 0; i < RUNTIME_SLOTS; i++)
		arena->tenants[i].ring =
			(struct ring){ .slot = &arena->shared->slots[i], .tail = RING_ORIGIN };
	for (size_t i = 0; i < ARRAY_SIZE(ring_sizes); i++) {
		const uint32_t size = MAX(ring_sizes[i].size >> shrink, SMALLEST_RING);

		for (unsigned int n = 0; n < ring_sizes[i].count; n++, tenant++, offset += size) {
			tenant->offset = offset;
			tenant->ring.size = size;
			tenant->ring.events = (const void *)((char *)arena->shared + offset);
			arena->shared->rings[tenant - arena->tenants] =
				(struct ring_place){ offset, size };
		}
	}
}

static void back_ring(struct arena *arena, struct tenant *tenant)
{
	const uint64_t written = tenant->ring.tail - RING_ORIGIN;
	const uint32_t wanted =
		(uint32_t)MIN(tenant->ring.size,
			      written < FIRST_BACKING / 2 ? FIRST_BACKING : written + BACKING_LEAD);

	if (wanted <= tenant->backed || tenant->revoked)
		return;
	if (!tenant->charged) {
		if (host_ring_bytes + tenant->ring.size > HOST_RING_BYTES) {
			arena->shared->rings[tenant - arena->tenants].size = 0;
			tenant->ring.slot->limit = 0;
			tenant->revoked = true;
			return;
		}
		tenant->charged = true;
		host_ring_bytes += tenant->ring.size;
		arena->attachment->ring_bytes += tenant->ring.size;
	}
	/* If this fails, the writer's own page faults do the job. */
	fallocate(arena->fd, 0, tenant->offset + tenant->backed, wanted - tenant->backed);
	tenant->backed = wanted;
}

static void admit(struct arena *arena, struct tenant *tenant, uint64_t key)
{
	const pid_t tid = arena->key_is_tid ? thread_ids_find(&arena->ids, (pid_t)key) : 0;

	tenant->key = key;
	tenant->thread = (uint64_t)++arena->generation << 32 | (uint32_t)tid;
	arena->used = MAX((unsigned int)arena->used, (unsigned int)(tenant - arena->tenants) + 1);
	arena->reap_due_ns = 0;
	arena->last_event_ns = now_ns();
}

/* The counters stay, since only their sum over all slots matters. */
static void evict(struct arena *arena, struct tenant *tenant)
{
	struct sink *sink = arena->attachment->sink;

	ring_drain(&tenant->ring, sink, tenant->thread, true);
	sink->thread_end(sink, tenant->thread);
	tenant->key = 0;
	tenant->ring.slot->owner = 0;
	__atomic_store_n(&arena->shared->claims[tenant - arena->tenants], 0, __ATOMIC_RELEASE);
}

static void reap(struct arena *arena)
{
	/* A lone thread needs no room made, and after a raw fork its recorded id is not its own. */
	if (!arena->key_is_tid || arena->used < 2)
		return;
	thread_ids_expire(&arena->ids);
	for (struct tenant *t = arena->tenants; t < arena->tenants + arena->used; t++)
		if (t->key && (arena->ended || !thread_ids_find(&arena->ids, (pid_t)t->key)))
			evict(arena, t);
}

static void read_slots(struct arena *arena, bool last)
{
	struct sink *sink = arena->attachment->sink;
	const uint64_t overflow = arena->shared->overflow.lost;

	thread_ids_expire(&arena->ids);
	for (size_t i = 0; i < RUNTIME_SLOTS; i++) {
		const uint64_t key = __atomic_load_n(&arena->shared->claims[i], __ATOMIC_RELAXED);
		struct tenant *tenant = &arena->tenants[i];
		uint64_t events;

		/* Passing over the rest here spares a cache miss for each. */
		if (!key && i >= arena->used)
			continue;
		if (key && !tenant->key)
			admit(arena, tenant, key);
		if (!tenant->key)
			continue;
		events = ring_drain(&tenant->ring, sink, tenant->thread, last);
		if (events) {
			arena->last_event_ns = now_ns();
			arena->fill = MAX(arena->fill,
					  (double)events * RING_EVENT_SIZE / tenant->ring.size);
		}
		if (tenant->ring.tail != RING_ORIGIN)
			back_ring(arena, tenant);
	}
	/* Threads without a slot have no stream to break, so any key that no slot has will do. */
	if (overflow > arena->overflow_lost)
		sink->loss(sink, 0, MIN(overflow - arena->overflow_lost, UINT32_MAX));
	arena->overflow_lost = overflow;
}

/* The time to the next reading: at most twice the last period, and less as the rings fill. */
static uint64_t pace_frugally(struct arena *arena, uint64_t now)
{
	const uint64_t knocks = arena->shared->gate.knocks;
	const bool idle = now > arena->last_event_ns + IDLE_AFTER_NS;
	uint64_t period =
		MIN(2 * arena->frugal_period_ns, idle ? FRUGAL_IDLE_NS : FRUGAL_ACTIVE_NS);

	while (period &&
	       arena->fill * FILL_PARTS * (double)period > (double)(now - arena->drained_ns))
		period /= 2;
	/* Libraries tend to be loaded in a row. */
	if (arena->keeper.socket >= 0)
		period = knocks == arena->knocks ? MIN(period, FRUGAL_GATE_NS) : 0;
	arena->knocks = knocks;
	period = MAX(period, FRUGAL_SHORTEST_NS);
	arena->frugal_period_ns = period;
	return period - (now + period / 2) % period + period / 2;
}

static uint64_t pace(struct arena *arena, uint64_t now)
{
	if (arena->attachment->frugal)
		return pace_frugally(arena, now);
	arena->frugal_period_ns = 0;
	if (arena->keeper.socket >= 0)
		return BUSY_PERIOD_NS;
	if (!arena->timing)
		return COUNTING_PERIOD_NS;
	return now < arena->last_event_ns + IDLE_AFTER_NS ? BUSY_PERIOD_NS : IDLE_PERIOD_NS;
}

static uint64_t drain(struct source *source)
{
	struct arena *arena = CONTAINER_OF(source, struct arena, source);
	const uint64_t now = now_ns();
	uint64_t period;

	read_slots(arena, false);
	if (now >= arena->reap_due_ns) {
		reap(arena);
		arena->reap_due_ns = now + REAP_PERIOD_NS;
	}
	if (arena->keeper.socket >= 0)
		gatekeeper_tend(&arena->keeper, &arena->ids);
	period = pace(arena, now);
	arena->drained_ns = now;
	arena->fill = 0;
	return period;
}

int arena_new(int fd, struct attachment *attachment, bool key_is_tid, struct arena **arena,
	      struct error *error)
{
	CLEANUP(free) struct arena *a = calloc(1, sizeof(*a));
	CLEANUP(close) int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	int r = copy < 0 ? -errno : 0;

	if (!a)
		return error_memory(error);
	r = r ?: thread_ids_init(&a->ids, attachment->process);
	if (r < 0)
		return error_errno(error, r, "cannot set up the memory for counters and rings");
	a->shared = mmap(NULL, ARENA_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, copy, 0);
	if (a->shared == MAP_FAILED)
		return error_errno(error, -errno, "cannot map the memory for counters and rings");
	madvise(a->shared, ARENA_SIZE, MADV_DONTDUMP);
	a->source.drain = drain;
	a->attachment = attachment;
	a->fd = copy;
	a->keeper = (struct gatekeeper){ .gate = &a->shared->gate, .socket = -1 };
	a->key_is_tid = key_is_tid;
	reader_lock();
	ticks_scale();
	lay_out_rings(a);
	reader_unlock();
	r = reader_add(&a->source);
	if (r < 0) {
		munmap(a->shared, ARENA_SIZE);
		return error_errno(error, r, "cannot start the reader");
	}
	copy = -1;
	*arena = TAKE_PTR(a);
	return 0;
}

void arena_release_memory(int fd)
{
	fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, ARENA_SIZE);
}

/* Under the reader lock. */
static void note_timing(struct arena *arena, bool timing)
{
	if (arena->timing)
		expected_bytes -= arena->tenants[0].ring.size;
	arena->timing = timing;
	if (timing)
		expected_bytes += arena->tenants[0].ring.size;
}

void arena_free(struct arena *arena)
{
	reader_remove(&arena->source);
	reader_lock();
	note_timing(arena, false);
	host_ring_bytes -= arena->attachment->ring_bytes;
	arena->attachment->ring_bytes = 0;
	reader_unlock();
	munmap(arena->shared, ARENA_SIZE);
	arena_release_memory(arena->fd);
	close(arena->fd);
	closep(&arena->keeper.socket);
	thread_ids_clear(&arena->ids);
	free(arena);
}

void arena_set_timing(struct arena *arena, bool timing)
{
	/* Adding the source again makes it due at once. */
	reader_remove(&arena->source);
	reader_lock();
	note_timing(arena, timing);
	reader_unlock();
	arena->frugal_period_ns = 0;
	arena->last_event_ns = now_ns();
	reader_add(&arena->source);
}

int arena_keep_gate(struct arena *arena, int socket)
{
	const int copy = fcntl(socket, F_DUPFD_CLOEXEC, 0);

	if (copy < 0)
		return -errno;
	reader_remove(&arena->source);
	arena->keeper.socket = copy;
	reader_lock();
	gatekeeper_tend(&arena->keeper, &arena->ids);
	reader_unlock();
	return reader_add(&arena->source);
}

bool arena_admit(struct arena *arena)
{
	bool in_time;

	reader_lock();
	in_time = gatekeeper_admit(&arena->keeper);
	reader_unlock();
	return in_time;
}

/* The reader may be asleep for long, on terms that no longer hold. */
static void rouse(struct arena *arena)
{
	reader_remove(&arena->source);
	reader_add(&arena->source);
}

static void catch_up(struct arena *arena, bool last, bool reaping)
{
	bool oversleeps;

	reader_lock();
	read_slots(arena, last);
	if (reaping)
		reap(arena);
	oversleeps = arena->frugal_period_ns && !arena->attachment->frugal;
	reader_unlock();
	if (oversleeps)
		rouse(arena);
}

/* Looking for dead threads is too dear for a frugal caller's every flush, so its counts do that. */
void arena_flush(struct arena *arena, bool ended)
{
	arena->ended = ended;
	catch_up(arena, true, ended || !arena->attachment->frugal);
}

static void add_counters(const struct slot *slot, struct probe *const *probes, size_t count,
			 uint64_t *calls)
{
	for (size_t i = 0; i < count; i++)
		calls[i] += __atomic_load_n(&slot->counters[probes[i]->number], __ATOMIC_RELAXED);
}

static void sum_counters(const struct arena *arena, unsigned int used, struct probe *const *probes,
			 size_t count, uint64_t *calls)
{
	memset(calls, 0, count * sizeof(*calls));
	for (unsigned int i = 0; i < used; i++)
		add_counters(&arena->shared->slots[i], probes, count, calls);
	if (used == RUNTIME_SLOTS || arena->discounted)
		add_counters(&arena->shared->overflow, probes, count, calls);
}

void arena_count(struct arena *arena, struct probe *const *probes, size_t count, uint64_t *calls)
{
	catch_up(arena, false, arena->attachment->frugal);
	sum_counters(arena, arena->used, probes, count, calls);
}

/* Threads take slots in order, and the reader notes a slot as used before it frees it. */
static unsigned int slots_in_use(const struct arena *arena)
{
	unsigned int used = arena->used;

	while (used < RUNTIME_SLOTS &&
	       __atomic_load_n(&arena->shared->claims[used], __ATOMIC_ACQUIRE))
		used++;
	return MAX(used, (unsigned int)arena->used);
}

static bool has_backlog(const struct arena *arena, unsigned int used)
{
	for (const struct tenant *t = arena->tenants; t < arena->tenants + used; t++) {
		const uint64_t tail = __atomic_load_n(&t->ring.slot->tail, __ATOMIC_RELAXED);
		const uint64_t head = __atomic_load_n(&t->ring.slot->head, __ATOMIC_RELAXED);

		if (head > (tail ?: RING_ORIGIN) + t->ring.size / FILL_PARTS)
			return true;
	}
	return false;
}

void arena_peek(struct arena *arena, struct probe *const *probes, size_t count, uint64_t *calls)
{
	const unsigned int used = slots_in_use(arena);

	/* Waiting for the lock comes first, so that the totals are fresh on return. */
	if (arena->attachment->frugal ? has_backlog(arena, used) : arena->frugal_period_ns != 0)
		rouse(arena);
	sum_counters(arena, used, probes, count, calls);
}

void arena_discount(struct arena *arena, uint32_t number, uint64_t calls)
{
	arena->discounted = true;
	__atomic_fetch_sub(&arena->shared->overflow.counters[number], calls, __ATOMIC_RELAXED);
}
