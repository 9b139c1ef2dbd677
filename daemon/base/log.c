// SPDX-License-Identifier: GPL-2.0
#include "base/log.h"

#include <errno.h>
#include <stdarg.h>

#include "base/text.h"

static int level = LOG_INFO;

void log_set_level(int priority)
{
	level = priority;
}

void log_message(int priority, const char *format, ...)
{
	CLEANUP(free) char *escaped = NULL;
	char line[2048];
	va_list args;

	if (priority > level)
		return;
	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	escaped = text_escape(line);
	if (getenv("JOURNAL_STREAM") && getppid() == 1)
		fprintf(stderr, "<%d>%s\n", priority, escaped ?: format);
	else
		fprintf(stderr, "%s: %s\n", program_invocation_short_name, escaped ?: format);
}
