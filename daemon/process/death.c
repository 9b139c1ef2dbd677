// SPDX-License-Identifier: GPL-2.0
#include "process/death.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/cn_proc.h>
#include <linux/connector.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "process/stat.h"

#define EVENT_AT (NLMSG_HDRLEN + sizeof(struct cn_msg))
#define EVENT_FIELD(name) (EVENT_AT + offsetof(struct proc_event, name))
#define SIGNAL_BITS 0x7f

/* PIDFD_GET_INFO, which older headers lack. */
struct exit_info {
	uint64_t mask, cgroup;
	uint32_t ids[11];
	int32_t status;
};

#define GET_INFO _IOWR(0xff, 11, struct exit_info)
#define INFO_EXIT (1U << 3)

static const int crashes[] = { SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGABRT, SIGFPE, SIGSYS };

bool signal_is_crash(int signal)
{
	for (size_t i = 0; i < ARRAY_SIZE(crashes); i++)
		if (crashes[i] == signal)
			return true;
	return false;
}

int process_fatal_signal(const struct process *process)
{
	const struct task_stat zombie = task_stat_read_at(process->directory);
	struct exit_info info = { .mask = INFO_EXIT };

	if (zombie.state)
		info.status = zombie.exit_status;
	else if (ioctl(process->pidfd, GET_INFO, &info) < 0 || !(info.mask & INFO_EXIT))
		return -ENODATA;
	return WIFSIGNALED(info.status) ? WTERMSIG(info.status) : 0;
}

static int tell_connector(int feed, enum proc_cn_mcast_op operation)
{
	const struct nlmsghdr header = { .nlmsg_len = EVENT_AT + sizeof(operation),
					 .nlmsg_type = NLMSG_DONE };
	const struct cn_msg message = { .id = { CN_IDX_PROC, CN_VAL_PROC },
					.len = sizeof(operation) };
	char packet[EVENT_AT + sizeof(operation)];

	memcpy(packet, &header, sizeof(header));
	memcpy(packet + NLMSG_HDRLEN, &message, sizeof(message));
	memcpy(packet + EVENT_AT, &operation, sizeof(operation));
	return send(feed, packet, sizeof(packet), 0) < 0 ? -errno : 0;
}

/* A filter loads words in the network's byte order. */
static int take_only_crashes(int feed)
{
	enum {
		HEAD = 4,
		SIGNALS = ARRAY_SIZE(crashes)
	};
	struct sock_filter code[HEAD + SIGNALS + 2] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, EVENT_FIELD(what)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, htonl(PROC_EVENT_EXIT), 0, SIGNALS + 2),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, EVENT_FIELD(event_data.exit.exit_code)),
		BPF_STMT(BPF_ALU | BPF_AND | BPF_K, htonl(SIGNAL_BITS)),
		[HEAD + SIGNALS] = BPF_STMT(BPF_RET | BPF_K, 0),
		BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
	};
	const struct sock_fprog program = { ARRAY_SIZE(code), code };

	for (size_t i = 0; i < SIGNALS; i++)
		code[HEAD + i] = (struct sock_filter)BPF_JUMP(
			BPF_JMP | BPF_JEQ | BPF_K, htonl((uint32_t)crashes[i]), SIGNALS - i, 0);
	return setsockopt(feed, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program));
}

int crash_feed_open(void)
{
	CLEANUP(close)
	int feed = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_CONNECTOR);
	const struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = CN_IDX_PROC };

	if (feed < 0 || take_only_crashes(feed) < 0 ||
	    bind(feed, (const struct sockaddr *)&address, sizeof(address)) < 0)
		return -errno;
	return tell_connector(feed, PROC_CN_MCAST_LISTEN) ?: TAKE_FD(feed);
}

/* Before 6.6, the kernel counts a listener until it says that it leaves. */
void crash_feed_close(int *feed)
{
	if (*feed >= 0)
		tell_connector(*feed, PROC_CN_MCAST_IGNORE);
	closep(feed);
}

bool crash_feed_take(int feed, struct crash *crash)
{
	char packet[EVENT_AT + sizeof(struct proc_event)] = {};
	struct proc_event event;

	while (recv(feed, packet, sizeof(packet), 0) < 0)
		if (errno != ENOBUFS)
			return false;
	memcpy(&event, packet + EVENT_AT, sizeof(event));
	*crash = (struct crash){ .pid = event.event_data.exit.process_tgid,
				 .signal = (int)(event.event_data.exit.exit_code & SIGNAL_BITS),
				 .time_ns = event.timestamp_ns };
	return true;
}
