// SPDX-License-Identifier: GPL-2.0
#include "engine/kmod/link.h"

#include <linux/genetlink.h>
#include <string.h>

#include "base/host.h"

#define CONTROL_VERSION 1
#define ACK_BYTES 1024

_Static_assert((int)CTRL_ATTR_VERSION <= (int)XTRACE_A_MAX, "the reply table serves both families");

static struct nlmsghdr *begin(struct kmod_link *link, uint16_t family, struct genlmsghdr header)
{
	struct nlmsghdr *message = mnl_nlmsg_put_header(link->request_buffer);

	message->nlmsg_type = family;
	message->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK;
	message->nlmsg_seq = ++link->sequence;
	*(struct genlmsghdr *)mnl_nlmsg_put_extra_header(message, sizeof(header)) = header;
	return message;
}

struct nlmsghdr *kmod_link_begin(struct kmod_link *link, enum xtrace_command command)
{
	return begin(link, link->family,
		     (struct genlmsghdr){ .cmd = command, .version = XTRACE_GENL_VERSION });
}

static int keep_attribute(const struct nlattr *attribute, void *context)
{
	struct kmod_link *link = context;

	if (mnl_attr_get_type(attribute) <= XTRACE_A_MAX)
		link->reply[mnl_attr_get_type(attribute)] = attribute;
	return MNL_CB_OK;
}

static int keep_reason(const struct nlattr *attribute, void *context)
{
	struct kmod_link *link = context;

	if (mnl_attr_get_type(attribute) == NLMSGERR_ATTR_MSG &&
	    mnl_attr_validate(attribute, MNL_TYPE_NUL_STRING) == 0)
		snprintf(link->reason, sizeof(link->reason), "%s", mnl_attr_get_str(attribute));
	return MNL_CB_OK;
}

static int keep_notice_attribute(const struct nlattr *attribute, void *context)
{
	struct kmod_notice *notice = context;
	const uint16_t type = mnl_attr_get_type(attribute);

	if (type == XTRACE_A_NAME && mnl_attr_validate(attribute, MNL_TYPE_NUL_STRING) == 0)
		snprintf(notice->name, sizeof(notice->name), "%s", mnl_attr_get_str(attribute));
	else if (type == XTRACE_A_LOAD && mnl_attr_validate(attribute, MNL_TYPE_U32) == 0)
		notice->load = mnl_attr_get_u32(attribute);
	else if (type == XTRACE_A_GOING)
		notice->going = true;
	return MNL_CB_OK;
}

/* Returns whether @message is a notice. */
static bool keep_notice(struct kmod_link *link, const struct nlmsghdr *message)
{
	const struct genlmsghdr *header = mnl_nlmsg_get_payload(message);
	struct kmod_notice notice = {};

	if (message->nlmsg_type != link->family ||
	    mnl_nlmsg_get_payload_len(message) < GENL_HDRLEN || header->cmd != XTRACE_CMD_NOTICE)
		return false;
	mnl_attr_parse(message, GENL_HDRLEN, keep_notice_attribute, &notice);
	if (link->n_notices < KMOD_NOTICES_MAX)
		link->notices[link->n_notices++] = notice;
	else
		link->notice_lost = true;
	return true;
}

/* Returns 1 for the answer to the last request. Anyone may send to the socket, and is ignored. */
static int receive_one(struct kmod_link *link, void *buffer, size_t size)
{
	const struct nlmsghdr *message = buffer;
	struct sockaddr_nl sender = { 0 };
	socklen_t sender_size = sizeof(sender);
	const ssize_t length = recvfrom(kmod_link_fd(link), buffer, size, MSG_DONTWAIT,
					(struct sockaddr *)&sender, &sender_size);

	if (length < 0 && errno != ENOBUFS)
		return -errno;
	link->notice_lost |= length < 0;
	if (length < 0 || sender.nl_pid != 0)
		return 0;
	if (!mnl_nlmsg_ok(message, (int)length))
		return -EPROTO;
	return !keep_notice(link, message) && message->nlmsg_seq == link->sequence;
}

