// SPDX-License-Identifier: GPL-2.0
#include "config/config.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "config/check.h"
#include "config/keys.h"
#include "session/budget/share.h"

#define DROP_INS "conf.d"
#define SUFFIX ".conf"
#define FILES_MAX 1024

struct reader {
	struct syntax syntax;
	struct config *config;
	const char *path;
	enum section section;	      /* SECTIONS before the first heading */
	unsigned int given[KEYS_MAX]; /* the line where this file, or this rule, has set each key */
	uint32_t rule_keys;	      /* those of @given that are a rule's, as bits */
};

static int locate(const char *path, unsigned int line, int code, struct error *error)
{
	const struct error inner = *error;

	if (line)
		error_format(error, inner.remedy, "%s:%u: %s", path, line, inner.cause);
	else
		error_format(error, inner.remedy, "%s: %s", path, inner.cause);
	return code;
}

static int begin_rule(struct reader *reader, const char *name, struct error *error)
{
	struct config *config = reader->config;
	struct rule *rule;

	if (!*name)
		return error_set(error, -EINVAL,
				 "write its name in the heading, such as [rule web]",
				 "the rule has no name");
	for (size_t i = 0; i < config->rules.count; i++) {
		rule = &config->rules.items[i];
		if (strcmp(rule->request.name, name) == 0)
			return error_set(error, -EINVAL, "rename or remove one of them",
					 "rule '%s' is already defined at %s:%u", name, rule->path,
					 rule->line);
	}
	if (config->rules.count == CONFIG_RULES_MAX)
		return error_set(error, -E2BIG, "give one rule several targets",
				 "there are more than %d rules", CONFIG_RULES_MAX);
	if (ARRAY_PUSH(&config->rules, (struct rule){ .request.is_rule = true }) < 0)
		return error_memory(error);
	rule = &config->rules.items[config->rules.count - 1];
	rule->line = reader->syntax.line;
	for (size_t i = 0; i < KEYS_MAX; i++)
		if (reader->rule_keys & (1U << i))
			reader->given[i] = 0;
	if (text_copy(&rule->request.name, name) < 0 || text_copy(&rule->path, reader->path) < 0)
		return error_memory(error);
	return check_part(&rule->request, error);
}

static int on_heading(struct syntax *syntax, char *text, struct error *error)
{
	struct reader *reader = CONTAINER_OF(syntax, struct reader, syntax);
	char *name = text + strcspn(text, " \t:");
	size_t length;
	int r;

	if (*name)
		*name++ = '\0';
	name += strspn(name, " \t");
	length = strlen(name);
	if (length > 1 && name[0] == '"' && name[length - 1] == '"') {
		name[length - 1] = '\0';
		name++;
	}
	r = section_find(text, &reader->section, error);
	if (r < 0)
		return r;
	if (reader->section == SECTION_RULE)
		return begin_rule(reader, name, error);
	if (*name)
		return error_set(error, -EINVAL, "leave the name out", "[%s] takes no name", text);
	return 0;
}

/* The checks of 'enable' know no lines, so each setting is first put to them alone. */
static int check_alone(const struct key *key, const struct setting *setting, struct error *error)
{
	CLEANUP(request_clear) struct request part = {};

	return key_read(key, setting, &part, error) ?: check_part(&part, error);
}

static int on_setting(struct syntax *syntax, const struct setting *setting, struct error *error)
{
	struct reader *reader = CONTAINER_OF(syntax, struct reader, syntax);
	struct config *config = reader->config;
	const struct key *key;
	unsigned int *given;
	int r;

	if (reader->section == SECTIONS)
		return error_set(error, -EINVAL,
				 "put [rule NAME], [host], [history] or [http] above it",
				 "'%.80s' is in no section", setting->key);
	r = key_find(reader->section, setting->key, &key, error);
	if (r < 0)
		return r;
	given = &reader->given[key_index(key)];
	if (*given && !key_is_list(key))
		return error_set(error, -EINVAL, "remove one of them",
				 "'%s' is already set on line %u", setting->key, *given);
	*given = syntax->line;
	if (reader->section != SECTION_RULE)
		return key_read(key, setting, config, error) ?:
			       strcmp(setting->key, "deny") == 0 ?
			       check_denial(setting->value, error) :
			       0;
	reader->rule_keys |= 1U << key_index(key);
	return check_alone(key, setting, error) ?:
		       key_read(key, setting, &config->rules.items[config->rules.count - 1].request,
				error);
}

