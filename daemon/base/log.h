/* SPDX-License-Identifier: GPL-2.0 */
/* Messages on standard error, escaped, with the priority that the journal reads. */
#pragma once

#include <syslog.h>

#include "base/macro.h"

/* Drop messages less urgent than @priority. The default is LOG_INFO. */
void log_set_level(int priority);

void log_message(int priority, const char *format, ...) PRINTF(2, 3);

#define log_error(...) log_message(LOG_ERR, __VA_ARGS__)
#define log_warning(...) log_message(LOG_WARNING, __VA_ARGS__)
#define log_info(...) log_message(LOG_INFO, __VA_ARGS__)
#define log_debug(...) log_message(LOG_DEBUG, __VA_ARGS__)
