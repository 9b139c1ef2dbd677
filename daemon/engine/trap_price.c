// SPDX-License-Identifier: GPL-2.0
#include "engine/trap_price.h"

#include <fcntl.h>
#include <link.h>
#include <math.h>

#include "arch/isa.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/log.h"
#include "engine/uprobe.h"

#define ROUNDS 5
#define CALLS_PER_ROUND 32
/* No trap is this quick, so its uprobe has not fired. */
#define IMPLAUSIBLE_NS 20

/* Those of a virtual machine, where traps are dear: too high a price errs on the safe side. */
#define DEFAULT_EMULATED_NS 1500
#define DEFAULT_STEPPED_NS 4000
#define DEFAULT_RETURN_NS 1500

struct known_price {
	const struct function *function;
	enum exit_style exits;
	struct price price;
};

static trap_specimen_fn specimen_code(size_t index)
{
	return index == SPECIMEN_RETURN ? trap_return_specimen : trap_specimens[index];
}

/* The program itself is the first object. */
static int find_bias(struct dl_phdr_info *info, size_t size UNUSED, void *bias)
{
	const uint64_t code = (uintptr_t)trap_return_specimen - info->dlpi_addr;

	for (size_t i = 0; i < info->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &info->dlpi_phdr[i];

		if (segment->p_type == PT_LOAD && code - segment->p_vaddr < segment->p_filesz) {
			*(uint64_t *)bias = info->dlpi_addr + segment->p_vaddr - segment->p_offset;
			return 1;
		}
	}
	return -1;
}

int specimens_new(struct specimens **result)
{
	CLEANUP(specimens_free) struct specimens *self = calloc(1, sizeof(*self));
	struct error error;

	if (!self)
		return -ENOMEM;
	self->image.fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	if (self->image.fd < 0 || dl_iterate_phdr(find_bias, &self->image.bias) != 1 ||
	    process_open(getpid(), &self->process, &error) < 0)
		return -ENOENT;
	for (uint32_t i = 0; i < SPECIMENS; i++) {
		const uint64_t offset = (uintptr_t)specimen_code(i) - self->image.bias;

		self->sites[i] = (struct site){ .address = offset, .trap_address = offset };
		self->functions[i] = (struct function){ .address = offset,
							.sites = &self->sites[i],
							.n_sites = 1 };
		self->probes[i] = (struct probe){
			.image = &self->image,
			.function = &self->functions[i],
			.exits = EXITS_RETURN,
			.wanted = i == SPECIMEN_RETURN ? PROBE_TIME : PROBE_COUNT,
			.number = i,
		};
	}
	*result = TAKE_PTR(self);
	return 0;
}

void specimens_free(struct specimens *specimens)
{
	if (specimens->process)
		process_free(specimens->process);
	closep(&specimens->image.fd);
	free(specimens);
}

static int by_value(const void *left, const void *right)
{
	const double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

/* The median leaves out the first round, which sets things up, and one that was preempted. */
static double time_specimen(size_t index)
{
	const trap_specimen_fn specimen = specimen_code(index);
	double rounds[ROUNDS];

	for (size_t round = 0; round < ROUNDS; round++) {
		const uint64_t start = now_ns();

		for (size_t i = 0; i < CALLS_PER_ROUND; i++)
			trap_specimen_call(specimen);
		rounds[round] = (double)(now_ns() - start) / CALLS_PER_ROUND;
	}
	qsort(rounds, ROUNDS, sizeof(*rounds), by_value);
	return rounds[ROUNDS / 2];
}

struct trap_costs trap_costs_measure(bool armed, double event_part)
{
	struct trap_costs costs = { 0 };

	for (size_t kind = 0; armed && kind < TRAP_KINDS; kind++) {
		costs.trap[kind] = time_specimen(kind);
		armed = costs.trap[kind] > IMPLAUSIBLE_NS;
	}
	if (armed) {
		costs.return_probe = fmax(
			time_specimen(SPECIMEN_RETURN) - costs.trap[TRAP_EMULATED], IMPLAUSIBLE_NS);
	} else {
		log_warning("cannot measure what a uprobe costs, so budgets go by default prices");
		costs.trap[TRAP_EMULATED] = DEFAULT_EMULATED_NS;
		costs.trap[TRAP_STEPPED] = costs.trap[TRAP_LONG_NOP] = DEFAULT_STEPPED_NS;
		costs.return_probe = DEFAULT_RETURN_NS;
	}
	costs.event = costs.trap[TRAP_EMULATED] * event_part;
	log_debug(
		"a uprobe costs %.0f ns emulated, %.0f stepped, %.0f on a long no-op, %.0f to return",
		costs.trap[TRAP_EMULATED], costs.trap[TRAP_STEPPED], costs.trap[TRAP_LONG_NOP],
		costs.return_probe);
	return costs;
}

static double cost_at(const struct trap_costs *costs, const struct image *image, uint64_t address)
{
	uint8_t code[TRAP_CODE_MAX];
	uint64_t offset;
	const ssize_t size = uprobe_offset(image, address, &offset) < 0 ?
				     0 :
				     pread(image->fd, code, sizeof(code), (off_t)offset);

	return costs->trap[size > 0 ? native_isa->trap->kind(code, (size_t)size) : TRAP_STEPPED];
}

/* A call leaves by one of the exits, and it is not known by which. */
static double mean_exit_cost(const struct trap_costs *costs, const struct probe *probe)
{
	const struct function *function = probe->function;
	double sum = 0, exits = 0;

	for (size_t i = 1; i < function->n_sites; i++) {
		const struct site *site = &function->sites[i];

		if (site->role == SITE_ENTRY || site->role == SITE_LOOP)
			continue;
		exits++;
		if (site->trap_address != function->sites[0].trap_address &&
		    (site->role != SITE_EXIT || probe->exits == EXITS_SITE))
			sum += cost_at(costs, probe->image, site->trap_address);
	}
	return sum / fmax(exits, 1);
}

static struct price add_up(const struct trap_costs *costs, const struct probe *probe)
{
	const struct function *function = probe->function;
	struct price price = { 0 };

	if (!function->n_sites)
		return price;
	price.counted_ns = cost_at(costs, probe->image, function->sites[0].trap_address);
	price.timed_ns = price.counted_ns + mean_exit_cost(costs, probe) + 2 * costs->event;
	if (probe->exits == EXITS_RETURN) {
		price.timed_ns += costs->return_probe;
		if (function->address != function->sites[0].trap_address)
			price.timed_ns += cost_at(costs, probe->image, function->address);
	}
	return price;
}

struct price trap_price(struct trap_prices *prices, const struct trap_costs *costs,
			const struct probe *probe)
{
	struct known_price *known;

	if (!probe->numbered || ARRAY_RESERVE(prices, (size_t)probe->number + 1) < 0)
		return add_up(costs, probe);
	while (prices->count <= probe->number)
		prices->items[prices->count++] = (struct known_price){ 0 };
	known = &prices->items[probe->number];
	if (known->function != probe->function || known->exits != probe->exits)
		*known =
			(struct known_price){ probe->function, probe->exits, add_up(costs, probe) };
	return known->price;
}
