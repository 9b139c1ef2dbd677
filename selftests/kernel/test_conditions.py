# SPDX-License-Identifier: GPL-2.0
"""A conditional site counts exactly when the processor takes the branch."""
import ctypes
import itertools
import mmap
import struct

from harness import equal
from harness.netlink import (Attr, Cmd, Effect, Level, Site, array, attribute, probe, u8, u16,
                             u32, u64)
from harness.traced import tracing
from rig import case
from rig.code import NATIVE
from rig.hold import LIBC

CODES = range(16)
ROOM = 32


@case()
def every_code_with_all_flags(k):
    """The probes sit in one copy of the code. Another, without them, asks the processor."""
    def load(name):
        path = k.t.folder / name
        path.write_bytes(text)
        file = k.undo.enter_context(path.open("rb")).fileno()
        start = LIBC.mmap(0, len(text), mmap.PROT_READ | mmap.PROT_EXEC, mmap.MAP_PRIVATE, file, 0)
        k.undo.callback(LIBC.munmap, start, len(text))
        return file, [ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_ulong)(start + ROOM * code)
                      for code in CODES]

    text = b"".join((NATIVE.set_flags + NATIVE.branch_if(code)).ljust(ROOM) for code in CODES)
    (file, probed), (_, bare) = load("probed"), load("bare")
    traced = k.undo.enter_context(tracing())
    probes = [probe(code, Level.COUNT, u64(Site.OFFSET, ROOM * code + len(NATIVE.set_flags))
                    + u8(Site.EFFECT, Effect.ADD) + u16(Site.CONDITION, 1 + code))
              for code in CODES]
    armed = traced.client.call(Cmd.ARM, traced.set, u32(Attr.FILE, file),
                               array(Attr.PROBES, *probes))
    equal(armed.attributes[Attr.RESULTS], bytes(4 * len(CODES)), "results")
    numbers, taken = attribute(Attr.NUMBERS, struct.pack("16I", *CODES)), [0] * len(CODES)
    for flags in map(sum, itertools.product(*((0, flag) for flag in NATIVE.flags))):
        for code in CODES:
            taken[code] += bare[code](flags)
            probed[code](flags)
        counts = traced.client.call(Cmd.COUNT, traced.set, numbers).attributes[Attr.COUNTS]
        equal(list(struct.unpack("16Q", counts)), taken, f"counts after the flags {flags:#x}")
