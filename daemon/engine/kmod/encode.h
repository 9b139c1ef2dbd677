/* SPDX-License-Identifier: GPL-2.0 */
/* Probes in the module's terms. */
#pragma once

#include "engine/engine.h"
#include "engine/kmod/link.h"

/* Why @probe cannot be raised to its wanted level, or NULL if the module can be asked. */
const char *kmod_refusal(const struct attachment *attachment, const struct probe *probe);

/* Why the module has answered @code for @probe. */
const char *kmod_refusal_for(const struct probe *probe, int code);

/* Append to an array of probes the item that brings @probe to its wanted level. */
void kmod_put_probe(struct nlmsghdr *message, const struct attachment *attachment,
		    const struct probe *probe);

/* Complete a request that gives @throttle to the probes with @numbers. */
void kmod_put_throttle(struct nlmsghdr *message, enum throttle throttle, const uint32_t *numbers,
		       size_t count);

/* Those of the wanted captures of @probe that the module can send at its wanted level. */
uint8_t kmod_captures(const struct probe *probe);
