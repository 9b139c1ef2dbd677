/* SPDX-License-Identifier: GPL-2.0 */
/* The lines of 'status' on what a session costs, and on what its budget has done. */
#pragma once

#include <json.h>
#include <stdio.h>

void print_budget(FILE *out, const json_object *session);
void print_stepped_down(FILE *out, const json_object *session);
