// SPDX-License-Identifier: GPL-2.0
/* An instruction does in a stub what it does in its place. The processor itself is the judge. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "arch/aarch64/encoding.h"
#include "arch/isa.h"
#include "arch/stub.h"
#include "arch/thread.h"
#include "base/macro.h"
#include "engine/direct/room.h"
#include "thread_ops.h"

#define SEED 64
#define ROUNDS 3000
#define MB (INT64_C(1) << 20)
#define SPACE (260 * MB)
#define ISLAND_BYTES 8192
#define RUNTIME_AT 1024
#define RING_BYTES (4U << 20)
#define HAS_GUARDED_STACKS (1UL << 32)
#define FLAGS_MASK 0xf0000000
#define UP_TO_30 "2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30"

enum way_out {
	FELL_THROUGH,
	BRANCHED
};

struct state {
	_Alignas(16) uint64_t vectors[64];
	uint64_t registers[31], flags, way_out, sp;
};

struct state state_in, state_out;

/* Jumps to @code with x0 and x1 on the stack. That ends in come_back, with them there again. */
void go(uint64_t code);
extern const char come_back[];

__asm__(".macro kept op\n"
	".irp n, 18,19,20,21,22,23,24,25,26,27,28,29,30; \\op x\\n, [sp, #\\n * 8]; .endr\n"
	".irp n, 8,9,10,11,12,13,14,15; \\op d\\n, [sp, #\\n * 8]; .endr\n"
	".endm\n"
	".macro move op, state\n"
	"adrp x1, \\state; add x1, x1, :lo12:\\state\n"
	".irp n, " UP_TO_30 "; \\op x\\n, [x1, #512 + \\n * 8]; .endr\n"
	".irp n, 0,1," UP_TO_30 ",31; \\op q\\n, [x1, #\\n * 16]; .endr\n"
	".endm\n"
	".text; .p2align 2; .globl go, come_back; .hidden go, come_back\n"
	"go: sub sp, sp, #256; kept str; move ldr, state_in\n"
	"ldr x2, [x1, #760]; msr nzcv, x2; ldr x2, [x1, #512]; str x2, [sp, #-16]!\n"
	"ldr x2, [x1, #520]; str x2, [sp, #8]; ldr x2, [x1, #528]; br x0\n"
	"come_back: move str, state_out\n"
	"ldp x2, x3, [sp], #16; str x2, [x1, #512]; str x3, [x1, #520]\n"
	"mrs x2, nzcv; str x2, [x1, #760]; str x0, [x1, #768]; mov x2, sp; str x2, [x1, #776]\n"
	"kept ldr; add sp, sp, #256; ret\n");

static uint64_t here; /* the window, in the middle of the space */
static struct anchor anchor;
static struct arena_layout *arena;
static unsigned short seed[3] = { SEED };

static bool guarded_stacks; /* whether the machine is to seem to have them */
static struct stub built;

unsigned long real_getauxval(unsigned long type) __asm__("__getauxval");

unsigned long getauxval(unsigned long type)
{
	const unsigned long value = real_getauxval(type);

	if (type != AT_HWCAP)
		return value;
	return guarded_stacks ? value | HAS_GUARDED_STACKS : value & ~HAS_GUARDED_STACKS;
}

static uint32_t any(uint32_t count)
{
	return (uint32_t)jrand48(seed) % count;
}

static void put(uint64_t address, const void *code, size_t size)
{
	memcpy((void *)address, code, size);
	__builtin___clear_cache((char *)address, (char *)address + size);
}

static void put_way_out(uint64_t address, enum way_out way)
{
	const uint64_t back = (uintptr_t)come_back;
	/* stp x0, x1, [sp, #-16]!; mov x0, #way; ldr x1, back; br x1 */
	const uint32_t code[] = { 0xa9bf07e0, 0xd2800000 | way << 5, 0x58000041,
				  0xd61f0020, (uint32_t)back,	     (uint32_t)(back >> 32) };

	put(address, code, sizeof(code));
}

/* A distance of @bits bits, in words, that keeps clear of the code around the window. */
static int32_t any_distance(unsigned int bits)
{
	const int32_t words = 16 + (int32_t)any((1U << (bits - 1)) - 16);

	return any(2) ? words : -words;
}

