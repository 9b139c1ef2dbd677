// SPDX-License-Identifier: GPL-2.0
#include "config/keys.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "config/config.h"
#include "config/values.h"
#include "object/nearest.h"
#include "session/budget/share.h"

#define ITEMS_MAX 1024
#define MIB (UINT64_C(1) << 20)
#define NS_PER_DAY (86400 * NS_PER_S)

enum kind {
	/* struct strings, an item a line */
	KIND_TARGETS,
	KIND_PATTERNS,
	KIND_TEXTS,

	KIND_ENGINES,  /* struct strings, from one line */
	KIND_WORD,     /* char *, in lower case */
	KIND_PERIOD,   /* char *, a duration */
	KIND_FLAG,     /* bool */
	KIND_COUNT,    /* uint32_t, or an int32_t with a limit that fits */
	KIND_PERCENT,  /* uint32_t, in millionths */
	KIND_SIZE,     /* uint64_t */
	KIND_DURATION, /* uint64_t */
	KIND_LISTEN,   /* struct http_settings */
};

#define IN_CONFIG(field) offsetof(struct config, field)
#define IN_RULE(field) offsetof(struct request, field)

static const struct key {
	enum section section;
	enum kind kind;
	const char *name;
	size_t offset;
	uint64_t least, most;
} keys[] = {
	{ SECTION_HOST, KIND_ENGINES, "engines", IN_CONFIG(policy.engines), 0, 0 },
	{ SECTION_HOST, KIND_TARGETS, "deny", IN_CONFIG(policy.denied), 0, 0 },
	{ SECTION_HOST, KIND_PERCENT, "budget", IN_CONFIG(policy.budget_ppm), 0, 0 },
	{ SECTION_HISTORY, KIND_FLAG, "enabled", IN_CONFIG(history.enabled), 0, 0 },
	{ SECTION_HISTORY, KIND_DURATION, "interval", IN_CONFIG(history.interval_ns),
	  100 * NS_PER_MS, NS_PER_DAY },
	{ SECTION_HISTORY, KIND_DURATION, "max_age", IN_CONFIG(history.max_age_ns), NS_PER_S,
	  3650 * NS_PER_DAY },
	{ SECTION_HISTORY, KIND_SIZE, "max_size", IN_CONFIG(history.max_bytes), MIB / 2,
	  (MIB * MIB) },
	{ SECTION_HTTP, KIND_LISTEN, "listen", IN_CONFIG(http), 0, 0 },
	{ SECTION_HTTP, KIND_COUNT, "max_series", IN_CONFIG(http.max_series), 1, 10000000 },
	{ SECTION_RULE, KIND_TARGETS, "target", IN_RULE(targets), 0, 0 },
	{ SECTION_RULE, KIND_PATTERNS, "function", IN_RULE(patterns), 0, 0 },
	{ SECTION_RULE, KIND_PATTERNS, "exclude", IN_RULE(excludes), 0, 0 },
	{ SECTION_RULE, KIND_TEXTS, "debug_dir", IN_RULE(debug_dirs), 0, 0 },
	{ SECTION_RULE, KIND_WORD, "engine", IN_RULE(engine), 0, 0 },
	{ SECTION_RULE, KIND_WORD, "exits", IN_RULE(exits), 0, 0 },
	{ SECTION_RULE, KIND_WORD, "budget", IN_RULE(budget), 0, 0 },
	{ SECTION_RULE, KIND_PERIOD, "for", IN_RULE(duration), 0, 0 },
	{ SECTION_RULE, KIND_FLAG, "count", IN_RULE(count_only), 0, 0 },
	{ SECTION_RULE, KIND_FLAG, "children", IN_RULE(children), 0, 0 },
	{ SECTION_RULE, KIND_FLAG, "call_sites", IN_RULE(call_sites), 0, 0 },
	{ SECTION_RULE, KIND_COUNT, "pid", IN_RULE(pid), 1, INT32_MAX },
	{ SECTION_RULE, KIND_PATTERNS, "root", IN_RULE(roots), 0, 0 },
	{ SECTION_RULE, KIND_TEXTS, "slow", IN_RULE(slows), 0, 0 },
	{ SECTION_RULE, KIND_TEXTS, "arg", IN_RULE(arguments), 0, 0 },
	{ SECTION_RULE, KIND_PATTERNS, "ret", IN_RULE(results), 0, 0 },
};

_Static_assert(ARRAY_SIZE(keys) <= KEYS_MAX, "KEYS_MAX is too small");

static const char *const sections[SECTIONS] = { "host", "history", "http", "rule" };

