// SPDX-License-Identifier: GPL-2.0
#include "config/syntax.h"

#include <ctype.h>
#include <fcntl.h>
#include <ini.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"

#define BLANKS " \t"
#define MARKS "#;"
#define BOM "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"
#define FORM "write 'key = value' or '[section]'; for a list, repeat the key on each line"

struct reading {
	struct syntax *syntax;
	char *next, *end;
	int result;
	struct error *error;
};

static char *trim(char *text)
{
	size_t length = strlen(text);

	while (length && strchr(BLANKS, text[length - 1]))
		text[--length] = '\0';
	return text + strspn(text, BLANKS);
}

static bool is_comment(const char *text)
{
	return strchr(MARKS, text[strspn(text, BLANKS)]);
}

/* A mark in the middle of a word, as in {lambda()#1}, is part of the value. */
static int cut_comment(char *value, struct error *error)
{
	const bool is_path = value[0] == '/' || strstr(value, ":/");

	for (char *at = strpbrk(value, MARKS); at; at = strpbrk(at + 1, MARKS)) {
		if (at != value && !strchr(BLANKS, at[-1]))
			continue;
		if (!strchr(BLANKS MARKS, at[1]) || (is_path && strchr(at, '/')))
			return error_set(
				error, -EINVAL,
				"put the value in quotes, or the comment on a line of its own",
				"'%s' may be a comment or part of the value", at);
		*at = '\0';
		break;
	}
	return 0;
}

static int read_value(char *text, struct setting *setting, struct error *error)
{
	char *close;

	setting->quoted = text[0] == '"' || text[0] == '\'';
	if (strncmp(text, "\u201c", 3) == 0 || strncmp(text, "\u2018", 3) == 0)
		return error_set(error, -EINVAL, "use plain quotes, or none",
				 "the value is in typographic quotes");
	if (!setting->quoted) {
		const int r = cut_comment(text, error);

		setting->value = trim(text);
		if (r == 0 && *text && text[strlen(text) - 1] == '\\')
			return error_set(error, -EINVAL, FORM, "a line cannot be continued");
		return r;
	}
	close = strchr(text + 1, text[0]);
	if (!close || !is_comment(close + 1))
		return error_set(error, -EINVAL, "put one whole value in quotes, on one line",
				 close ? "text follows the closing quote" :
					 "the quote is not closed");
	*close = '\0';
	setting->value = text + 1;
	return 0;
}

static int on_setting(void *data, UNUSED const char *section, const char *name, const char *value)
{
	struct reading *reading = data;
	CLEANUP(free) char *key = strdup(name);
	CLEANUP(free) char *text = strdup(value);
	struct setting setting = { .key = key };

	for (char *c = key; c && *c; c++)
		*c = (char)(*c == '-' ? '_' : tolower((unsigned char)*c));
	reading->result = key && text ? read_value(text, &setting, reading->error) :
					error_memory(reading->error);
	if (reading->result == 0)
		reading->result =
			reading->syntax->setting(reading->syntax, &setting, reading->error);
	return reading->result == 0;
}

/* inih cuts a long heading short, and says nothing of one without settings. */
static int read_heading(struct syntax *syntax, char *line, struct error *error)
{
	char *close = strchr(line, ']');

	if (!close || !is_comment(close + 1))
		return error_set(error, -EINVAL,
				 "write it alone on its line, such as [host] or [rule web]",
				 "'%s' is not a section's heading", line);
	*close = '\0';
	return syntax->heading(syntax, trim(line + 1), error);
}

static int check_bytes(const char *line, size_t length, struct error *error)
{
	if (length > CONFIG_LINE_MAX)
		return error_set(error, -E2BIG, "shorten it; a glob can stand for a long name",
				 "the line is longer than %d bytes", CONFIG_LINE_MAX);
	for (size_t i = 0; i < length; i++)
		if (iscntrl((unsigned char)line[i]) && line[i] != '\t')
			return error_set(error, -EINVAL, "remove it, and save the file as UTF-8",
					 "column %zu holds %s (0x%02x)", i + 1,
					 line[i] ? "a control character" : "a NUL byte", line[i]);
	return 0;
}