/* Returns a random instruction, and sets where it may branch to, or 0. */
static uint32_t choose(uint64_t *target)
{
	static const uint32_t literals[] = { 0x18000000, 0x58000000, 0x98000000, 0xd8000000,
					     0x1c000000, 0x5c000000, 0x9c000000 };
	static const uint32_t indirect[] = { A64_BR, A64_BLR, 0xd65f0000 };
	const uint32_t kind = any(8), reg = any(32), base = any(30);
	const int32_t words = any_distance(kind == 0 ? 26 : kind == 3 ? 14 : 19);
	const uint32_t field = ((uint32_t)words & 0x7ffff) << 5;

	*target = kind <= 4 ? here + (uint64_t)(int64_t)words * 4 : 0;
	switch (kind) {
	case 0: /* b, bl */
		return 0x14000000 | any(2) << 31 | ((uint32_t)words & 0x3ffffff);
	case 1: /* b.cond */
		return 0x54000000 | field | any(16);
	case 2: /* cbz, cbnz */
		state_in.registers[base] &= any(2) ? 0 : ~UINT64_C(0) << 32 * any(2);
		return 0x34000000 | any(2) << 31 | any(2) << 24 | field | base;
	case 3: /* tbz, tbnz */
		return 0x36000000 | any(2) << 31 | any(64) << 19 | (field & 0x7ffe0) | reg;
	case 4:
		state_in.registers[base] = *target;
		return indirect[any(3)] | base << 5;
	case 5: /* adr, adrp */
		return 0x10000000 | any(8) << 29 | field | reg;
	case 6:
		memcpy((int32_t *)here + words, state_in.vectors + any(60), 16);
		return literals[any(ARRAY_SIZE(literals))] | field | reg;
	default: /* adcs */
		return 0xba000000 | any(32) << 16 | base << 5 | reg;
	}
}

static struct state run(uint32_t word)
{
	const uint32_t code[] = { 0xa8c107e0, word }; /* ldp x0, x1, [sp], #16 */

	put(here - 4, code, sizeof(code));
	go(here - 4);
	return state_out;
}

static uint64_t place_island(uint64_t target)
{
	for (;;) {
		const int64_t distance = 2 * MB + (int64_t)any(125 * MB / 16) * 16;
		const uint64_t island = here + (uint64_t)(any(2) ? distance : -distance);

		if (target + 64 - island > ISLAND_BYTES + 64)
			return island;
	}
}

static struct stub_hit choose_hit(const struct site *site)
{
	static const uint32_t kinds[] = { HIT_COUNT, HIT_COUNT | HIT_EVENT, HIT_EVENT,
					  HIT_UNCOUNT };
	struct stub_hit hit = { .site = site,
				.request = kinds[any(4)] | any(RUNTIME_COUNTERS)
								   << RUNTIME_CODE_BITS };

	if ((hit.request & HIT_EVENT) && site->condition == SITE_ALWAYS && any(2)) {
		hit.arguments = (uint8_t)any(64);
		hit.result = any(2);
		hit.caller = any(2);
	}
	return hit;
}

struct reading {
	const struct ring_event *next;
	uint32_t tag;
};

static void expect_event(struct reading *reading, uint64_t data, uint32_t code)
{
	assert_int_equal(reading->next++->word, data << RUNTIME_TAG_BITS | reading->tag | code);
}

static void expect_datum(struct reading *reading, uint64_t index, uint64_t value)
{
	if (value >> 32)
		expect_event(reading, value >> 32, STUB_CODE_VALUE_HIGH);
	expect_event(reading, index << 32 | (uint32_t)value, STUB_CODE_VALUE);
}

