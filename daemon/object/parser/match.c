// SPDX-License-Identifier: GPL-2.0
#include "object/parser/match.h"

#include <fnmatch.h>
#include <string.h>

#include "object/parser/names.h"

#define GLOB_LETTERS "*?[\\"
#define WORD_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
/* With more patterns than this, a search for each one's word costs more than it saves. */
#define FEW_PATTERNS 16

struct pattern {
	const char *text;
	bool *matched;	  /* NULL in an exclusion */
	const char *word; /* a run of letters that every match contains */
	size_t word_length;
	bool is_name; /* it has matched literally */
};

/* A match as a glob, which counts only if the pattern turns out to be nobody's name. */
struct glob_match {
	const struct pattern *pattern;
	size_t candidate;
};

enum verdict {
	VERDICT_PICKED = 1 << 0,
	VERDICT_EXCLUDED = 1 << 1,
};

struct matcher {
	ARRAY(struct pattern) patterns; /* by text */
	ARRAY(const struct pattern *) globs;
	ARRAY(struct glob_match) glob_matches;
	uint8_t *verdicts; /* enum verdict, for each candidate */
};

static void matcher_clearp(struct matcher *matcher)
{
	free(matcher->patterns.items);
	free(matcher->globs.items);
	free(matcher->glob_matches.items);
	free(matcher->verdicts);
}

static int compare_patterns(const void *a, const void *b)
{
	return strcmp(((const struct pattern *)a)->text, ((const struct pattern *)b)->text);
}

static void find_word(struct pattern *pattern)
{
	pattern->word = pattern->text;
	for (const char *at = pattern->text; *at && *at != '[';) {
		const size_t length = strspn(at, WORD_LETTERS);

		if (length > pattern->word_length) {
			pattern->word = at;
			pattern->word_length = length;
		}
		at += length ?: 1;
	}
}

