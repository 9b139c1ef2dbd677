# SPDX-License-Identifier: GPL-2.0
"""A kernel set made over netlink, with no daemon in between."""
from harness import equal
from harness.netlink import (Answer, Attr, Client, Cmd, Effect, Level, Probe, Site, array, flag,
                             probe, string, u8, u32, u64)
from harness.traced import NUMBER

from . import shapes


def site(address: int) -> bytes:
    return u64(Site.OFFSET, address) + u8(Site.EFFECT, Effect.ADD)


def kernel_probe(number: int, level: int, address: int) -> bytes:
    return probe(number, level, site(address)) + u8(Probe.RETURN_CODE, 1)


class KernelSet:
    def __init__(self, client: Client, *attributes: bytes) -> None:
        self.client = client
        made = client.call(Cmd.SET_NEW, flag(Attr.KERNEL), *attributes)
        equal((made.errno, made.reason), (0, ""), "making a set")
        self.set = u32(Attr.SET, made.value(Attr.SET, "I"))

    def find_load(self) -> bytes:
        """The attribute that names the present load of xt_shapes."""
        answer = self.client.call(Cmd.MODULE, string(Attr.NAME, shapes.NAME))
        if answer.errno:
            raise OSError(answer.errno, answer.reason)
        return u32(Attr.LOAD, answer.value(Attr.LOAD, "I"))

    def arm_leaf(self, level: int) -> Answer:
        load = self.find_load()
        leaf = kernel_probe(NUMBER, level, shapes.leaf_address())
        return self.client.call(Cmd.ARM, self.set, load, array(Attr.PROBES, leaf))

    def disarm(self) -> Answer:
        return self.client.call(Cmd.ARM, self.set, array(Attr.PROBES, probe(NUMBER, Level.OFF)))

    def calls(self) -> int:
        answer = self.client.call(Cmd.COUNT, self.set, u32(Attr.NUMBERS, NUMBER))
        return answer.value(Attr.COUNTS, "Q")
