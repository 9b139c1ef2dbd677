/* SPDX-License-Identifier: GPL-2.0 */
/* What 'enable' would refuse on any host, whatever runs there. */
#pragma once

#include "config/config.h"

/* @part has some of the settings of a rule, and the others may be anything. */
int check_part(const struct request *part, struct error *error);
int check_rule(const struct request *request, struct error *error);
int check_denial(const char *text, struct error *error);
int check_allowed(const struct policy *policy, const struct request *request, struct error *error);
