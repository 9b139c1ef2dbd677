/* SPDX-License-Identifier: GPL-2.0 */
/* Messages on standard error, escaped; or in the journal, if that is where standard error leads. */
#pragma once

#include <syslog.h>

#include "base/strings.h"

/* Drop messages less urgent than @priority. The default is LOG_INFO. */
void log_set_level(int priority);

void log_message(int priority, const char *format, ...) PRINTF(2, 3);

/* The same with NAME=VALUE fields, which only the journal keeps. */
void log_fields(int priority, const struct strings *fields, const char *format, ...) PRINTF(3, 4);

#define log_error(...) log_message(LOG_ERR, __VA_ARGS__)
#define log_warning(...) log_message(LOG_WARNING, __VA_ARGS__)
#define log_info(...) log_message(LOG_INFO, __VA_ARGS__)
#define log_debug(...) log_message(LOG_DEBUG, __VA_ARGS__)