static void check_events(const struct stub_hit *hit, bool sent, uint64_t from)
{
	const struct ring_event *ring = (const void *)(arena + 1);
	const uint64_t to = arena->slots[0].head ?: RING_ORIGIN;
	struct reading reading = { ring + (from - RING_ORIGIN) / RING_EVENT_SIZE,
				   hit->request % HIT_COUNT };

	if (sent && hit->caller) {
		/* Which of its bits a signature has is the kernel's choice. */
		register uint64_t link __asm__("x30") = state_in.registers[30];

		__asm__ volatile("hint #7" : "+r"(link));
		expect_event(&reading, link, STUB_CODE_CALLER);
	}
	if (sent && hit->result)
		expect_datum(&reading, STUB_RESULT, state_in.registers[0]);
	if (sent)
		expect_event(&reading, state_out.sp + (uint64_t)hit->site->sp_offset, 0);
	for (unsigned int i = 0; sent && i < STUB_RESULT; i++)
		if (hit->arguments & 1U << i)
			expect_datum(&reading, i, state_in.registers[i]);
	assert_ptr_equal(reading.next, ring + (to - RING_ORIGIN) / RING_EVENT_SIZE);
	for (; from < to; from += RING_EVENT_SIZE)
		assert_int_equal((uint8_t)ring[(from - RING_ORIGIN) / RING_EVENT_SIZE].high,
				 (uint8_t)(from >> RING_LAP_SHIFT));
}

static void try_one(void)
{
	struct window window = { .address = here, .kind = WINDOW_PLAIN, .code_size = 4, .size = 4 };
	struct site site = { .address = here, .role = SITE_TAIL, .sp_offset = (int32_t)any(9000) };
	struct stub_plan plan = { .window = &window,
				  .settings.anchor = (uintptr_t)&anchor,
				  .n_hits = 1 };
	const enum stub_switch thrown = any(4) ? SWITCHES : any(SWITCHES);
	const uint64_t head = arena->slots[0].head ?: RING_ORIGIN;
	uint64_t target, *counter, count;
	struct state wanted, got;
	struct stub_jumps jumps;
	struct stub stub;
	uint32_t word, request;

	for (size_t i = 0; i < sizeof(state_in); i++)
		((uint8_t *)&state_in)[i] = (uint8_t)any(256);
	state_in.flags &= FLAGS_MASK;
	state_in.registers[any(6)] >>= 32;
	word = choose(&target);
	if (target)
		put_way_out(target, BRANCHED);
	wanted = run(word);

	a64_write(window.bytes, word);
	site.condition = a64_is_conditional(word) && any(2);
	plan.hits[0] = choose_hit(&site);
	plan.address = place_island(target);
	plan.runtime = plan.address + RUNTIME_AT;
	assert_int_equal(stub_build(&plan, &stub, &jumps), 0);
	assert_true(stub.size <= stub_room(&plan));
	request = site.condition && wanted.way_out != BRANCHED ? 0 : plan.hits[0].request;
	if (thrown != SWITCHES && stub.switches[thrown].present) {
		const struct toggle *toggle = &stub.switches[thrown];

		assert_true(a64_is_b(a64_read(toggle->normal)));
		assert_memory_equal(toggle->normal + 1, toggle->thrown + 1, 3);
		memcpy(stub.code + toggle->offset, toggle->thrown, toggle_size);
		request &= thrown == SWITCH_MUTE ? ~(uint32_t)HIT_EVENT : 0;
	}
	put(plan.address, stub.code, stub.size);
	put(plan.runtime, runtime_code, (size_t)(runtime_code_end - runtime_code));
	put(plan.runtime, &plan.settings, sizeof(plan.settings));
	/* Without its hint, a thread takes the slow path. */
	if (!any(4))
		anchor.slots[thread_word(0) % ANCHOR_THREADS] = 0;
	counter = &arena->slots[0].counters[plan.hits[0].request % HIT_COUNT >> RUNTIME_CODE_BITS];
	count = *counter + !!(request & HIT_COUNT) - !!(request & HIT_UNCOUNT);
	got = run(a64_read(jumps.code));

	/* Only a veneer may change a register. */
	if (target && target - plan.address + 127 * MB > 254 * MB)
		got.registers[A64_IP0] = wanted.registers[A64_IP0];
	if (memcmp(&got, &wanted, sizeof(got)) != 0)
		fail_msg("%08x does otherwise in a stub", word);
	assert_int_equal(*counter, count);
	check_events(&plan.hits[0], request & HIT_EVENT, head);
}