/* The kernel answers before the request's send returns, so an answer that is not there is lost. */
static int receive(struct kmod_link *link, void *buffer, size_t size)
{
	int r;

	do
		r = receive_one(link, buffer, size);
	while (r == 0);
	return MIN(r, 0);
}

int kmod_link_take_notice(struct kmod_link *link, struct kmod_notice *notice)
{
	while (!link->n_notices && !link->notice_lost)
		if (receive_one(link, link->reply_buffer, sizeof(link->reply_buffer)) < 0)
			return -EAGAIN;
	if (!link->n_notices) {
		link->notice_lost = false;
		return -ENOBUFS;
	}
	*notice = link->notices[0];
	memmove(link->notices, link->notices + 1, --link->n_notices * sizeof(*notice));
	return 0;
}

int kmod_link_fd(const struct kmod_link *link)
{
	return mnl_socket_get_fd(link->socket);
}

static int read_ack(struct kmod_link *link, const struct nlmsghdr *message)
{
	const struct nlmsgerr *ack = mnl_nlmsg_get_payload(message);

	if (message->nlmsg_type != NLMSG_ERROR || mnl_nlmsg_get_payload_len(message) < sizeof(*ack))
		return -EPROTO;
	if (message->nlmsg_flags & NLM_F_ACK_TLVS)
		mnl_attr_parse(message, sizeof(*ack), keep_reason, link);
	return ack->error;
}

int kmod_link_call(struct kmod_link *link)
{
	const struct nlmsghdr *request = (struct nlmsghdr *)link->request_buffer;
	const struct nlmsghdr *reply = (struct nlmsghdr *)link->reply_buffer;
	_Alignas(struct nlmsghdr) uint8_t ack[ACK_BYTES];
	int r;

	memset(link->reply, 0, sizeof(link->reply));
	link->reason[0] = '\0';
	if (mnl_socket_sendto(link->socket, request, request->nlmsg_len) < 0)
		return -errno;
	r = receive(link, link->reply_buffer, sizeof(link->reply_buffer));
	if (r < 0)
		return r;
	if (reply->nlmsg_type == NLMSG_ERROR)
		return read_ack(link, reply);
	mnl_attr_parse(reply, GENL_HDRLEN, keep_attribute, link);
	r = receive(link, ack, sizeof(ack));
	return r < 0 ? r : read_ack(link, (struct nlmsghdr *)ack);
}

int kmod_link_read(const struct kmod_link *link, uint16_t type, void *value, size_t size)
{
	const struct nlattr *attribute = link->reply[type];

	if (!attribute || mnl_attr_get_payload_len(attribute) != size)
		return -EPROTO;
	memcpy(value, mnl_attr_get_payload(attribute), size);
	return 0;
}

int kmod_link_new_set(struct kmod_link *link, int pidfd, bool in_kernel, uint32_t *set)
{
	struct nlmsghdr *message = kmod_link_begin(link, XTRACE_CMD_SET_NEW);

	if (in_kernel)
		mnl_attr_put(message, XTRACE_A_KERNEL, 0, "");
	if (pidfd >= 0)
		mnl_attr_put_u32(message, XTRACE_A_PIDFD, (uint32_t)pidfd);
	else if (!in_kernel)
		mnl_attr_put(message, XTRACE_A_FILE_WIDE, 0, "");
	return kmod_link_call(link) ?: kmod_link_read(link, XTRACE_A_SET, set, sizeof(*set));
}

int kmod_link_hold(struct kmod_link *link, int pidfd, uint32_t *hold, int *memory)
{
	mnl_attr_put_u32(kmod_link_begin(link, XTRACE_CMD_HOLD), XTRACE_A_PIDFD, (uint32_t)pidfd);
	return kmod_link_call(link)						?:
		       kmod_link_read(link, XTRACE_A_HOLD, hold, sizeof(*hold)) ?:
		       kmod_link_read(link, XTRACE_A_FILE, memory, sizeof(*memory));
}

