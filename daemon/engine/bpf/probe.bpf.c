// SPDX-License-Identifier: GPL-2.0
/* Runs at every trap of the bpf engine: counts, and sends events to the perf rings. */
#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

#include "arch/site.h"
#include "engine/bpf/abi.h"
#include "engine/event.h"
#include "trap_regs.h"

/* The kernel's MAX_URETPROBE_DEPTH. */
#define RETURN_DEPTH_MAX 64
#define SAMPLE_WORDS 5
#define HANDOVERS 16384

#define TABLE(name, item, count)                   \
	struct {                                   \
		__uint(type, BPF_MAP_TYPE_ARRAY);  \
		__uint(map_flags, BPF_F_MMAPABLE); \
		__uint(max_entries, count);        \
		__type(key, __u32);                \
		__type(value, item);               \
	} name SEC(".maps")

TABLE(clients, struct trap_client, TRAP_CLIENTS);
TABLE(counters, struct trap_counter, TRAP_COUNTERS);
TABLE(actions, struct trap_action, TRAP_ACTIONS);
TABLE(lanes, struct trap_lane, TRAP_LANES_MAX);

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 2 * TRAP_ACTIONS);
	__type(key, struct trap_place);
	__type(value, __u32);
} places SEC(".maps");

struct handover {
	__u32 thread, action, batch;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, HANDOVERS);
	__type(key, struct handover);
	__type(value, __u32);
} handovers SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__type(key, __u32);
	__type(value, __u32);
} rings SEC(".maps");

/* Set before loading, so the verifier takes them for constants. */
const volatile struct trap_layout layout;
const volatile bool send_thread;
const volatile __u64 address_mask; /* clears the signature of a return address */

char program_license[] SEC("license") = "GPL";

static __always_inline __u64 read_kernel_word(__u64 address)
{
	__u64 word;

	/* A failure leaves 0. */
	bpf_probe_read_kernel(&word, sizeof(word), (const void *)address);
	return word;
}

/* Needs the layout. The verifier checks loads through this by type, and a fault reads as 0. */
#define CURRENT(type, member) (*(type *)((const char *)bpf_get_current_task_btf() + layout.member))

static __always_inline const char *current_utask(void)
{
	return CURRENT(const char *const, task_utask);
}

static __always_inline __u64 current_mm(void)
{
	return layout.task_utask ? CURRENT(const __u64, task_mm) : 0;
}

static __always_inline bool too_deep_for_return(void)
{
	return layout.task_utask &&
	       *(const __u32 *)(current_utask() + layout.utask_depth) >= RETURN_DEPTH_MAX;
}

static __always_inline bool is_current(struct trap_client *client, __u64 thread)
{
	const __u32 root_pid = thread >> 32;
	struct bpf_pidns_info ids;

	if (client->root_pid)
		return client->root_pid == root_pid;
	if (bpf_get_ns_current_pid_tgid(client->pid_ns_device, client->pid_ns_inode, &ids,
					sizeof(ids)) ||
	    ids.tgid != client->pid)
		return false;
	client->root_pid = root_pid;
	return true;
}

/* What the kernel has made sure of before it runs the program. */
enum vetted {
	VETTED_NOTHING,
	VETTED_ADDRESS_SPACE,
	VETTED_AT_ENTRY, /* this is the return of a call that it may have vetted */
};

static __always_inline bool covers(struct trap_client *client, __u64 thread, enum vetted vetted)
{
	if (client->file_wide)
		return !is_current(client, thread);
	if (vetted == VETTED_ADDRESS_SPACE) {
		if (!client->mm)
			client->mm = current_mm();
		return true;
	}
	/* A vfork child has its parent's address space, and counts as its parent. */
	return is_current(client, thread) ||
	       (vetted == VETTED_AT_ENTRY && client->mm == current_mm());
}

/*
 * While one batch replaces another, a trap can run both, the newer first. The newer one does the
 * work and leaves a note, and the older one does it only if it finds none.
 */
static __always_inline bool done_by_successor(const struct trap_action *action, __u32 index,
					      __u32 batch)
{
	const __u32 successor = *(const volatile __u32 *)&action->successor;
	const __u32 oldest = *(const volatile __u32 *)&action->oldest;
	struct handover note;

	if (oldest && (__s32)(batch - oldest) < 0)
		return true;
	if (!successor)
		return false;
	note = (struct handover){ (__u32)bpf_get_current_pid_tgid(), index, successor };
	if (batch != successor)
		return bpf_map_delete_elem(&handovers, &note) == 0;
	bpf_map_update_elem(&handovers, &note, &note.batch, BPF_ANY);
	return false;
}

