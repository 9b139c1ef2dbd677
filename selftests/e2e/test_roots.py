# SPDX-License-Identifier: GPL-2.0
"""--root and --call-sites."""
import os
import re
import subprocess

from harness import (BUILDS, ENGINES, Tier, check, counted, equal, equal_counts, own, own_counts,
                     program, test, wait_until)

THREADS = 4
JUMPING_BUILDS = [build for build in BUILDS if build != "gcc-O0"]


def handler_trees(rounds):
    calls = THREADS * rounds
    return {"handle_get": calls, "handle_get;step": 2 * calls, "handle_ping": calls,
            "handle_put": calls, "handle_put;finish": calls, "handle_put;finish;step": calls}


def check_handlers(t, engine, build, root, rounds, pause_us=0):
    stdout, report = t.record(engine, "--root", root, *own("serves", build), rounds, pause_us)
    report.check_exact(own_counts(stdout))
    equal_counts(report.paths(), report.timeable(handler_trees(rounds)))
    return report


@test(engine=ENGINES, build=JUMPING_BUILDS, guests=None)
def named(t, engine, build):
    """handle_put leaves by a tail jump. The call of finish after the last request is outside."""
    report = check_handlers(t, engine, build, "handle_[gp]*", 50)
    for node in report.data["nodes"]:
        check("call_site" not in node, f"a site that was not asked for: {node}")
        row = report.functions[node["function"]]
        if node["parent"] is None and not report.cramped():
            equal(node["total_ns"], row["total_ns"], f"total of {row['name']}")


def check_choice(report):
    notes = [note for note in report.data["notes"] if note.startswith("--root auto chose ")]
    equal([sorted(note.removeprefix("--root auto chose ").split(", ")) for note in notes],
          [["handle_get", "handle_ping", "handle_put"]], "choice")


@test(guests=None)
def auto_in_a_short_run(t):
    check_choice(check_handlers(t, "direct", "clang", "auto", 50))
    _, report = t.record("direct", "--root", "auto", *own("serves", "clang"), 0, 0)
    equal(report.paths(), {"serve": 4, "serve;finish": 4, "serve;finish;step": 4}, "tree")
    check(any("chosen nothing" in note for note in report.data["notes"]), "no note")


@test(guests=None, tier=Tier.CHECK)
def auto_keeps_what_it_watched(t):
    check_choice(check_handlers(t, "direct", "clang", "auto", 400, 5000))


@test(engine=ENGINES, guests=None, tier=Tier.CHECK, module=Tier.FULL)
def auto_in_a_running_server(t, engine):
    """Its loops were entered before tracing began."""
    def served():
        return t.report().counts("timed_calls").get("handle_ping", 0) > 50 * THREADS

    t.start_daemon()
    server = t.spawn(program("serves"), 10**9, 5000)
    wait_until(lambda: len(os.listdir(f"/proc/{server.pid}/task")) > THREADS)
    t.enable(engine, server.pid, "--root=auto", *counted("serves"))
    wait_until(served)
    report = t.report("--tree")
    check_choice(report)
    # A call that ran while the probes went in may add a path with a gap.
    paths = set(report.paths())
    check(paths >= set(report.timeable(handler_trees(1))) and
          all(path.startswith("handle_") for path in paths), f"paths: {paths}")


def return_offsets(path, caller, callee):
    """Where the calls of @callee in @caller return to, according to objdump."""
    text = subprocess.run(["objdump", f"--disassemble={caller}", "--no-show-raw-insn", path],
                          check=True, capture_output=True, text=True).stdout
    start = int(re.findall(rf"^(\w+) <{caller}>:", text, re.MULTILINE)[0], 16)
    returns = re.findall(rf"\t(?:call|bl)\s.*<{callee}>\n *(\w+):", text)
    return [int(after, 16) - start for after in returns]


@test(engine=ENGINES, build=["clang", "clang-O2"], guests=None)
def call_sites(t, engine, build):
    recording = t.folder / "sites"
    t.ctl("record", f"--engine={engine}", "--budget=off", "-o", recording, "--call-sites",
          "--root", "handle_get", *own("serves", build), 50, 0)
    report = t.report("--tree", "-i", recording)
    offsets = return_offsets(program("serves", build), "handle_get", "step")
    equal(len(offsets), 2, "calls in the code")
    equal(sorted((node.get("call_site", 0), node["calls"]) for node in report.data["nodes"]),
          [(offset, 50 * THREADS) for offset in [0, *offsets]], "sites")
    table = t.ctl("report", "--tree", "-i", recording)
    for offset in offsets:
        check(f"  [from +{offset:#x}]" in table, table)