/* Text pasted from a web page has these, and nobody can see them. */
static void mend_spaces(char *line)
{
	for (char *at = strstr(line, NO_BREAK_SPACE); at; at = strstr(at, NO_BREAK_SPACE)) {
		*at = ' ';
		memmove(at + 1, at + 2, strlen(at + 2) + 1);
	}
}

/* Sets @setting to the next line if that is one for inih. */
static int take_line(struct reading *reading, const char **setting)
{
	char *line = reading->next, *end = line;
	int r;

	while (end < reading->end && *end != '\n' && *end != '\r')
		end++;
	reading->next = end + 1 + (end[0] == '\r' && end[1] == '\n');
	reading->syntax->line++;
	*end = '\0';
	r = check_bytes(line, (size_t)(end - line), reading->error);
	if (r < 0)
		return r;
	/* Files that were joined have a mark in the middle. */
	while (strncmp(line, BOM, strlen(BOM)) == 0)
		line += strlen(BOM);
	mend_spaces(line);
	line = trim(line);
	if (is_comment(line))
		return 0;
	if (line[0] == '[')
		return read_heading(reading->syntax, line, reading->error);
	/* inih would also split at the colon of exe:nginx. */
	if (line[0] == '=' || line[strcspn(line, "=:")] != '=')
		return error_set(reading->error, -EINVAL, FORM, "'%.80s' is not a setting", line);
	*setting = line;
	return 0;
}

static char *next_setting(char *buffer, int size, void *data)
{
	struct reading *reading = data;
	const char *setting = NULL;

	while (!setting && reading->result == 0 && reading->next < reading->end)
		reading->result = take_line(reading, &setting);
	if (!setting)
		return NULL;
	snprintf(buffer, (size_t)size, "%s", setting);
	return buffer;
}

static int load(const char *path, char **text, size_t *size, struct error *error)
{
	CLEANUP(close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	struct stat status;
	int r;

	if (fd < 0 || fstat(fd, &status) < 0)
		return error_set(error, -errno,
				 errno == EACCES ? "let xtraced's user read it" :
						   "check the path, and where its links lead",
				 "cannot read it: %m");
	/* A link to /dev/null masks a file. */
	if (!S_ISREG(status.st_mode) && !(S_ISCHR(status.st_mode) && read(fd, &r, 1) == 0))
		return error_set(error, -EINVAL, "name a file, such as /etc/xtraced/xtraced.conf",
				 "it is %s",
				 S_ISDIR(status.st_mode) ? "a directory" : "not a regular file");
	r = read_all(fd, (size_t)CONFIG_FILE_MAX, text, size);
	if (r == -EFBIG)
		return error_set(error, r, "check that it is the right file, or split it",
				 "it is larger than %d bytes", CONFIG_FILE_MAX);
	return r < 0 ? error_errno(error, r, "cannot read it") : 0;
}

static bool is_wide(const char *text, size_t size)
{
	return size >= 4 &&
	       (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0 ||
		(text[0] && !text[1] && !text[3]) || (!text[0] && !text[2] && text[3]));
}

int syntax_read(struct syntax *syntax, const char *path, struct error *error)
{
	struct reading reading = { .syntax = syntax, .error = error };
	CLEANUP(free) char *text = NULL;
	size_t size = 0;
	int r;

	syntax->line = 0;
	r = load(path, &text, &size, error);
	if (r < 0)
		return r;
	if (is_wide(text, size)) {
		syntax->line = 1;
		return error_set(error, -EINVAL, "save it as UTF-8, or convert it with iconv",
				 "the file is in UTF-16 or UTF-32");
	}
	reading.next = text;
	reading.end = text + size;
	ini_allow_multiline = false;
	ini_allow_inline_comments = false;
	ini_max_line = CONFIG_LINE_MAX + (int)sizeof("\r\n");
	r = ini_parse_stream(next_setting, &reading, on_setting, &reading);
	if (reading.result == 0 && r != 0)
		return error_set(error, -EINVAL, FORM, "the line is not a setting");
	return reading.result;
}
