# SPDX-License-Identifier: GPL-2.0
"""Counts, durations and trees of xt_shapes, against the module's own."""
import os

from harness import Tier, check, equal, equal_counts
from rig import case, shapes

DEPTH, SLEEPERS = 200, 100

# A command of the module, how often to run it, and the paths of one run.
IN_TASKS = {
    "tree": (50, {"root": 1, "root;branch": 1, "root;branch;leaf": 2, "root;leaf": 1}),
    "tail": (40, {"tail_first": 1, "tail_first;tail_second": 1,
                  "tail_first;tail_second;tail_last": 1}),
    "unwind": (3, {"unwind": 1}),
    "sleep": (5, {"sleep": 1, "sleep;leaf": 1}),
    "migrate": (10, {"migrate": 1, "migrate;leaf": 2}),
}

# A handler is a root, though it interrupts a traced call.
IN_INTERRUPTS = {
    "softirq": (6, {"interrupted": 1, "interrupted;leaf": 1, "softirq": 1, "softirq;leaf": 1}),
    "hardirq": (7, {"interrupted": 1, "interrupted;leaf": 1, "hardirq": 1, "hardirq;leaf": 1}),
    "ipi": (8, {"ipi": 1, "ipi;leaf": 1}),
    "idle": (9, {"on_idle": 1, "on_idle;leaf": 1}),
}
ALL = IN_TASKS | IN_INTERRUPTS


def run(table):
    shapes.run(**{command: times for command, (times, _) in table.items()})


def paths_of(table):
    paths: dict[str, int] = {}
    for times, each in table.values():
        for path, calls in each.items():
            name = ";".join(f"shape_{part}" for part in path.split(";"))
            paths[name] = paths.get(name, 0) + times * calls
    return paths


@case()
def counted(k):
    shapes.need_two_cpus()
    shapes.trace(k, "--count")
    run(ALL)
    shapes.run(recurse=DEPTH, hold=20, release=1, hidden=3)
    report = k.report()
    equal(report.engine, "kmod", "engine")
    report.check_exact(shapes.counts())
    equal(report.counts("timed_calls"), {}, "timed calls")
    equal(report["shape_leaf"]["object"], f"[{shapes.NAME}]", "object")


@case()
def timed(k):
    shapes.need_two_cpus()
    shapes.trace(k)
    run(ALL)
    report = k.report("--tree")
    report.check_exact(shapes.counts())
    equal(report.lost_events, 0, "lost events")
    equal_counts(report.counts("timed_calls"), shapes.counts())
    equal_counts(report.paths(), paths_of(ALL))
    report.check_within(shapes.CONTROL.read_text())

    shapes.run(recurse=DEPTH, hold=SLEEPERS, release=1)
    report = k.report()
    report.check_exact(shapes.counts())
    equal_counts(report.counts("timed_calls"), shapes.counts())
    row = report["shape_recurse"]
    equal(row["total_ns"], row["max_ns"], "total time of one recursion")

    shapes.run(trapped=2)
    report = k.report()
    report.check_exact(shapes.counts())
    leaf = report["shape_leaf"]
    equal(leaf["calls"] - leaf["timed_calls"], 2, "untimed calls in a kprobe's handler")
    check(report.lost_events >= 2, "they are not reported as lost")


def one_process(k, *arguments):
    """Neither another process counts, nor an interrupt that this one suffers."""
    shapes.trace(k, "--pid", os.getpid(), *arguments)
    shapes.run_in_child(tree=5, sleep=1)
    shapes.run(tree=3, hardirq=4, softirq=2)
    report = k.report()
    report.check_exact({"shape_root": 3, "shape_branch": 3, "shape_interrupted": 6,
                        "shape_leaf": 3 * 3 + 6})
    return report


@case()
def one_process_timed(k):
    one_process(k).check_all_timed()


@case(tier=Tier.FULL)
def one_process_counted(k):
    one_process(k, "--count")


@case()
def by_pid(k):
    shapes.trace(k)
    expected = {shapes.run_in_child(tree=3): 3, shapes.run_in_child(tree=5): 5, os.getpid(): 7}
    shapes.run(tree=7)
    shapes.run(hardirq=2)
    rows = k.t.json("report", "--by", "pid")["rows"]
    for name, calls in ("shape_root", expected), ("shape_hardirq", {0: 2}):
        equal({row["pid"]: row["calls"] for row in rows if row["name"] == name}, calls, name)
