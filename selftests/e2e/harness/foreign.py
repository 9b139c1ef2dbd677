# SPDX-License-Identifier: GPL-2.0
"""What another tracer does to a process."""
import ctypes
import os
import re
import struct
from pathlib import Path
from typing import BinaryIO

from .checks import check
from .children import Child
from .context import Context

LIBC = ctypes.CDLL(None, use_errno=True)
SYS_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}
PERF_ATTR_SIZE, PERF_FLAG_FD_CLOEXEC = 72, 8


def foreign_uprobe(t: Context, target: Child, function: str) -> BinaryIO:
    """As perf sets one: on a function's entry, in this process only. It goes when it is closed."""
    path = os.readlink(f"/proc/{target.pid}/exe")
    listing = t.output("objdump", "-F", f"--disassemble={function}", path)
    place = re.search(rf"<{function}> \(File Offset: (\w+)\):", listing)
    assert place
    name = ctypes.create_string_buffer(path.encode())
    kind = int(Path("/sys/bus/event_source/devices/uprobe/type").read_text())
    attr = struct.pack("II48xQQ", kind, PERF_ATTR_SIZE, ctypes.addressof(name), int(place[1], 16))
    fd = LIBC.syscall(SYS_PERF_EVENT_OPEN[os.uname().machine], ctypes.create_string_buffer(attr),
                      target.pid, -1, -1, ctypes.c_ulong(PERF_FLAG_FD_CLOEXEC))
    check(fd >= 0, f"perf_event_open: {os.strerror(ctypes.get_errno())}")
    return open(fd, "rb", buffering=0)