/* Say which of @names is nearest to @wrong, and list them all. */
static void suggest(const char *wrong, const struct strings *names, struct error *error)
{
	CLEANUP(free) char *all = strings_join(names, ", ");
	uint64_t least = NEAREST_FAR;

	error_remedy(error, "use one of %s", all ?: "");
	for (size_t i = 0; i < names->count; i++) {
		const uint64_t distance = nearest_distance(wrong, names->items[i]);

		if (distance >= least)
			continue;
		least = distance;
		error_remedy(error, "did you mean '%s'? There are %s", names->items[i], all ?: "");
	}
}

int section_find(const char *name, enum section *section, struct error *error)
{
	CLEANUP(strings_clear) struct strings names = {};

	for (*section = 0; *section < SECTIONS; (*section)++) {
		if (strcasecmp(name, sections[*section]) == 0)
			return 0;
		strings_addf(&names, "%s%s", sections[*section],
			     *section == SECTION_RULE ? " NAME" : "");
	}
	error_format(error, "", "there is no section [%.80s]", name);
	suggest(name, &names, error);
	return -EINVAL;
}

const char *section_name(enum section section)
{
	return sections[section];
}

int key_find(enum section section, const char *name, const struct key **key, struct error *error)
{
	CLEANUP(strings_clear) struct strings names = {};
	const struct key *elsewhere = NULL;

	for (*key = keys; *key < keys + ARRAY_SIZE(keys); (*key)++) {
		const bool is_named = strcmp((*key)->name, name) == 0;

		if ((*key)->section == section && is_named)
			return 0;
		if ((*key)->section == section)
			strings_add(&names, (*key)->name);
		else if (is_named)
			elsewhere = *key;
	}
	error_format(error, "", "[%s] has no key '%.80s'", sections[section], name);
	suggest(name, &names, error);
	if (elsewhere)
		error_remedy(error, "%s; '%s' belongs under [%s]", error->remedy, name,
			     sections[elsewhere->section]);
	return -EINVAL;
}

size_t key_index(const struct key *key)
{
	return (size_t)(key - keys);
}

bool key_is_list(const struct key *key)
{
	return key->kind <= KIND_TEXTS;
}

/* A blank or a comma has its place in a path, and in a name of C++ or Rust. */
static bool looks_like_several(enum kind kind, const char *value)
{
	const char *gap = strpbrk(value, " \t,");

	if (!gap || kind == KIND_TEXTS)
		return false;
	if (kind == KIND_TARGETS && strstr(value, ":/") && strstr(value, ":/") < gap)
		return strchr(gap, ':') || strstr(gap, " -");
	return !memchr(value, '(', (size_t)(gap - value)) && !strpbrk(value, "(<{") &&
	       !strstr(value, "operator");
}

static int read_item(const struct key *key, const struct setting *setting, struct strings *list,
		     struct error *error)
{
	if (!setting->quoted && looks_like_several(key->kind, setting->value))
		return error_set(
			error, -EINVAL,
			"give each value and each option a line of its own; if it is one value, put it in quotes",
			"'%.200s' looks like several values", setting->value);
	if (list->count == ITEMS_MAX)
		return error_set(error, -E2BIG, "name fewer; one glob can stand for many",
				 "'%s' is given more than %d times", key->name, ITEMS_MAX);
	if (strings_contain(list, setting->value))
		return 0;
	return strings_add(list, setting->value) < 0 ? error_memory(error) : 0;
}

static int read_word(const char *text, char **word, struct error *error)
{
	if (text_copy(word, text) < 0)
		return error_memory(error);
	for (char *c = *word; *c; c++)
		*c = (char)tolower((unsigned char)*c);
	return 0;
}

static int read_engines(const char *text, struct strings *engines, struct error *error)
{
	CLEANUP(free) char *words = NULL;
	char *rest = NULL;
	const int r = read_word(text, &words, error);

	strings_clear(engines);
	if (r < 0 || strcmp(words, "all") == 0)
		return r;
	for (char *word = strtok_r(words, " \t,", &rest); word;
	     word = strtok_r(NULL, " \t,", &rest)) {
		if (strcmp(word, "direct") != 0 && strcmp(word, "kmod") != 0 &&
		    strcmp(word, "bpf") != 0)
			return error_set(error, -EINVAL,
					 "list some of direct, kmod and bpf; or all",
					 "there is no engine '%s'", word);
		if (!strings_contain(engines, word) && strings_add(engines, word) < 0)
			return error_memory(error);
	}
	return engines->count ?
		       0 :
		       error_set(error, -EINVAL, "list some of direct, kmod and bpf; or all",
				 "no engine is named");
}

static const char *write_number(enum kind kind, uint64_t number, char text[VALUE_TEXT_SIZE])
{
	if (kind == KIND_SIZE)
		return value_write_size(number, text);
	if (kind == KIND_DURATION)
		return value_write_duration(number, text);
	snprintf(text, VALUE_TEXT_SIZE, "%" PRIu64, number);
	return text;
}

