# SPDX-License-Identifier: GPL-2.0
"""A hold on a process, made over netlink with no daemon in between. See include/xtrace/patch.h."""
import contextlib
import ctypes
import mmap
import os
import signal
import struct
from pathlib import Path
from typing import Any

from harness import equal
from harness.children import fork
from harness.netlink import Answer, Attr, Client, Cmd, attribute, u8, u32, u64

from .case import Rig
from .code import NATIVE

ANCHOR, ARENA, ISLAND = range(3)
ANCHOR_SIZE = 576 << 10
NAMES = {ARENA: "xtrace-rings", ISLAND: "xtrace-stubs"}
PAGE = mmap.PAGESIZE
PATCHES_PER_MESSAGE = 2000
UNMAPPED = 1 << 33

OLD, NEW, REST = NATIVE.nop, NATIVE.jump, NATIVE.rest
TOGGLE = len(NATIVE.breakpoint)
STEP = len(OLD + REST)
CODE = (OLD + REST) * 8192

LIBC = ctypes.CDLL(None)
LIBC.mmap.restype = ctypes.c_size_t
LIBC.mmap.argtypes = [ctypes.c_size_t] * 2 + [ctypes.c_int] * 3 + [ctypes.c_long]
LIBC.munmap.argtypes = [ctypes.c_size_t] * 2


def patch(address: int, old: bytes = OLD, new: bytes = NEW, size: int = len(OLD),
          live: int = len(OLD)) -> bytes:
    return struct.pack("QBB7s7s", address, size, live, old, new)


def code_file(k: Rig) -> Path:
    path = k.t.folder / "code"
    path.write_bytes(CODE)
    return path


def memfd(k: Rig, region: int) -> bytes:
    """The attribute for a page that suits @region."""
    fd = os.memfd_create(NAMES[region])
    k.undo.callback(os.close, fd)
    os.ftruncate(fd, PAGE)
    return u32(Attr.FILE, fd)


class Sleeper:
    """A child that has CODE in each kind of mapping. Only the one at .code may be patched."""

    def __init__(self, k: Rig, runs: int = mmap.PROT_READ | mmap.PROT_EXEC) -> None:
        self.path = code_file(k)
        writes = mmap.PROT_READ | mmap.PROT_WRITE
        with self.path.open("r+b") as file:
            places: list[int] = [
                LIBC.mmap(0, len(CODE), protection, flags, file.fileno(), 0)
                for protection, flags in ((runs, mmap.MAP_PRIVATE),
                                          (mmap.PROT_EXEC | writes, mmap.MAP_SHARED),
                                          (writes, mmap.MAP_PRIVATE),
                                          (mmap.PROT_EXEC | writes,
                                           mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS))]
        self.code, self.shared, self.data, self.anonymous = places
        ctypes.memmove(self.anonymous, CODE, len(CODE))
        self.pid = fork(signal.pause)
        k.undo.callback(os.waitpid, self.pid, 0)
        k.undo.callback(os.kill, self.pid, signal.SIGKILL)
        for place in places:
            LIBC.munmap(place, len(CODE))

    def read(self, address: int, size: int = len(CODE)) -> bytes:
        with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), size, address)

    def overwrite(self, address: int, data: bytes) -> None:
        """As a debugger does."""
        with open(f"/proc/{self.pid}/mem", "r+b", buffering=0) as memory:
            os.pwrite(memory.fileno(), data, address)

    def is_unchanged(self) -> bool:
        return self.path.read_bytes() == CODE and all(
            self.read(place) == CODE for place in (self.code, self.data, self.anonymous))


class Hold:
    def __init__(self, client: Client, pid: int) -> None:
        self.client = client
        pidfd = os.pidfd_open(pid)
        made = client.call(Cmd.HOLD, u32(Attr.PIDFD, pidfd))
        os.close(pidfd)
        equal((made.errno, made.reason), (0, ""), "taking a hold")
        self.name = u32(Attr.HOLD, made.value(Attr.HOLD, "I"))
        self.memory = open(made.value(Attr.FILE, "I"), "r+b", buffering=0)

    def call(self, command: int, *attributes: bytes) -> Answer:
        return self.client.call(command, self.name, *attributes)

    def map_request(self, region: int, size: int, *more: bytes) -> tuple[Any, ...]:
        return Cmd.MAP, self.name, u8(Attr.REGION, region), u64(Attr.SIZE, size), *more

    def stage(self, *patches: bytes) -> Answer:
        for first in range(0, len(patches), PATCHES_PER_MESSAGE):
            some = b"".join(patches[first:first + PATCHES_PER_MESSAGE])
            answer = self.call(Cmd.STAGE, attribute(Attr.PATCHES, some))
            if answer.errno:
                break
        return answer

    def commit(self, *patches: bytes) -> Answer:
        staged = self.stage(*patches)
        return staged if staged.errno else self.call(Cmd.COMMIT)

    def write(self, address: int, data: bytes) -> int:
        """How many bytes the descriptor takes."""
        with contextlib.suppress(OSError):
            return os.pwrite(self.memory.fileno(), data, address)
        return 0

    def map_island(self, k: Rig) -> int:
        place = u64(Attr.ADDRESS, UNMAPPED)
        made = self.client.call(*self.map_request(ISLAND, PAGE, memfd(k, ISLAND), place))
        return made.value(Attr.ADDRESS, "Q")

    def release(self) -> None:
        """The descriptor stays open, for as long as this object lives."""
        equal(self.call(Cmd.RELEASE).errno, 0, "error of the release")


def connect(k: Rig) -> Client:
    client = Client()
    k.undo.enter_context(client.socket)
    return client
