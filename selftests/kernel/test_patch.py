# SPDX-License-Identifier: GPL-2.0
"""Running processes that the daemon patches through the module."""
import os
import re
import signal
import time
from pathlib import Path

from harness import (BUILD, DUK, DUK_FUNCTIONS, Oracle, Tier, changed_code_bytes, check, contains,
                     counted, equal, equal_counts, mappings, own_counts, script, thread_states,
                     wait_until)
from harness.foreign import foreign_uprobe
from harness.running_kernel import need_mdwe, random_addresses
from rig import case, patched
from rig.code import NATIVE
from rig.patched import WAY_IN, built, finish_cycles, start, start_cycles, targets

# Enough for each order of counting and timing.
WARM_UP = 8
RACES = 16
TEN_ROUNDS = dict.fromkeys(patched.FUNCTIONS, 10)


def levels(build):
    """Only sleds give the module exits to patch."""
    return "both" if build == "clang" else "count"


def check_unharmed(target):
    equal(changed_code_bytes(target.pid), 0, "changed bytes")
    equal(target.finish("run\n").status, 0, "the target's status")


def check_still_traceable(k, target, *options):
    target.ask("run")
    patched.enable(k, *targets(target), *options)
    equal(own_counts(target.ask("run")), TEN_ROUNDS, "the target's counts")
    k.disable()
    k.report().check_exact(TEN_ROUNDS)
    check_unharmed(target)


def keep_objects_read(k, build="clang"):
    """Reading the C library again for each session would take most of a case's time."""
    k.enable("--count", *targets(start(k, build=build)))


def cycle(k, build, number):
    keep_objects_read(k, build)
    target = start(k, build=build)
    target.ask("spin")
    spans = []
    for sessions in WARM_UP, number:
        ways, calls = finish_cycles(start_cycles(k, levels(build), sessions, *targets(target)))
        equal(dict(ways), {WAY_IN: sessions}, "ways in")
        spans.append([fields[0] for fields in mappings(target.pid)])
    equal(spans[1], spans[0], "mappings")
    check(calls, "no session saw a call")
    done = own_counts(target.ask("stop"))
    check(all(done.values()), f"the target was idle: {done}")
    check_still_traceable(k, target, *([] if build == "clang" else ["--count"]))


@case(build=["clang", "mcount"])
def some_cycles(k, build):
    cycle(k, build, 16)


@case(tier=Tier.FULL, timeout=900, build=["clang", NATIVE.call_build])
def many_cycles(k, build):
    cycle(k, build, 1000 if build == "clang" else 100)


def trace_duktape(k, enable):
    """It waits for its script, which comes through a pipe."""
    built(BUILD / "oracle" / "small.json")
    pipe, oracle = k.t.folder / "script", Oracle("small")
    os.mkfifo(pipe)
    with random_addresses():
        duk = k.t.spawn(DUK, pipe)
    with pipe.open("wb") as file:
        enable(duk.pid, *DUK_FUNCTIONS)
        file.write(script("small").read_bytes())
    pipe.unlink()
    result = duk.finish()
    equal((result.status, result.stdout), (0, oracle.stdout), "status and output")
    k.disable()
    report = k.report("--tree")
    report.check_exact(oracle.calls)
    equal((report.data["traced_functions"], report.lost_events), (len(oracle.calls), 0),
          "traced functions and lost events")
    return report


@case()
def duktape_counts(k):
    trace_duktape(k, lambda *arguments: patched.enable(k, *arguments))


@case(tier=Tier.FULL, timeout=300)
def duktape_tree(k):
    ours = trace_duktape(k, lambda *arguments: patched.enable(k, *arguments))
    uprobes = trace_duktape(k, lambda *arguments: k.enable("--engine=kmod", *arguments))
    equal_counts(ours.paths(), uprobes.paths())


@case()
def sleepers_never_wake(k):
    def switches():
        return {path.parent.name: re.findall(r"ctxt_switches:\s+(\d+)", path.read_text())
                for path in Path(f"/proc/{target.pid}/task").glob("*/status")}

    def is_settled():
        before = switches()
        time.sleep(0.1)
        return thread_states(target.pid) == {"S"} and switches() == before

    keep_objects_read(k)
    target = start(k, "blocked")
    wait_until(is_settled)
    before = switches()
    equal([len(counts) for counts in before.values()], [2] * 5, "counters of each thread")
    ways, _ = finish_cycles(start_cycles(k, "both", WARM_UP, f"{target.pid}/in_*"))
    equal(dict(ways), {WAY_IN: WARM_UP}, "ways in")
    patched.enable(k, f"{target.pid}/in_*")
    equal(switches(), before, "context switches")
    equal(target.ask("wake"), "undisturbed", "the target's verdict")


@case()
def seccomp_filter_that_kills(k):
    target = start(k, "confined", "killing")
    target.ask("confine")
    patched.enable(k, target.pid, *counted("confined"))
    said = target.ask("run")
    target.ask("fork")
    k.disable()
    k.report().check_exact(own_counts(said))
    k.report().check_all_timed()
    check_unharmed(target)


