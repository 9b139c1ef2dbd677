// SPDX-License-Identifier: GPL-2.0
#include "object/remarks.h"

#include <string.h>

/* No address has it, so the facts can keep functions without code among the others. */
#define CODELESS_KEY (UINT64_C(1) << 63)

static int read_codeless(struct wire *wire, struct facts *facts, struct selection *codeless)
{
	const uint64_t address = get_number(wire, ADDRESS_MAX);
	const char *name = get_text(wire, TEXT_MAX), *reason = get_text(wire, TEXT_MAX);
	const size_t size = strlen(reason) + 1;
	const uint64_t key = hash_bytes(name, strlen(name)) | CODELESS_KEY;
	struct function *function = map_get(&facts->functions, key);

	if (!*name || !*reason)
		return -EBADMSG;
	if (!function) {
		function = calloc(1, sizeof(*function) + size);
		if (!function)
			return -ENOMEM;
		function->address = address;
		function->codeless = true;
		function->name = strdup(name);
		function->uncountable = function->untimable = memcpy(function + 1, reason, size);
		if (!function->name || map_put(&facts->functions, key, function) < 0) {
			free((void *)function->name);
			free(function);
			return -ENOMEM;
		}
	}
	return ARRAY_PUSH(codeless, function);
}

int remarks_read(struct wire *wire, struct facts *facts, struct remarks *remarks)
{
	int r = get_texts(wire, &remarks->notes);

	for (size_t left = get_number(wire, CHOICES_MAX); r == 0 && left; left--) {
		struct ifunc_choice choice;

		get_bytes(wire, &choice, sizeof(choice));
		r = ARRAY_PUSH(&remarks->choices, choice);
	}
	for (size_t left = get_number(wire, CODELESS_MAX); r == 0 && left; left--)
		r = read_codeless(wire, facts, &remarks->codeless);
	return r;
}

void remarks_clear(struct remarks *remarks)
{
	strings_clear(&remarks->notes);
	free(remarks->choices.items);
	free(remarks->codeless.items);
}

/* Until it is bound, a slot holds the address of no implementation. */
static bool is_bound_elsewhere(const struct remarks *remarks, const struct ifunc_choice *choice,
			       const struct lookup *lookup)
{
	const uint64_t bound = choice->slot ? lookup->read_pointer(lookup, choice->slot) : 0;

	for (size_t i = 0; bound && bound != choice->function && i < remarks->choices.count; i++)
		if (remarks->choices.items[i].slot == choice->slot &&
		    remarks->choices.items[i].function == bound)
			return true;
	return false;
}

bool remarks_rule_out(const struct remarks *remarks, const struct function *function,
		      const struct lookup *lookup)
{
	bool out = false;

	for (size_t i = 0; lookup->read_pointer && i < remarks->choices.count; i++) {
		if (remarks->choices.items[i].function != function->address)
			continue;
		if (!is_bound_elsewhere(remarks, &remarks->choices.items[i], lookup))
			return false;
		out = true;
	}
	return out;
}
