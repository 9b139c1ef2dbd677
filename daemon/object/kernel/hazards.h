/* SPDX-License-Identifier: GPL-2.0 */
/* Kernel functions on which a return probe would do harm, or never fire. */
#pragma once

/* Why the function that has the name @symbol takes no return probe, or NULL. */
const char *hazard_of(const char *symbol);