static int add_patterns(struct matcher *matcher, const struct strings *texts, bool *matched)
{
	for (size_t i = 0; i < texts->count; i++) {
		struct pattern pattern = { .text = texts->items[i] };

		pattern.matched = matched ? &matched[i] : NULL;
		find_word(&pattern);
		if (ARRAY_PUSH(&matcher->patterns, pattern) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int matcher_init(struct matcher *matcher, const struct selector *selector, bool *matched,
			size_t n_candidates)
{
	matcher->verdicts = calloc(n_candidates + 1, sizeof(*matcher->verdicts));
	if (!matcher->verdicts || add_patterns(matcher, selector->patterns, matched) < 0 ||
	    add_patterns(matcher, selector->excludes, NULL) < 0)
		return -ENOMEM;
	SORT(&matcher->patterns, compare_patterns);
	for (size_t i = 0; i < matcher->patterns.count; i++)
		if (strpbrk(matcher->patterns.items[i].text, GLOB_LETTERS) &&
		    ARRAY_PUSH(&matcher->globs, &matcher->patterns.items[i]) < 0)
			return -ENOMEM;
	return 0;
}

static void record(struct matcher *matcher, const struct pattern *pattern, size_t candidate)
{
	matcher->verdicts[candidate] |= pattern->matched ? VERDICT_PICKED : VERDICT_EXCLUDED;
	if (pattern->matched)
		*pattern->matched = true;
}

static bool has_word(const struct pattern *pattern, const char *name)
{
	return memmem(name, strlen(name), pattern->word, pattern->word_length);
}

static void try_literals(struct matcher *matcher, const char *name, size_t candidate)
{
	struct pattern *const first = matcher->patterns.items, *const end = first +
									    matcher->patterns.count;
	const struct pattern key = { .text = name };
	struct pattern *pattern =
		bsearch(&key, first, matcher->patterns.count, sizeof(key), compare_patterns);

	/* The same text can be given several times. */
	while (pattern && pattern > first && compare_patterns(pattern - 1, &key) == 0)
		pattern--;
	for (; pattern && pattern < end && compare_patterns(pattern, &key) == 0; pattern++) {
		pattern->is_name = true;
		record(matcher, pattern, candidate);
	}
}

/* @name may be NULL, for a spelling that does not exist. */
static int try_spelling(struct matcher *matcher, const char *name, size_t candidate)
{
	if (!name)
		return 0;
	try_literals(matcher, name, candidate);
	for (size_t i = 0; i < matcher->globs.count; i++) {
		const struct pattern *glob = matcher->globs.items[i];

		if (!glob->is_name && has_word(glob, name) && fnmatch(glob->text, name, 0) == 0 &&
		    ARRAY_PUSH(&matcher->glob_matches, (struct glob_match){ glob, candidate }) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* A name without parameters has no word that the @full one lacks, which saves most demangling. */
static bool short_name_may_match(const struct matcher *matcher, const char *full)
{
	for (size_t i = 0; i < matcher->patterns.count; i++)
		if (i == FEW_PATTERNS || has_word(&matcher->patterns.items[i], full))
			return true;
	return false;
}

/* Nobody writes a function's ABI tags. Returns whether @name had any. */
static bool drop_abi_tags(char *name)
{
	bool dropped = false;

	for (char *end; name && (name = strstr(name, "[abi:")) && (end = strchr(name, ']'));) {
		/* NOLINTNEXTLINE(bugprone-not-null-terminated-result): the terminator moves too */
		memmove(name, end + 1, strlen(end));
		dropped = true;
	}
	return dropped;
}

/* Rust's v0 names spell out each instance, as in f::<u8>. Returns whether @name did. */
static bool drop_generic_arguments(char *name)
{
	bool dropped = false;

	while (name && (name = strstr(name, "::<"))) {
		const char *end = name + strlen("::<");

		/* The arrow of a function type closes nothing. */
		for (size_t depth = 1; depth && *end; end++)
			if (*end == '<')
				depth++;
			else if (*end == '>' && end[-1] != '-')
				depth--;
		memmove(name, end, strlen(end) + 1);
		dropped = true;
	}
	return dropped;
}

static int try_stem(struct matcher *matcher, const char *stem, size_t candidate)
{
	CLEANUP(free) char *full = name_demangle(stem, true);
	CLEANUP(free)
	char *brief =
		full && short_name_may_match(matcher, full) ? name_demangle(stem, false) : NULL;

	if (try_spelling(matcher, stem, candidate) < 0 ||
	    try_spelling(matcher, full, candidate) < 0 ||
	    try_spelling(matcher, brief, candidate) < 0)
		return -ENOMEM;
	if (strncmp(stem, "_R", 2) == 0)
		return drop_generic_arguments(brief) ? try_spelling(matcher, brief, candidate) : 0;
	return drop_abi_tags(brief) ? try_spelling(matcher, brief, candidate) : 0;
}

static int try_symbol(struct matcher *matcher, const char *symbol, size_t candidate)
{
	const size_t length = name_stem_length(symbol);
	CLEANUP(free) char *stem = NULL;
	CLEANUP(free) char *display = NULL;

	if (!symbol[length])
		return try_stem(matcher, symbol, candidate);
	stem = strndup(symbol, length);
	display = name_display(symbol);
	if (!stem || !display || try_spelling(matcher, symbol, candidate) < 0 ||
	    try_spelling(matcher, display, candidate) < 0)
		return -ENOMEM;
	return try_stem(matcher, stem, candidate);
}

static int try_candidate(struct matcher *matcher, const struct candidate *candidate, size_t index)
{
	if (candidate->unnamed)
		return try_spelling(matcher, candidate->names[0], index);
	for (size_t i = 0; i < candidate->n_names; i++)
		if (try_symbol(matcher, candidate->names[i], index) < 0)
			return -ENOMEM;
	return 0;
}

int match_select(struct catalog *catalog, const struct selector *selector, bool *matched)
{
	const uint8_t wanted = selector->patterns->count ? VERDICT_PICKED : 0;
	CLEANUP(matcher_clear) struct matcher matcher = {};
	size_t kept = 0;

	if (matcher_init(&matcher, selector, matched, catalog->count) < 0)
		return -ENOMEM;
	for (size_t i = 0; matcher.patterns.count && i < catalog->count; i++)
		if (try_candidate(&matcher, &catalog->items[i], i) < 0)
			return -ENOMEM;
	for (size_t i = 0; i < matcher.glob_matches.count; i++) {
		const struct glob_match *match = &matcher.glob_matches.items[i];

		if (!match->pattern->is_name)
			record(&matcher, match->pattern, match->candidate);
	}
	for (size_t i = 0; i < catalog->count; i++)
		if (matcher.verdicts[i] == wanted)
			catalog->items[kept++] = catalog->items[i];
	catalog->count = kept;
	return 0;
}

int match_suggest(const struct candidate *candidate, const char *pattern, struct nearest *nearest)
{
	const bool mangled = strncmp(pattern, "_Z", 2) == 0 || strncmp(pattern, "_R", 2) == 0;

	for (size_t i = 0; !candidate->unnamed && i < candidate->n_names; i++) {
		const char *symbol = candidate->names[i];
		CLEANUP(free) char *stem = strndup(symbol, name_stem_length(symbol));
		CLEANUP(free)
		char *demangled =
			stem && !mangled ? name_demangle(stem, strchr(pattern, '(')) : NULL;
		const char *name = demangled ?: stem;

		if (!name || nearest_offer(nearest, name, nearest_distance(pattern, name)) < 0)
			return -ENOMEM;
	}
	return 0;
}
