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

/* The type of an array's items means nothing. */
#define KMOD_ITEM 1
/* The kernel's limit for a module's name, with its terminator. */
#define KMOD_NAME_BYTES 56
#define KMOD_NOTICES_MAX 64

struct kmod_notice {
	char name[KMOD_NAME_BYTES];
	uint32_t load;
	bool going;
};

struct kmod_link {
	struct mnl_socket *socket;
	uint16_t family;
	uint32_t sequence;
	uint32_t tracepoint;
	uint64_t specimen; /* the address of a kernel function that getppid() calls */
	/* Of the last call: the reply's attributes, and the module's reason for a refusal. */
	const struct nlattr *reply[XTRACE_A_MAX + 1];
	char reason[128];
	/* Those that have been received and not yet taken, the oldest first. */
	struct kmod_notice notices[KMOD_NOTICES_MAX];
	size_t n_notices;
	bool notice_lost;
	_Alignas(struct nlmsghdr) uint8_t request_buffer[KMOD_MESSAGE_BYTES];
	_Alignas(struct nlmsghdr) uint8_t reply_buffer[UINT16_MAX + 1];
};

/* Fails without the module, with one of another version, and without privilege. */
int kmod_link_new(struct kmod_link **result, struct error *error);
void kmod_link_free(struct kmod_link *link);
DEFINE_CLEANUP(struct kmod_link *, kmod_link_free)

int kmod_link_fd(const struct kmod_link *link);

/* Start a request, to which the caller adds attributes. */
struct nlmsghdr *kmod_link_begin(struct kmod_link *link, enum xtrace_command command);

/* Send the request, and wait for the module's answer. */
int kmod_link_call(struct kmod_link *link);

/*
 * Take the oldest notice, without waiting. -EAGAIN if there is none, -ENOBUFS if some were lost.
 * Those that came during a call are here too, and do not make the socket readable.
 */
int kmod_link_take_notice(struct kmod_link *link, struct kmod_notice *notice);

/* Copy the attribute @type of the last reply. -EPROTO unless it has exactly @size bytes. */
int kmod_link_read(const struct kmod_link *link, uint16_t type, void *value, size_t size);

/* Make a set: of @pidfd's process or, if that is -1, of all. Leaves its reply to be read. */
int kmod_link_new_set(struct kmod_link *link, int pidfd, bool in_kernel, uint32_t *set);

/* Take a hold on the process of @pidfd, with a descriptor of its memory. */
int kmod_link_hold(struct kmod_link *link, int pidfd, uint32_t *hold, int *memory);

/* Fill @error for the last call, which failed with @code as it tried to do @action. */
int kmod_link_explain(const struct kmod_link *link, int code, const char *action,
		      struct error *error);