static int read_number(const struct key *key, const char *text, void *field, struct error *error)
{
	char least[VALUE_TEXT_SIZE], most[VALUE_TEXT_SIZE];
	uint64_t number = 0;
	const int r = key->kind == KIND_SIZE	 ? value_read_size(text, &number, error) :
		      key->kind == KIND_DURATION ? value_read_duration(text, &number, error) :
						   value_read_count(text, &number, error);

	if (r < 0)
		return r;
	if (number < key->least || number > key->most) {
		error_format(error, "", "%s = %.80s is out of range", key->name, text);
		error_remedy(error, "give a value from %s to %s",
			     write_number(key->kind, key->least, least),
			     write_number(key->kind, key->most, most));
		return -EINVAL;
	}
	if (key->kind == KIND_COUNT)
		*(uint32_t *)field = (uint32_t)number;
	else
		*(uint64_t *)field = number;
	return 0;
}

static int read_period(const char *text, char **period, struct error *error)
{
	char plain[VALUE_TEXT_SIZE];
	uint64_t ns;

	return value_read_duration(text, &ns, error) ?:
		       read_word(value_write_duration(ns, plain), period, error);
}

int key_read(const struct key *key, const struct setting *setting, void *base, struct error *error)
{
	void *field = (char *)base + key->offset;
	struct http_settings *http = field;
	const char *text = setting->value;

	if (!*text)
		return error_set(error, -EINVAL, "give it one, or remove the line",
				 "'%s' has no value", key->name);
	switch (key->kind) {
	case KIND_TARGETS:
	case KIND_PATTERNS:
	case KIND_TEXTS:
		return read_item(key, setting, field, error);
	case KIND_ENGINES:
		return read_engines(text, field, error);
	case KIND_WORD:
		return read_word(text, field, error);
	case KIND_PERIOD:
		return read_period(text, field, error);
	case KIND_FLAG:
		return value_read_flag(text, field, error);
	case KIND_PERCENT:
		return budget_parse(text, field, error);
	case KIND_LISTEN:
		return value_read_listen(text, &http->listen, &http->port, error);
	default:
		return read_number(key, text, field, error);
	}
}

static void write_text(const struct key *key, const char *text, FILE *out)
{
	CLEANUP(free) char *safe = text_escape(text);
	const char *quote = !strpbrk(text, " \t,#;'\"\\") ? "" : strchr(text, '"') ? "'" : "\"";

	fprintf(out, "%s = %s%s%s\n", key->name, quote, safe ?: "", quote);
}

static void write_engines(const struct strings *engines, FILE *out)
{
	CLEANUP(free) char *names = strings_join(engines, " ");

	fprintf(out, "engines = %s\n", engines->count && names ? names : "all");
}

static void write_listen(const struct http_settings *http, FILE *out)
{
	if (!http->listen)
		fputs("listen = off\n", out);
	else
		fprintf(out, strchr(http->listen, ':') ? "listen = [%s]:%u\n" : "listen = %s:%u\n",
			http->listen, http->port);
}

static void write_percent(const struct key *key, uint32_t ppm, FILE *out)
{
	if (ppm)
		fprintf(out, "%s = %g%%\n", key->name, ppm * 100.0 / PPM);
	else
		write_text(key, "off", out);
}

static void write_word(const struct key *key, const char *word, FILE *out)
{
	uint32_t ppm = BUDGET_RULE_PPM;
	struct error ignored;

	if (key->offset == IN_RULE(budget) && (!word || budget_parse(word, &ppm, &ignored) == 0))
		write_percent(key, ppm, out);
	else if (word)
		write_text(key, word, out);
}

static void write_key(const struct key *key, const void *field, FILE *out)
{
	const struct strings *list = field;
	char text[VALUE_TEXT_SIZE];

	switch (key->kind) {
	case KIND_TARGETS:
	case KIND_PATTERNS:
	case KIND_TEXTS:
		for (size_t i = 0; i < list->count; i++)
			write_text(key, list->items[i], out);
		break;
	case KIND_ENGINES:
		write_engines(list, out);
		break;
	case KIND_WORD:
	case KIND_PERIOD:
		write_word(key, *(char *const *)field, out);
		break;
	case KIND_FLAG:
		if (*(const bool *)field || key->section != SECTION_RULE)
			write_text(key, *(const bool *)field ? "yes" : "no", out);
		break;
	case KIND_COUNT:
		if (*(const uint32_t *)field)
			write_text(key, write_number(key->kind, *(const uint32_t *)field, text),
				   out);
		break;
	case KIND_PERCENT:
		write_percent(key, *(const uint32_t *)field, out);
		break;
	case KIND_LISTEN:
		write_listen(field, out);
		break;
	default:
		write_text(key, write_number(key->kind, *(const uint64_t *)field, text), out);
	}
}

void keys_write(enum section section, const void *base, FILE *out)
{
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (keys[i].section == section)
			write_key(&keys[i], (const char *)base + keys[i].offset, out);
}
