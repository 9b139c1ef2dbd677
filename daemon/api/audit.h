/* SPDX-License-Identifier: GPL-2.0 */
/* The record of who changed what is traced, who read captured values, and who was refused. */
#pragma once

struct call;

/* Log the outcome of @call, if it is of such a kind. */
void audit_call(const struct call *call);
