// SPDX-License-Identifier: GPL-2.0
#include "base/mount.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mount.h>

#include "base/macro.h"

int mount_detached(const char *type, const char *usual)
{
	CLEANUP(close) int context = fsopen(type, FSOPEN_CLOEXEC);
	int root = -1, code;

	if (context >= 0 && fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
		root = fsmount(context, FSMOUNT_CLOEXEC, 0);
	if (root >= 0)
		return root;
	code = -errno;
	root = open(usual, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return root < 0 ? code : root;
}
