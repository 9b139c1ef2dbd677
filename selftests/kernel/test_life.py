# SPDX-License-Identifier: GPL-2.0
"""Modules, sessions, the daemon and xtrace.ko come and go."""
import os
from collections import Counter
from pathlib import Path

from harness import Skip, Tier, check, equal, wait_until
from rig import case, hooks, is_loaded, load, shapes, unload
from rig.machine import FOUND_LOADED, wait_for_hooks

MODES = {"counted": ["--count"], "timed": []}


def total(*parts):
    return dict(sum(map(Counter, parts), Counter()))


def comes_and_goes(k, mode):
    before = hooks()
    k.enable(shapes.TARGET, *MODES[mode])
    for trees in 4, 5:
        k.load(shapes.NAME)
        shapes.run(tree=trees)
        unload(shapes.NAME)
    report = k.report("--tree")
    report.check_exact(total(*[shapes.INIT, shapes.EXIT] * 2, shapes.trees(9)))
    # In a module that is loading, only the attempt shows that ftrace lacks a function.
    for part, listed in ("skipped", True), ("functions", False):
        equal("shape_hidden" in [row["name"] for row in report.data[part]], listed, f"in {part}")
    equal([line for line in hooks() if "shape_" in line], [], "hooks in a module that has gone")
    k.disable()
    wait_for_hooks(before)
    return report


@case()
def module_comes_and_goes_timed(k):
    paths = comes_and_goes(k, "timed").paths()
    equal([paths.get(path) for path in ("shape_init;shape_leaf", "shape_teardown;shape_leaf",
                                        "shape_root;shape_branch;shape_leaf")], [6, 4, 18], "paths")


@case(tier=Tier.FULL)
def module_comes_and_goes_counted(k):
    comes_and_goes(k, "counted")


@case(tier=Tier.FULL)
def init_fails(k):
    k.enable(shapes.TARGET)
    try:
        k.load(shapes.NAME, "fail_init=1")
    except OSError:
        pass
    check(not is_loaded(shapes.NAME), "the module loaded")
    k.load(shapes.NAME)
    k.report().check_exact(total(shapes.INIT, shapes.INIT))


@case(tier=Tier.FULL)
def untraceable_in_a_later_load(k):
    k.enable(shapes.TARGET)
    k.load(shapes.NAME)
    report = k.report()
    equal([row["name"] for row in report.data["skipped"]], ["shape_hidden"], "skipped")
    for row in report.functions:
        equal(row["exact"], row["name"] != "shape_hidden", f"exactness of {row['name']}")


@case(tier=Tier.FULL)
def unload_does_not_wait_for_the_daemon(k):
    shapes.trace(k)
    shapes.run(tree=3, hold=2)
    with k.daemon().stopped():
        unload(shapes.NAME)
    k.report().check_exact(total(shapes.trees(3), shapes.EXIT, {"shape_held": 2}))


@case()
def attach_and_detach_in_mid_call(k):
    k.load(shapes.NAME)
    shapes.run(hold=3)
    k.enable(shapes.TARGET)
    shapes.run(release=1, hold=2)
    k.disable()
    shapes.run(release=1)
    row = k.report()["shape_held"]
    equal((row["calls"], row["timed_calls"], row["max_ns"]), (2, 0, 0), "calls, timed, longest")


@case()
def probes_end_with_the_daemon(k):
    before = hooks()
    shapes.trace(k)
    k.enable("vfs_read", "--count")
    k.enable("module:xt_many")
    shapes.run(hold=2)
    check(len(hooks()) > len(before), "tracing shows no hook")
    k.stop_daemon()
    wait_for_hooks(before)
    shapes.run(release=1, tree=1)
    k.load("xt_many")
    equal(hooks(), before, "hooks after a load that the daemon waited for")


@case()
def xtrace_unloads_under_a_sleeper(k):
    if FOUND_LOADED in os.environ:
        raise Skip("xtrace.ko was loaded before the tests, and stays")
    shapes.trace(k)
    shapes.run(hold=3)
    equal(k.report()["shape_held"]["calls"], 3, "calls")
    k.stop_daemon()
    wait_until(lambda: int(Path("/sys/module/xtrace/refcnt").read_text()) == 0)
    unload("xtrace")
    try:
        shapes.run(release=1)
    finally:
        load("xtrace")
    k.enable(shapes.TARGET)
    shapes.run(tree=2)
    k.report().check_exact(shapes.trees(2))
