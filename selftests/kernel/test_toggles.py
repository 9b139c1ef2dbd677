# SPDX-License-Identifier: GPL-2.0
"""Patches that a budget switches off and on through the module."""
import contextlib
import os

from harness import BUILD, CHECKOUT, Tier, check, equal
from rig import case
from rig.hold import NEW, OLD, REST, STEP, Hold, Sleeper, connect, patch
from rig.patched import built


@case()
def descriptor_toggles_only_standing_patches(k):
    def write(address, data):
        with contextlib.suppress(OSError):
            return os.pwrite(memory, data, address)
        return 0

    sleeper = Sleeper(k)
    hold, code = Hold(connect(k), sleeper.pid), sleeper.code
    memory = os.dup(hold.memory.fileno())
    k.undo.callback(os.close, memory)
    equal(write(code, NEW[:1]), 0, "bytes written before any patch")
    equal(hold.commit(patch(code), patch(code + STEP)).errno, 0, "error of the batch")
    equal(hold.commit(patch(code + STEP, NEW, OLD)).errno, 0, "error of the restoration")
    for address, data in ((code, REST[:1]), (code, OLD[:2]), (code + 1, OLD[1:2]),
                          (code + STEP, NEW[:1]), (code + 2 * STEP, NEW[:1])):
        equal(write(address, data), 0, f"bytes of {data!r} written at offset {address - code}")
    for first in OLD[:1], NEW[:1], OLD[:1]:
        equal((write(code, first), sleeper.read(code, len(NEW))), (1, first + NEW[1:]), "a toggle")
    hold.release()
    equal(write(code, NEW[:1]), 0, "bytes written after the release")
    check(sleeper.is_unchanged(), "a patch that was switched off has stayed")


@case(tier=Tier.FULL)
def thousands_of_flips(k):
    """The unit test of throttles, with the module as its way in."""
    k.t.env["XTRACE_BUILD"] = str(BUILD)
    k.t.output("env", "-C", CHECKOUT, built(BUILD / "unit/test_throttle"), "module")
