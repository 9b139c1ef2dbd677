# SPDX-License-Identifier: GPL-2.0
"""What happens to a process, or in it, while the direct engine holds its patches back."""
import signal

from harness import (BUILD, MACHINE, Need, Tier, changed_code_bytes, check, counted, equal,
                     own_counts, program, test, wait_until)
from harness.paths import XTRACECTL

BUILDS = ("clang", "gcc-O2")
TWIN = BUILD / "programs/twins/twin_a.so"
CAPPED = ("--engine=direct", "--name", "capped", "--budget=1")


def wait_for_pace(t, function, pace):
    wait_until(lambda: any((row["name"], row["pace_now"]) == (function, pace)
                           for row in t.json("status", "capped")["stepped_down"]))


def start_throttled(t, build):
    daemon = t.start_daemon()
    target = t.start_target(program("flares", build))
    t.ctl("enable", *CAPPED, target.pid, *counted("flares"))
    target.ask("blaze")
    wait_for_pace(t, "hot", "sampled")
    return daemon, target


def check_restored(target):
    equal(changed_code_bytes(target.pid), 0, "changed bytes")
    equal(target.finish().status, 0, "the target's status")


# It waits for a site to be unhooked, which plain code on AArch64 never is.
@test(build={"aarch64": ["clang"]}.get(MACHINE, BUILDS), tier=Tier.CHECK, guests=None)
def launched_children_start_at_full_pace(t, build):
    command = t.start_target(XTRACECTL, "record", "--engine=direct", "--budget=1", "-o", "out",
                             "-f", "hot", "-f", "marker", "--", program("flares", build))
    pid = int(command.ask("pid"))
    patched = changed_code_bytes(pid)
    command.ask("blaze")
    for _ in range(4):
        wait_until(lambda: changed_code_bytes(pid) < patched)
        command.ask("fork")
    equal(command.finish().status, 0, "the command's status")
    report = t.report("--tree", "-i", "out")
    equal((report["marker"]["calls"], report["marker"]["exact"]), (40, True), "the cold function")
    equal(sorted(calls for path, calls in report.paths().items() if path.endswith("marker")),
          [20, 20], f"calls of marker() inside and after hot() ({report.paths()})")


@test(tier=Tier.FULL, guests=None, timeout=120)
def turns_of_a_loop_are_no_calls(t):
    t.start_daemon()
    target = t.start_target(program("flares", "gcc-O2"))
    t.ctl("enable", *CAPPED, f"{target.pid}/drain")
    t.enable("direct", "--name", "free", "--count", f"{target.pid}/drain")
    target.ask("blaze")
    wait_for_pace(t, "drain", "counted")
    for _ in range(2):
        timed = t.report("capped")["drain"]["timed_calls"]
        wait_until(lambda: t.report("capped")["drain"]["timed_calls"] > timed)
    counts = own_counts(target.ask("stop"))
    t.report("free").check_exact({"drain": counts["drain"]})

    t.ctl("disable", "free")
    target.ask("blaze")
    wait_for_pace(t, "drain", "sampled")
    target.ask("stop")
    t.enable("direct", "--name", "later", f"{target.pid}/drain")
    target.ask("run")
    t.report("later").check_exact({"drain": 5})
    t.ctl("disable", "--all")
    check_restored(target)


@test(tier=Tier.FULL, timeout=180)
def library_is_closed(t):
    """No toggle may land in what takes the place of its code."""
    t.start_daemon()
    target = t.start_target(program("flares"))
    target.ask(f"open {TWIN}")
    t.ctl("enable", *CAPPED, f"{target.pid}/twin_a", f"{target.pid}/hot")
    target.ask("blaze")
    wait_for_pace(t, "twin_a", "sampled")
    target.ask("close")
    target.ask("blaze")
    for _ in range(3):
        calls = t.report()["hot"]["calls"]
        wait_until(lambda: t.report()["hot"]["calls"] > calls)
    target.ask("check")
    t.ctl("disable", "--all")
    target.ask("check")
    check_restored(target)


@test(build=BUILDS, tier=Tier.CHECK, guests=None)
def next_daemon_counts_every_call(t, build):
    daemon, target = start_throttled(t, build)
    daemon.send_signal(signal.SIGKILL)
    daemon.finish()
    target.ask("stop")
    t.start_daemon()
    t.enable("direct", target.pid, *counted("flares"))
    target.ask("run")
    t.report().check_exact({"hot": 5, "drain": 5})
    equal(t.report()["hot"]["timed_calls"], 5, "timed calls")
    t.ctl("disable", "--all")
    check_restored(target)


# reset looks at every process of the machine, so it stays off the host.
@test(daemon_is=("alive", "killed"), needs=[Need.GUEST], tier=Tier.FULL, timeout=120)
def reset_restores_code(t, daemon_is):
    daemon, target = start_throttled(t, "clang")
    if daemon_is == "killed":
        daemon.send_signal(signal.SIGKILL)
        daemon.finish()
    t.ctl("reset")
    check(own_counts(target.ask("stop"))["hot"], "the target was idle")
    check_restored(target)
