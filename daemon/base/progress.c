// SPDX-License-Identifier: GPL-2.0
#include "base/progress.h"

#include <pthread.h>
#include <stdarg.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct progress current;

void progress_step(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	pthread_mutex_lock(&lock);
	vsnprintf(current.text, sizeof(current.text), format, arguments);
	pthread_mutex_unlock(&lock);
	va_end(arguments);
}

void progress_clear(void)
{
	progress_step("%s", "");
}

struct progress progress_get(void)
{
	struct progress copy;

	pthread_mutex_lock(&lock);
	copy = current;
	pthread_mutex_unlock(&lock);
	return copy;
}