static __always_inline bool append(struct trap_lane *lane, const struct trap_record *record)
{
	const __u64 head = lane->page.data_head;
	union {
		struct {
			struct perf_event_header header;
			__u64 time_ns;
			__u32 raw_size;
			struct trap_record raw;
		};
		__u64 words[SAMPLE_WORDS];
	} sample = {
		.header = { .type = PERF_RECORD_SAMPLE, .size = sizeof(sample) },
		.raw_size = sizeof(*record),
		.raw = *record,
	};

	_Static_assert(sizeof(sample) == sizeof(sample.words), "the words must cover the sample");
	if (head + sizeof(sample) - *(volatile __u64 *)&lane->page.data_tail > sizeof(lane->words))
		return false;
	sample.time_ns = bpf_ktime_get_ns();
	for (__u64 i = 0; i < SAMPLE_WORDS; i++)
		lane->words[(head / sizeof(__u64) + i) % TRAP_LANE_WORDS] = sample.words[i];
	/*
	 * An exchange, for its barrier: the words are visible before the head. They cannot pass the
	 * reading of the tail either, since they depend on the branch that it decides.
	 */
	__sync_lock_test_and_set(&lane->page.data_head, head + sizeof(sample));
	return true;
}

/*
 * The kernel keeps a program on its CPU, so only that CPU touches @busy. This is not static, so
 * that the verifier walks it once, and not for each record that a trap may send.
 */
__noinline int send_by_lane(__u64 word, __u32 client, __u64 thread)
{
	const struct trap_record record __attribute__((aligned(8))) = { word, client, thread };
	const __u32 cpu = bpf_get_smp_processor_id();
	struct trap_lane *lane = bpf_map_lookup_elem(&lanes, &cpu);
	bool sent;

	if (!lane || __sync_lock_test_and_set(&lane->busy, 1))
		return false;
	sent = append(lane, &record);
	*(volatile __u64 *)&lane->busy = 0;
	return sent;
}

/* Returns whether the record was taken. */
static __always_inline bool deliver(struct trap_regs *regs, struct trap_client *client,
				    struct trap_record *record)
{
	if (send_thread && send_by_lane(record->word, record->client, record->thread))
		return true;
	if (!bpf_perf_event_output(regs, &rings, BPF_F_CURRENT_CPU, record,
				   send_thread ? sizeof(*record) :
						 __builtin_offsetof(struct trap_record, thread)))
		return true;
	__sync_fetch_and_add(&client->refused, 1);
	return false;
}

/* Send an event of the same probe and thread as @model, with @data in it. */
static __noinline int send_data(struct trap_regs *regs, struct trap_client *client,
				const struct trap_record *model, __u32 code, __u64 data)
{
	struct trap_record record __attribute__((aligned(8))) = *model;

	record.word = event_word(data, event_tag(event_number(model->word), code));
	record.client &= ~TRAP_TOO_DEEP;
	return deliver(regs, client, &record);
}

/* A lane may take a record before the loss of an earlier one is told, so none follows a loss. */
static __noinline int send_values(struct trap_regs *regs, struct trap_client *client,
				  const struct trap_record *model, __u32 captures)
{
	const __u64 values[] = TRAP_VALUES(regs);

	for (__u64 i = 0; i <= CAPTURE_RESULT; i++) {
		if (!(captures >> i & 1))
			continue;
		if (values[i] >> 32 &&
		    !send_data(regs, client, model, EVENT_VALUE_HIGH, values[i] >> 32))
			break;
		if (!send_data(regs, client, model, EVENT_VALUE, i << 32 | (__u32)values[i]))
			break;
	}
	return 0;
}

/* The return address at @slot, or else @link; 0 if it cannot be read. */
__noinline __u64 find_caller(__u64 slot, __u64 link)
{
	if (slot)
		bpf_probe_read_user(&link, sizeof(link), (const void *)slot);
	return link & address_mask;
}

static __always_inline void send(struct trap_regs *regs, const struct trap_action *action,
				 const struct trap_counter *counter, struct trap_client *client,
				 __u8 mode, __u64 thread)
{
	const __u8 captures = *(const volatile __u8 *)&counter->captures, code = action->code;
	__u64 sp = regs->sp, fp = regs->fp, caller;
	struct trap_record record __attribute__((aligned(8)));

	/* The verifier refuses a load from the context at a computed offset. */
	asm volatile("" : "+r"(sp), "+r"(fp));
	sp = (action->flags & TRAP_FROM_FP ? fp : sp) + action->sp_offset;
	record.word = event_word(sp, event_tag(counter->number, code));
	record.client = counter->client;
	if (client->file_wide && layout.task_utask)
		record.client |= (CURRENT(const __u64, task_exec_id) & TRAP_EXEC_MASK)
				 << TRAP_EXEC_SHIFT;
	record.thread = thread;
	if (mode & TRAP_TIMING_RETURN && code == EVENT_ENTRY && too_deep_for_return())
		record.client |= TRAP_TOO_DEEP;
	if (code == EVENT_ENTRY && captures & CAPTURE_BIT(CAPTURE_CALLER)) {
		const __u64 slot = TRAP_CALLER_SLOT(sp, fp, action->flags & TRAP_FROM_FP);

		caller = find_caller(slot, TRAP_LINK(regs));
		if (caller)
			send_data(regs, client, &record, EVENT_CALLER, caller);
	}
	if (code == EVENT_EXIT && captures & CAPTURE_BIT(CAPTURE_RESULT))
		send_values(regs, client, &record, CAPTURE_BIT(CAPTURE_RESULT));
	deliver(regs, client, &record);
	if (code == EVENT_ENTRY && captures & (CAPTURE_BIT(CAPTURE_ARGUMENTS) - 1))
		send_values(regs, client, &record, captures & (CAPTURE_BIT(CAPTURE_ARGUMENTS) - 1));
}

