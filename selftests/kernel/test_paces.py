# SPDX-License-Identifier: GPL-2.0
"""Kernel functions under a budget, against the modules' own counts."""
import contextlib
import threading
from pathlib import Path

from harness import Tier, check, equal, wait_until
from rig import case, shapes
from rig.machine import hooks, unload


@contextlib.contextmanager
def repeating(work):
    done = threading.Event()

    def repeat():
        while not done.is_set():
            work()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def pace(k, name):
    rows = k.t.json("status")["stepped_down"]
    return next((row["pace_now"] for row in rows if row["name"] == name), "full")


def step_down_and_up(k, name, work):
    with repeating(work):
        wait_until(lambda: pace(k, name) == "sampled")
        timed = k.report()[name]["timed_calls"]
        wait_until(lambda: k.report()[name]["timed_calls"] > timed)
    wait_until(lambda: pace(k, name) == "full")
    report = k.report()
    equal((report[name]["pace"], report[name]["exact"]), ("sampled", False), "the hot function")
    return report


@case()
def hot_function_steps_down_and_back_up(k):
    def work():
        shapes.run(tree=20_000, tail=1)

    before = hooks()
    k.load(shapes.NAME)
    shapes.run(reset=1)
    k.enable(f"module:{shapes.NAME}/shape_leaf", f"module:{shapes.NAME}/shape_tail_last",
             "--budget=2")
    report = step_down_and_up(k, "shape_leaf", work)
    cold = report["shape_tail_last"]
    equal((cold["calls"], cold["exact"]), (shapes.counts()["shape_tail_last"], True),
          "the cold function")
    shapes.run(tree=2)
    for field in ("calls", "timed_calls"):
        equal(k.report()["shape_leaf"][field] - report["shape_leaf"][field], 6, f"{field} after")

    with repeating(work):
        wait_until(lambda: pace(k, "shape_leaf") == "sampled")
        k.stop_daemon()
    wait_until(lambda: hooks() == before)


@case(tier=Tier.FULL)
def sleds_step_down_and_go_with_their_module(k):
    def work(times=20):
        Path("/sys/module/xt_xray/parameters/run").write_text(str(times))

    before = hooks()
    k.load("xt_xray")
    k.enable("module:xt_xray/sled_recurse", "--budget=0.1")
    report = step_down_and_up(k, "sled_recurse", work)
    work(1)
    for field in ("calls", "timed_calls"):
        equal(k.report()["sled_recurse"][field] - report["sled_recurse"][field], 10,
              f"{field} after")

    with repeating(work):
        wait_until(lambda: pace(k, "sled_recurse") == "sampled")
    unload("xt_xray")
    check(k.report()["sled_recurse"]["calls"] > report["sled_recurse"]["calls"], "calls are lost")
    k.disable()
    equal(hooks(), before, "hooks that are left")
