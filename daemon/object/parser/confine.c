// SPDX-License-Identifier: GPL-2.0
#include "object/parser/confine.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/macro.h"
#include "object/protocol.h"

#define NOBODY 65534

static int become_nobody(void)
{
	if (getuid() != 0 && geteuid() != 0)
		return 0;
	/* In a user namespace that maps one user, root is that user and there is no other to be. */
	if (setresgid(NOBODY, NOBODY, NOBODY) < 0)
		return errno == EINVAL ? 0 : -errno;
	return setgroups(0, NULL) < 0 || setresuid(NOBODY, NOBODY, NOBODY) < 0 ? -errno : 0;
}

static int drop_capabilities(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};

	return syscall(SYS_capset, &header, none) < 0 ? -errno : 0;
}

static int set_limits(UNUSED uint64_t file_size)
{
	const struct {
		int resource;
		rlim_t most;
	} limits[] = {
/* The shadow memory of a sanitizer alone is far larger. */
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
		{ RLIMIT_AS, PARSER_MEMORY_MAX + file_size },
#endif
		{ RLIMIT_CPU, PARSER_SECONDS },
		{ RLIMIT_CORE, 0 },
		{ RLIMIT_FSIZE, 0 },
		{ RLIMIT_NOFILE, 0 },
		{ RLIMIT_NPROC, 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		struct rlimit limit;

		if (getrlimit(limits[i].resource, &limit) < 0)
			return -errno;
		limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, limits[i].most);
		if (setrlimit(limits[i].resource, &limit) < 0)
			return -errno;
	}
	return 0;
}

int confine_server(void)
{
	const int r = become_nobody() ?: drop_capabilities();

	if (r < 0)
		return r;
	/* A change of user resets the last. It keeps a child out of the server's memory. */
	return chdir("/") < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
			       prctl(PR_SET_DUMPABLE, 0) < 0 ?
		       -errno :
		       0;
}

int confine_child(uint64_t file_size)
{
	return prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ? -errno : set_limits(file_size);
}