/* Verified once, like send_by_lane(). Weak, so that even an argument it ignores is passed. */
__weak __noinline int jump_is_taken(__u64 flags, __u64 tested, __u32 code)
{
	return trap_jump_is_taken(flags, tested, code);
}

/* The verifier allows no load from the context at a variable offset, so a helper makes it. */
static __always_inline bool is_taken(const struct trap_regs *regs, __u32 code)
{
	const int offset = trap_tested_offset(code);
	__u64 tested = 0;

	if (offset >= 0)
		bpf_probe_read_kernel(&tested, sizeof(tested), (const char *)regs + offset);
	return jump_is_taken(regs->flags, tested, code);
}

static __always_inline void trap(struct trap_regs *regs, __u32 index, __u32 batch,
				 enum vetted vetted)
{
	const __u64 thread = bpf_get_current_pid_tgid();
	const struct trap_action *action = bpf_map_lookup_elem(&actions, &index);
	struct trap_counter *counter;
	struct trap_client *client;
	__u32 key;
	__u8 mode;

	if (!action || (!(action->flags & (TRAP_AT_RETURN | TRAP_ANY_ADDRESS)) &&
			action->ip != (__u32)regs->ip))
		return;
	key = action->counter;
	counter = bpf_map_lookup_elem(&counters, &key);
	if (!counter)
		return;
	mode = *(volatile __u8 *)&counter->mode;
	key = counter->client;
	client = bpf_map_lookup_elem(&clients, &key);
	if (!mode || !client || !covers(client, thread, vetted) ||
	    done_by_successor(action, index, batch))
		return;
	for (int i = 0; i < TRAP_CHAIN_MAX && action; i++) {
		if (action->condition == SITE_ALWAYS || is_taken(regs, action->condition - 1)) {
			if (action->step)
				__sync_fetch_and_add(&counter->calls, (__s64)action->step);
			if (action->flags & mode)
				send(regs, action, counter, client, mode, thread);
		}
		key = action->next;
		if (!key)
			break;
		action = bpf_map_lookup_elem(&actions, &key);
	}
}

static __always_inline void trap_at(struct trap_regs *regs, __u64 ip, enum vetted vetted)
{
	const struct trap_place place = { ip, bpf_get_attach_cookie(regs) };
	const __u32 *index = bpf_map_lookup_elem(&places, &place);

	if (index)
		trap(regs, *index, (__u32)place.batch, vetted);
}

/* Each uprobe of a multi-uprobe link has its own cookie: the batch, then the action. */
SEC("uprobe")
int on_link(struct trap_regs *regs)
{
	const __u64 cookie = bpf_get_attach_cookie(regs);

	trap(regs, (__u32)cookie, cookie >> 32, VETTED_NOTHING);
	return 0;
}

/* The kernel has checked the address space, which lets a vfork child count as its parent. */
SEC("uprobe")
int on_event(struct trap_regs *regs)
{
	trap_at(regs, regs->ip, VETTED_ADDRESS_SPACE);
	return 0;
}

/* Here the kernel has checked nothing, and only its dispatcher knows which function returns. */
SEC("uprobe")
int on_event_return(struct trap_regs *regs)
{
	__u64 dispatch;

	if (!layout.task_utask)
		return 0;
	dispatch = read_kernel_word((__u64)current_utask() + layout.utask_vaddr);
	trap_at(regs, read_kernel_word(dispatch + layout.dispatch_address), VETTED_AT_ENTRY);
	return 0;
}

/* A site has another address in each process, but the dispatcher knows its offset in the file. */
SEC("uprobe")
int on_event_anywhere(struct trap_regs *regs)
{
	__u64 dispatch, uprobe;

	if (!layout.task_utask)
		return 0;
	dispatch = read_kernel_word((__u64)current_utask() + layout.utask_vaddr);
	uprobe = read_kernel_word(dispatch + layout.dispatch_uprobe);
	trap_at(regs, read_kernel_word(uprobe + layout.uprobe_offset), VETTED_NOTHING);
	return 0;
}
