# SPDX-License-Identifier: GPL-2.0
"""Durations lie between what the program's own clock saw inside and around each call."""
from harness import (BUILDS, ENGINES, Tier, changed_code_bytes, counted, equal, own, own_counts,
                     program, test)


def check_recorded(t, engine, name, build):
    stdout, report = t.record(engine, *own(name, build))
    report.check_exact(own_counts(stdout))
    report.check_all_timed()
    report.check_within(stdout)


@test(engine=ENGINES, build=BUILDS, guests=None, module=Tier.FULL)
def fibers_and_signal_stacks(t, engine, build):
    check_recorded(t, engine, "fibers", build)


@test(engine=ENGINES, build=("clang", "gcc-O2"), guests=None, module=Tier.FULL)
def migration(t, engine, build):
    check_recorded(t, engine, "migrates", build)


@test(engine=ENGINES, build=BUILDS, guests=None, module=Tier.FULL)
def attach_and_detach_in_mid_call(t, engine, build):
    """Only the one call that a session sees whole has a duration."""
    t.start_daemon()
    target = t.start_target(program("holds", build))
    equal(target.ask("enter"), "inside", "the target's answer")
    for _ in range(2):
        t.enable(engine, target.pid, *counted("holds"))
        target.ask("leave")
        target.ask("enter")
        whole = target.ask("leave")
        target.ask("enter")
        t.ctl("disable", "--all")
        report = t.report()
        report.check_exact({"hold": 2})
        equal((report["hold"]["timed_calls"], report["hold"]["unwound_calls"]), (1, 0),
              "timed and unwound calls")
        report.check_within(whole)
    equal(changed_code_bytes(target.pid), 0, "changed bytes")
    equal(target.finish("leave\n").status, 0, "the target's status")