int kmod_link_explain(const struct kmod_link *link, int code, const char *action,
		      struct error *error)
{
	if (code == -EPERM && host_check_tracing(error) < 0)
		return code;
	if (code == -EPERM)
		return error_set(
			error, code, "run as root on the host, or use --engine=direct",
			"the xtrace module needs CAP_SYS_ADMIN in the initial user namespace");
	if (code == -ENOSPC)
		return error_set(error, code, "trace fewer functions or processes at a time",
				 "cannot %s: the xtrace module has %s", action, link->reason);
	if (link->reason[0])
		return error_errno(error, code, "cannot %s: the xtrace module says \"%s\"", action,
				   link->reason);
	return error_errno(error, code, "cannot %s through the xtrace module", action);
}

static int open_socket(struct kmod_link *link)
{
	int on = 1;

	link->socket = mnl_socket_open2(NETLINK_GENERIC, SOCK_CLOEXEC);
	if (!link->socket || mnl_socket_bind(link->socket, 0, MNL_SOCKET_AUTOPID) < 0 ||
	    mnl_socket_setsockopt(link->socket, NETLINK_CAP_ACK, &on, sizeof(on)) < 0 ||
	    mnl_socket_setsockopt(link->socket, NETLINK_EXT_ACK, &on, sizeof(on)) < 0)
		return -errno;
	return 0;
}

static int explain_absence(struct error *error)
{
	struct error obstacle;

	if (host_check_loading(&obstacle) == 0 && host_check_unsigned(&obstacle) == 0)
		return error_set(
			error, -ENOENT,
			"load it with \"modprobe xtrace\", or use --engine=bpf or --engine=direct",
			"the xtrace module is not loaded");
	error_format(error, "", "the xtrace module is not loaded, and %s", obstacle.cause);
	error_remedy(
		error,
		"%s, then \"modprobe xtrace\"; a process can do with --engine=bpf or --engine=direct",
		obstacle.remedy);
	return -ENOENT;
}

static int find_family(struct kmod_link *link, struct error *error)
{
	const struct genlmsghdr header = { .cmd = CTRL_CMD_GETFAMILY, .version = CONTROL_VERSION };
	uint32_t version = 0;
	int r;

	mnl_attr_put_strz(begin(link, GENL_ID_CTRL, header), CTRL_ATTR_FAMILY_NAME,
			  XTRACE_GENL_NAME);
	r = kmod_link_call(link);
	if (r == -ENOENT)
		return explain_absence(error);
	if (r == 0)
		r = kmod_link_read(link, CTRL_ATTR_FAMILY_ID, &link->family, sizeof(link->family));
	if (r == 0)
		r = kmod_link_read(link, CTRL_ATTR_VERSION, &version, sizeof(version));
	if (r < 0)
		return error_errno(error, r, "cannot look for the xtrace module");
	if (version != XTRACE_GENL_VERSION)
		return error_set(
			error, -EPROTONOSUPPORT,
			"load the module that came with this xtraced: rmmod xtrace && modprobe xtrace",
			"the loaded xtrace module speaks protocol version %u, and xtraced version %u",
			version, XTRACE_GENL_VERSION);
	return 0;
}

int kmod_link_new(struct kmod_link **result, struct error *error)
{
	CLEANUP(kmod_link_free) struct kmod_link *link = calloc(1, sizeof(*link));
	int r;

	if (!link)
		return error_memory(error);
	r = open_socket(link);
	if (r < 0)
		return error_errno(error, r, "cannot open a netlink socket to the xtrace module");
	r = find_family(link, error);
	if (r < 0)
		return r;
	kmod_link_begin(link, XTRACE_CMD_INFO);
	r = kmod_link_call(link);
	if (r == 0)
		r = kmod_link_read(link, XTRACE_A_TRACEPOINT, &link->tracepoint,
				   sizeof(link->tracepoint));
	if (r == 0)
		r = kmod_link_read(link, XTRACE_A_ADDRESS, &link->specimen, sizeof(link->specimen));
	if (r < 0)
		return kmod_link_explain(link, r, "find the tracepoint", error);
	*result = TAKE_PTR(link);
	return 0;
}

void kmod_link_free(struct kmod_link *link)
{
	if (link->socket)
		mnl_socket_close(link->socket);
	free(link);
}
