# SPDX-License-Identifier: GPL-2.0
"""A set of xtrace.ko, made over netlink, for a function of the C library."""
import ctypes
import os
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator, Optional

from .checks import equal
from .netlink import Attr, Client, Cmd, Effect, Site, array, probe, u8, u32, u64

NUMBER = 5
LIBC = ctypes.CDLL(None)


def locate(name: str) -> tuple[int, str, int]:
    """The address of a function of the C library, the library's path, and the offset in it."""
    address = ctypes.cast(getattr(LIBC, name), ctypes.c_void_p).value or 0
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, _, offset, *_, path = line.split()
        start, end = (int(bound, 16) for bound in span.split("-"))
        if start <= address < end:
            return address, path, address - start + int(offset, 16)
    raise LookupError(name)


class Traced:
    def __init__(self, name: str, pid: int) -> None:
        self.address, path, self.offset = locate(name)
        self.file = os.open(path, os.O_RDONLY)
        self.pidfd = os.pidfd_open(pid)
        self.client = Client()
        made = self.client.call(Cmd.SET_NEW, u32(Attr.PIDFD, self.pidfd))
        self.set = u32(Attr.SET, made.value(Attr.SET, "I"))
        self.client_id = made.value(Attr.CLIENT, "I")
        self.site = u64(Site.OFFSET, self.offset) + u8(Site.EFFECT, Effect.ADD)

    def request(self, *probes: bytes) -> tuple[int, bytes, bytes, bytes]:
        return Cmd.ARM, self.set, u32(Attr.FILE, self.file), array(Attr.PROBES, *probes)

    def arm(self, level: int, *sites: bytes) -> None:
        answer = self.client.call(*self.request(probe(NUMBER, level, *sites)))
        equal((answer.errno, answer.reason), (0, ""), "answer")
        equal(answer.value(Attr.RESULTS, "i"), 0, "result")

    def calls(self) -> int:
        answer = self.client.call(Cmd.COUNT, self.set, u32(Attr.NUMBERS, NUMBER))
        return answer.value(Attr.COUNTS, "Q")

    def is_patched(self) -> bool:
        return ctypes.string_at(self.address, 4) != os.pread(self.file, 4, self.offset)


@contextmanager
def tracing(name: str = "getppid", pid: Optional[int] = None) -> Iterator[Traced]:
    traced = Traced(name, pid or os.getpid())
    try:
        yield traced
    finally:
        traced.client.socket.close()
        os.close(traced.file)
        os.close(traced.pidfd)
