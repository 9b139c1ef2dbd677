/* SPDX-License-Identifier: GPL-2.0 */
/* A netlink socket to xtrace.ko. Closing it removes every probe that was made through it. */
#pragma once

#include <libmnl/libmnl.h>
#include <xtrace/netlink.h>

#include "base/error.h"

/* The payload of an attribute, and so of an array, must stay below 64 KB. */
#define KMOD_ARRAY_BYTES (UINT16_MAX - 2 * MNL_ATTR_HDRLEN)
/* A full array, and one more item that turns out not to fit. */
#define KMOD_MESSAGE_BYTES (2 * (UINT16_MAX + 1) + 256)

struct kmod_link {
	struct mnl_socket *socket;
	uint16_t family;
	uint32_t sequence;
	uint32_t tracepoint;
	/* Of the last call: the reply's attributes, and the module's reason for a refusal. */
	const struct nlattr *reply[XTRACE_A_MAX + 1];
	char reason[128];
	_Alignas(struct nlmsghdr) uint8_t request_buffer[KMOD_MESSAGE_BYTES];
	_Alignas(struct nlmsghdr) uint8_t reply_buffer[UINT16_MAX + 1];
};

/* Fails without the module, with one of another version, and without privilege. */
int kmod_link_new(struct kmod_link **result, struct error *error);
void kmod_link_free(struct kmod_link *link);
DEFINE_CLEANUP(struct kmod_link *, kmod_link_free)

/* Start a request, to which the caller adds attributes. */
struct nlmsghdr *kmod_link_begin(struct kmod_link *link, enum xtrace_command command);

/* Send the request, and wait for the module's answer. */
int kmod_link_call(struct kmod_link *link);

/* Copy the attribute @type of the last reply. -EPROTO unless it has exactly @size bytes. */
int kmod_link_read(const struct kmod_link *link, uint16_t type, void *value, size_t size);

/* Fill @error for the last call, which failed with @code as it tried to do @action. */
int kmod_link_explain(const struct kmod_link *link, int code, const char *action,
		      struct error *error);