static void displaced_instructions_do_the_same(void **unused UNUSED)
{
	char *space = mmap(NULL, SPACE, PROT_READ | PROT_WRITE | PROT_EXEC,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	arena = mmap(NULL, sizeof(*arena) + RING_BYTES, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	assert_true(space != MAP_FAILED && arena != MAP_FAILED);
	madvise(space, SPACE, MADV_NOHUGEPAGE);
	arena->rings[0] = (struct ring_place){ sizeof(*arena), RING_BYTES };
	anchor.arena = (uintptr_t)arena;
	here = (uintptr_t)space + SPACE / 2 + 0x234;
	put_way_out(here + 4, FELL_THROUGH);
	for (int round = 0; round < ROUNDS; round++)
		try_one();
}

static int build_hit(uint32_t word, enum site_role role, int64_t distance, struct stub_hit hit)
{
	struct window window = {
		.address = 1024 * MB, .kind = WINDOW_PLAIN, .code_size = 4, .size = 4
	};
	const struct site site = { .address = window.address, .role = role };
	struct stub_plan plan = { .window = &window,
				  .address = window.address + (uint64_t)distance,
				  .runtime = window.address + (uint64_t)distance,
				  .hits = { hit },
				  .n_hits = 1 };
	struct stub_jumps jumps;

	plan.hits[0].site = &site;
	a64_write(window.bytes, word);
	return stub_build(&plan, &built, &jumps);
}

static int build(uint32_t word, enum site_role role, int64_t distance)
{
	return build_hit(word, role, distance, (struct stub_hit){ .request = HIT_COUNT });
}

static void refuses_what_it_cannot_keep(void **unused UNUSED)
{
	const uint32_t far_jump = a64_branch(A64_B, 0, 100 * MB);

	assert_int_equal(build(0xc85f7c01, SITE_ENTRY, MB), -EINVAL); /* ldxr */
	assert_int_equal(build(0xc8027c01, SITE_ENTRY, MB), -EINVAL); /* stxr */
	assert_int_equal(build(A64_BLR | A64_LR << 5, SITE_ENTRY, MB), -EINVAL);
	assert_int_equal(build(A64_NOP, SITE_ENTRY, 128 * MB), -ERANGE);
	/* Within a function x16 may be live. */
	assert_int_equal(build(far_jump, SITE_TAIL, -100 * MB), 0);
	assert_int_equal(build(far_jump, SITE_LOOP, -100 * MB), -ERANGE);
}

static void returns_match_calls_on_guarded_stacks(void **unused UNUSED)
{
	const struct stub_hit with_caller = { .request = HIT_EVENT, .caller = true };
	const uint32_t jump = a64_branch(A64_B, 0, 100 * MB), call = jump | A64_BL;

	for (int guarded = 1; guarded >= 0; guarded--) {
		guarded_stacks = guarded;
		assert_int_equal(build(jump, SITE_TAIL, MB), 0);
		assert_int_equal(build(call, SITE_ENTRY, MB), 0);
		assert_int_equal(build(jump, SITE_TAIL, -100 * MB), guarded ? -ERANGE : 0);
		assert_int_equal(build(call, SITE_ENTRY, -100 * MB), guarded ? -ERANGE : 0);
		assert_int_equal(build_hit(call, SITE_ENTRY, MB, with_caller),
				 guarded ? -EINVAL : 0);
	}
}

/* Erratum 835769 of the Cortex-A53, which no emulator has. */
static void no_multiply_follows_a_load(void **unused UNUSED)
{
	static const uint32_t words[] = { 0x9b010800, 0x9ba28c20 }; /* madd, umsubl */

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		size_t copies = 0;

		assert_int_equal(build_hit(words[i], SITE_ENTRY, MB,
					   (struct stub_hit){ .request = HIT_COUNT | HIT_EVENT }),
				 0);
		for (size_t at = A64_SIZE; at < built.size; at += A64_SIZE) {
			if (a64_read(built.code + at) != words[i])
				continue;
			assert_false(a64_is_load_store(a64_read(built.code + at - A64_SIZE)));
			copies++;
		}
		assert_int_equal(copies, 3); /* muted, whole and bypassed */
	}
}

static void signatures_with_the_pc_stay_in_place(void **unused UNUSED)
{
	/* paciasppc, pacibsppc, pacnbiasppc, pacnbibsppc, pacm, autiasppc, autibsppc */
	static const uint32_t words[] = { 0xdac1a3fe, 0xdac1a7fe, 0xdac183fe, 0xdac187fe,
					  0xd50324ff, 0xf380001f, 0xf3a0003f };
	const unsigned int wanted = TRAIT_PINNED | TRAIT_NO_UPROBE;

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		struct instruction instruction;
		uint8_t code[A64_SIZE];

		a64_write(code, words[i]);
		assert_true(native_isa->decode->instruction(code, sizeof(code), 0, &instruction));
		assert_int_equal(instruction.traits & wanted, wanted);
	}
}

