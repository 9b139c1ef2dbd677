/* SPDX-License-Identifier: GPL-2.0 */
/* Prometheus's text format. Documentation/fleet.rst lists the metrics, whose names are promises. */
#pragma once

#include "export/ledger.h"

/* Begin a family, which is a counter if its name ends in "_total" and otherwise a gauge. */
void metrics_family(FILE *out, const char *name, const char *help);

/* A family of one sample without labels. */
void metrics_single(FILE *out, const char *name, const char *help, double value);

/* The families of the sessions and their functions, while the snapshots of the last update live. */
void metrics_write(FILE *out, const struct ledger *ledger);
