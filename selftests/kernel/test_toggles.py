# SPDX-License-Identifier: GPL-2.0
"""Patches that a budget switches off and on through the module."""
import os
import signal

from harness import (BUILD, CHECKOUT, Tier, changed_code_bytes, check, equal, mappings, own_counts,
                     thread_states, wait_until)
from rig import case, patched
from rig.code import NATIVE
from rig.hold import CODE, NEW, OLD, REST, STEP, TOGGLE, Hold, Sleeper, connect, patch
from rig.patched import WAY_IN, built, start, targets

TEN_ROUNDS = dict.fromkeys(patched.FUNCTIONS, 10)
OFF, ON = OLD[:TOGGLE], NEW[:TOGGLE]
# Where a toggle is the whole patch, code that is switched off is the original again.
LEAVES_A_TRACE = TOGGLE < len(NEW)


@case()
def descriptor_toggles_only_standing_patches(k):
    sleeper = Sleeper(k)
    hold, code = Hold(connect(k), sleeper.pid), sleeper.code
    equal(hold.write(code, ON), 0, "bytes written before any patch")
    equal(hold.commit(patch(code), patch(code + STEP)).errno, 0, "error of the batch")
    equal(hold.commit(patch(code + STEP, NEW, OLD)).errno, 0, "error of the restoration")
    for address, data in ((code, REST[:TOGGLE]), (code, NATIVE.breakpoint),
                          (code, CODE[:TOGGLE + 1]), (code, OLD[:TOGGLE - 1]),
                          (code + 1, CODE[1:TOGGLE + 1]), (code + STEP, ON), (code + 2 * STEP, ON)):
        equal(hold.write(address, data), 0, f"bytes of {data!r} written at offset {address - code}")
    for first in OFF, ON, OFF:
        equal((hold.write(code, first), sleeper.read(code, len(NEW))),
              (TOGGLE, first + NEW[TOGGLE:]), "a toggle")
    sleeper.overwrite(code, NATIVE.breakpoint)
    equal(hold.write(code, ON), 0, "bytes written over a debugger's breakpoint")
    sleeper.overwrite(code, OFF)
    hold.release()
    equal(hold.write(code, ON), 0, "bytes written after the release")
    check(sleeper.is_unchanged(), "a patch that was switched off has stayed")


@case()
def ended_hold_has_no_say_in_the_next(k):
    sleeper, client = Sleeper(k), connect(k)
    ended, code = Hold(client, sleeper.pid), sleeper.code
    equal(ended.commit(patch(code)).errno, 0, "error of the first batch")
    ended.release()
    later = Hold(client, sleeper.pid)
    island = later.map_island(k)
    equal(later.commit(patch(code)).errno, 0, "error of the second batch")
    equal((ended.write(code, OFF), ended.write(island, OFF)), (0, 0), "bytes from the ended hold")
    equal(sleeper.read(code, len(NEW)), NEW, "the patch")
    equal((later.write(code, OFF), later.write(island, OFF)), (TOGGLE, TOGGLE), "bytes of its own")


class Entry:
    """The entry sled of outer(), seen while it is not patched."""

    def __init__(self, k, target):
        self.memory = k.undo.enter_context(open(f"/proc/{target.pid}/mem", "rb", buffering=0))
        base = int(mappings(target.pid)[0][0].split("-")[0], 16)
        patched.enable(k, *targets(target))
        self.address = base + int(k.report()["outer"]["address"], 16)
        k.disable()
        self.original = self.read()

    def read(self):
        return os.pread(self.memory.fileno(), len(NEW), self.address)

    def is_unhooked(self):
        now = self.read()
        return now[:TOGGLE] == self.original[:TOGGLE] and (now != self.original) == LEAVES_A_TRACE


def throttle(k, target, entry):
    """Returns once outer() has been switched off."""
    k.is_tracing = True
    k.t.ctl("enable", "--budget=0.1", *targets(target))
    equal(k.t.json("status")["way_in"], WAY_IN, "way in")
    wait_until(entry.is_unhooked)


def check_traceable(k, target):
    target.ask("run")
    patched.enable(k, *targets(target))
    target.ask("run")
    k.disable()
    k.report().check_exact(TEN_ROUNDS)
    k.report().check_all_timed()


@case(tier=Tier.FULL)
def thousands_of_flips(k):
    """The unit test of throttles, with the module as its way in."""
    k.t.env["XTRACE_BUILD"] = str(BUILD)
    k.t.output("env", "-C", CHECKOUT, built(BUILD / "unit/test_throttle"), "module")


@case(tier=Tier.FULL)
def under_threads_signals_and_forks(k):
    target = start(k)
    entry = Entry(k, target)
    target.ask("spin")
    throttle(k, target, entry)
    k.disable()
    equal(changed_code_bytes(target.pid), 0, "changed bytes after disable")

    throttle(k, target, entry)
    heirs = [int(pid) for pid in target.ask("family").split()]
    if LEAVES_A_TRACE:
        check(all(map(changed_code_bytes, heirs)), "an heir has no patch to lose")
    k.stop_daemon()
    wait_until(lambda: not any(map(changed_code_bytes, [target.pid, *heirs])))
    done = own_counts(target.ask("stop"))
    check(all(done.values()), f"the target was idle: {done}")
    check_traceable(k, target)
    equal(target.finish("run\n").status, 0, "the target's status")


@case(tier=Tier.FULL)
def adopts_what_ptrace_has_switched_off(k):
    target = start(k)
    entry = Entry(k, target)
    # A plain function takes the process to ptrace, where it stays without that function.
    k.enable("--engine=direct", "--name", "plain", "--count", f"{target.pid}/fgets")
    target.ask("spin")
    k.t.ctl("enable", "--engine=direct", "--name", "capped", "--budget=0.1", *targets(target))
    k.t.ctl("disable", "plain")
    equal(k.t.json("status", "capped")["way_in"], "ptrace", "way in")
    daemon = k.daemon()

    def freeze_while_unhooked():
        daemon.send_signal(signal.SIGSTOP)
        wait_until(lambda: thread_states(daemon.pid) == {"T"})
        return entry.is_unhooked() or daemon.send_signal(signal.SIGCONT)

    wait_until(lambda: entry.is_unhooked() and freeze_while_unhooked())
    k.stop_daemon()
    target.ask("stop")
    check(entry.is_unhooked(), "the killed daemon has left nothing")
    check_traceable(k, target)
    k.stop_daemon()
    equal(changed_code_bytes(target.pid), 0, "changed bytes")
    equal(target.finish("run\n").status, 0, "the target's status")