static void islands_spare_the_heap_and_the_stack(void **unused UNUSED)
{
	struct mapping list[] = { { .start = 4 * MB, .end = 8 * MB, .path = "program" },
				  { .start = 8000 * MB, .end = 9000 * MB, .path = "library" },
				  { .start = 9127 * MB, .end = 9128 * MB, .path = "[stack]" } };
	const struct maps maps = { .list = { .items = list, .count = ARRAY_SIZE(list) } };
	const struct zone program = { 4 * MB, 8 * MB }, library = { 8998 * MB, 9000 * MB };
	const struct growth usual = { 40 * MB, 8 * MB }, tight = { 8 * MB, 128 * MB };
	/* Under an unlimited stack, libraries lie below the program, and its heap comes last. */
	const struct growth last = { 9000 * MB, UINT64_MAX };

	assert_int_equal(room_find(&maps, usual, program, MB), 3 * MB);
	assert_int_equal(room_find(&maps, usual, program, 8 * MB), 32 * MB);
	assert_int_equal(room_find(&maps, tight, program, 8 * MB), 0);
	assert_int_equal(room_find(&maps, usual, library, MB), 9000 * MB);
	assert_int_equal(room_find(&maps, tight, library, MB), 0);
	list[2] = (struct mapping){ .start = 19000 * MB, .end = 19001 * MB, .path = "[stack]" };
	assert_int_equal(room_find(&maps, last, library, MB), 0);
}

static int find_loader(struct dl_phdr_info *info, size_t size UNUSED, void *data)
{
	uint64_t *range = data;

	for (int i = 0; info->dlpi_addr == getauxval(AT_BASE) && i < info->dlpi_phnum; i++) {
		if (info->dlpi_phdr[i].p_type == PT_LOAD && (info->dlpi_phdr[i].p_flags & PF_X)) {
			range[0] = info->dlpi_addr + info->dlpi_phdr[i].p_vaddr;
			range[1] = range[0] + info->dlpi_phdr[i].p_memsz;
		}
	}
	return 0;
}

static void finds_the_thread_id_both_ways(void **unused UNUSED)
{
	CLEANUP(close) int memory = open("/proc/self/mem", O_RDONLY);
	int32_t seen = 0, foreseen = 0;
	uint64_t loader[2] = {};

	dl_iterate_phdr(find_loader, loader);
	assert_true(thread_block_is_usual(memory, thread_pointer()));
	assert_false(thread_block_is_usual(memory, 0));
	assert_false(
		thread_block_find_tid(memory, thread_pointer(), (uint32_t)gettid() + 1, &seen));
	assert_true(thread_block_find_tid(memory, thread_pointer(), (uint32_t)gettid(), &seen));
	assert_true(thread_code_find_tid(memory, loader[0], loader[1], &foreseen));
	assert_int_equal(seen, foreseen);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(displaced_instructions_do_the_same),
		cmocka_unit_test(refuses_what_it_cannot_keep),
		cmocka_unit_test(returns_match_calls_on_guarded_stacks),
		cmocka_unit_test(no_multiply_follows_a_load),
		cmocka_unit_test(signatures_with_the_pc_stay_in_place),
		cmocka_unit_test(islands_spare_the_heap_and_the_stack),
		cmocka_unit_test(finds_the_thread_id_both_ways),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