static int read_one(struct config *config, const char *path, struct error *error)
{
	struct reader reader = { .syntax = { .heading = on_heading, .setting = on_setting },
				 .config = config,
				 .path = path,
				 .section = SECTIONS };
	const int r = syntax_read(&reader.syntax, path, error);

	return r < 0 ? locate(path, reader.syntax.line, r, error) : 0;
}

static int compare_paths(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static bool is_drop_in(const char *name)
{
	const char *suffix = strrchr(name, '.');

	return name[0] != '.' && suffix && strcmp(suffix, SUFFIX) == 0;
}

DEFINE_CLEANUP(DIR *, closedir)

static int list_drop_ins(const char *folder, struct strings *paths, struct error *error)
{
	CLEANUP(closedir) DIR *dir = opendir(folder);
	const struct dirent *entry;

	if (!dir && errno == ENOENT)
		return 0;
	if (!dir)
		return error_set(error, -errno, "make it a directory that xtraced's user may read",
				 "%s: cannot list it: %m", folder);
	while ((entry = readdir(dir))) {
		if (!is_drop_in(entry->d_name))
			continue;
		if (paths->count == FILES_MAX)
			return error_set(error, -E2BIG, "put several rules in one file",
					 "%s: it holds more than %d files", folder, FILES_MAX);
		if (strings_addf(paths, "%s/%s", folder, entry->d_name) < 0)
			return error_memory(error);
	}
	if (paths->count)
		qsort(paths->items, paths->count, sizeof(*paths->items), compare_paths);
	return 0;
}

static int read_all_files(struct config *config, const char *path, struct error *error)
{
	CLEANUP(strings_clear) struct strings paths = {};
	CLEANUP(free) char *folder = NULL;
	const char *slash = strrchr(path, '/');
	int r = 0;

	if (asprintf(&folder, "%.*s" DROP_INS, slash ? (int)(slash + 1 - path) : 0, path) < 0) {
		folder = NULL;
		return error_memory(error);
	}
	/* Only a file that somebody has named must exist. */
	if (strcmp(path, CONFIG_PATH) != 0 ||
	    faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0 || errno != ENOENT)
		r = read_one(config, path, error);
	r = r ?: list_drop_ins(folder, &paths, error);
	for (size_t i = 0; r == 0 && i < paths.count; i++)
		r = read_one(config, paths.items[i], error);
	return r;
}

static int check_rules(const struct config *config, struct error *error)
{
	for (size_t i = 0; i < config->rules.count; i++) {
		const struct rule *rule = &config->rules.items[i];
		const int r = check_rule(&rule->request, error);

		if (r < 0)
			return locate(rule->path, rule->line, r, error);
	}
	return 0;
}

int config_check_policy(const struct config *config, const struct rule *rule, struct error *error)
{
	const int r = check_allowed(&config->policy, &rule->request, error);

	return r < 0 ? locate(rule->path, rule->line, r, error) : 0;
}

int config_read(const char *path, struct config **config, struct error *error)
{
	CLEANUP(config_free) struct config *new = malloc(sizeof(*new));
	int r;

	if (!new)
		return error_memory(error);
	*new = (struct config){
		.policy.budget_ppm = BUDGET_HOST_PPM,
		.history = { .enabled = true,
			     .interval_ns = 60 * NS_PER_S,
			     .max_age_ns = NS_PER_S * 86400 * 30,
			     .max_bytes = UINT64_C(256) << 20 },
		.http.max_series = HTTP_MAX_SERIES,
	};
	r = path ? read_all_files(new, path, error) ?: check_rules(new, error) : 0;
	if (r < 0)
		return r;
	*config = TAKE_PTR(new);
	return 0;
}

void config_write(const struct config *config, FILE *out)
{
	for (enum section section = 0; section < SECTION_RULE; section++) {
		fprintf(out, "%s[%s]\n", section ? "\n" : "", section_name(section));
		keys_write(section, config, out);
	}
	for (size_t i = 0; i < config->rules.count; i++) {
		const struct request *request = &config->rules.items[i].request;

		fprintf(out, "\n[rule %s]\n", request->name);
		keys_write(SECTION_RULE, request, out);
	}
}

void config_free(struct config *config)
{
	for (size_t i = 0; i < config->rules.count; i++) {
		request_clear(&config->rules.items[i].request);
		free(config->rules.items[i].path);
	}
	free(config->rules.items);
	strings_clear(&config->policy.engines);
	strings_clear(&config->policy.denied);
	free(config->http.listen);
	free(config);
}