@case()
def write_xor_execute_gets_uprobes(k):
    need_mdwe()
    target = start(k, "confined", "mdwe")
    target.ask("confine")
    k.enable(target.pid, *counted("confined"))
    check(not any("xtrace" in fields[-1] and "memfd" in fields[-1]
                  for fields in mappings(target.pid)), "something was mapped")
    said = target.ask("run")
    k.disable()
    report = k.report()
    equal(report.engine, "kmod", "engine")
    contains(report.data["engine_reason"], "writ.*(code|exec)")
    report.check_exact(own_counts(said))
    check_unharmed(target)


@case(parent=["alive", "gone"])
def killed_daemon_leaves_no_patch(k, parent):
    build = "clang" if parent == "gone" else NATIVE.call_build
    target = start(k, build=build)
    patched.enable(k, *targets(target), *([] if build == "clang" else ["--count"]))
    heirs = [int(pid) for pid in target.ask("family").split()]
    if parent == "gone":
        # Stopped, the daemon cannot restore the heirs when it learns of the exit.
        daemon = k.daemon()
        daemon.send_signal(signal.SIGSTOP)
        wait_until(lambda: thread_states(daemon.pid) == {"T"})
        target.send_signal(signal.SIGKILL)
        wait_until(lambda: not target.is_running())
    everyone = heirs if parent == "gone" else [target.pid, *heirs]
    check(all(map(changed_code_bytes, everyone)), "a process has no patch to lose")
    k.stop_daemon()
    wait_until(lambda: not any(map(changed_code_bytes, everyone)))
    for pid in heirs:
        os.kill(pid, signal.SIGUSR1)
        equal(own_counts(target.read_line()), TEN_ROUNDS, "an heir's counts")
    if parent == "alive":
        check_still_traceable(k, target, "--count")


@case()
def exec_races_with_patching(k):
    keep_objects_read(k)
    target = start(k)
    target.ask("exec")
    ways, _ = finish_cycles(start_cycles(k, "both", RACES, *targets(target)))
    equal(sum(ways.values()), RACES, "sessions")
    target.ask("stop")
    check_still_traceable(k, target)


@case()
def dlclose_races_with_patching(k):
    keep_objects_read(k)
    target = start(k)
    target.ask(f"dlclose {built(BUILD / 'programs/twins/twin_a.so')}")
    seen = 0
    while not seen:
        ways, seen = finish_cycles(start_cycles(k, "both", RACES, f"{target.pid}/twin_a"))
        equal(sum(ways.values()), RACES, "sessions")
    target.ask("stop")
    check_still_traceable(k, target)


@case()
def exit_races_with_patching(k):
    daemon = k.daemon()
    keep_objects_read(k)
    for delay in 0, 0.013, 0.029:
        target = start(k)
        cycles = start_cycles(k, "both", RACES, *targets(target))
        contains(cycles.read_line(), WAY_IN)
        time.sleep(delay)
        target.send_signal(signal.SIGKILL)
        finish_cycles(cycles)
    check(daemon.is_running(), "the daemon has ended")
    check_still_traceable(k, start(k))


@case(tier=Tier.FULL, build=["clang", NATIVE.call_build],
      order=["before", "within", "outlasting"])
def foreign_uprobe_on_an_entry(k, build, order):
    """Each count is right, or it is marked, or its function is listed as skipped."""
    target = start(k, build=build)
    arguments = [*targets(target), *([] if build == "clang" else ["--count"])]
    said = ""
    if order != "before":
        patched.enable(k, *arguments)
    with foreign_uprobe(k.t, target, "outer"):
        if order == "before":
            check(changed_code_bytes(target.pid), "the uprobe is not there")
            k.enable(*arguments)
        said += target.ask("run")
        if order == "outlasting":
            k.disable()
            target.ask("run")
    if order != "outlasting":
        said += target.ask("run")
    k.disable()
    report = k.report()
    excused = {row["name"] for row in report.data["skipped"]}
    excused |= {row["name"] for row in report.functions if not row["exact"]}
    # The module can tell that a process has had a uprobe, but not on which call.
    check(excused <= {"outer"} or (build != "clang" and order != "before"),
          f"not exact: {excused}")
    for name in set(patched.FUNCTIONS) - excused:
        equal(report[name]["calls"], own_counts(said)[name], f"calls of {name}")
    check_unharmed(target)


@case()
def debugger_breakpoint_outlasts_the_patch(k):
    """As gdb does it: save the code, write a breakpoint, and put the saved code back."""
    target = start(k)
    code = next(int(fields[0].split("-")[0], 16) for fields in mappings(target.pid))
    patched.enable(k, f"{target.pid}/outer")
    entry = code + int(k.report()["outer"]["address"], 16)
    with open(f"/proc/{target.pid}/mem", "r+b", buffering=0) as memory:
        saved = os.pread(memory.fileno(), len(NATIVE.breakpoint), entry)
        check(NATIVE.is_jump(saved), f"the patched sled begins with {saved!r}")
        os.pwrite(memory.fileno(), NATIVE.breakpoint, entry)
        k.disable()
        os.pwrite(memory.fileno(), saved, entry)
    equal(own_counts(target.ask("run")), TEN_ROUNDS, "the target's counts")
