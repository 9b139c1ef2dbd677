// SPDX-License-Identifier: GPL-2.0
#include "base/error.h"

#include <stdarg.h>
#include <string.h>

static const char *usual_remedy(int code)
{
	switch (-code) {
	case ENOMEM:
		return "free some memory, or trace fewer functions";
	case EMFILE:
	case ENFILE:
		return "raise the limit on open files (ulimit -n, LimitNOFILE=)";
	case ENOSPC:
	case EDQUOT:
		return "free some disk space";
	case EPERM:
	case EACCES:
		return "run as root, or as the owner";
	case ESRCH:
		return "check that the process is still running";
	case ENOENT:
		return "check the path";
	default:
		return "try again, and report this message if it persists";
	}
}

void error_format(struct error *error, const char *remedy, const char *format, ...)
{
	/* The arguments may be parts of @error, which is how a caller adds context. */
	struct error next;
	va_list args;

	va_start(args, format);
	vsnprintf(next.cause, sizeof(next.cause), format, args);
	va_end(args);
	snprintf(next.remedy, sizeof(next.remedy), "%s", remedy);
	*error = next;
}

void error_remedy(struct error *error, const char *format, ...)
{
	char remedy[sizeof(error->remedy)];
	va_list args;

	va_start(args, format);
	vsnprintf(remedy, sizeof(remedy), format, args);
	va_end(args);
	memcpy(error->remedy, remedy, sizeof(remedy));
}

void error_format_errno(struct error *error, int code, const char *format, ...)
{
	char what[sizeof(error->cause)];
	va_list args;

	va_start(args, format);
	vsnprintf(what, sizeof(what), format, args);
	va_end(args);
	error_format(error, usual_remedy(code), "%s: %s", what, strerror(-code));
}
