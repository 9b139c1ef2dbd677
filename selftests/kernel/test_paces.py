# SPDX-License-Identifier: GPL-2.0
"""Kernel functions under a budget, against the module's own counts."""
import contextlib
import threading

from harness import equal, wait_until
from rig import case, shapes
from rig.machine import hooks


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


@case()
def hot_function_steps_down_and_back_up(k):
    def work():
        shapes.run(tree=20_000, tail=1)

    before = hooks()
    k.load(shapes.NAME)
    shapes.run(reset=1)
    k.enable(f"module:{shapes.NAME}/shape_leaf", f"module:{shapes.NAME}/shape_tail_last",
             "--budget=2")
    with repeating(work):
        wait_until(lambda: pace(k, "shape_leaf") == "sampled")
        timed = k.report()["shape_leaf"]["timed_calls"]
        wait_until(lambda: k.report()["shape_leaf"]["timed_calls"] > timed)
    wait_until(lambda: pace(k, "shape_leaf") == "full")
    report = k.report()
    hot = report["shape_leaf"]
    equal((hot["pace"], hot["exact"]), ("sampled", False), "the hot function")
    cold = report["shape_tail_last"]
    equal((cold["calls"], cold["exact"]), (shapes.counts()["shape_tail_last"], True),
          "the cold function")
    shapes.run(tree=2)
    for field in ("calls", "timed_calls"):
        equal(k.report()["shape_leaf"][field] - hot[field], 6, f"{field} after")

    with repeating(work):
        wait_until(lambda: pace(k, "shape_leaf") == "sampled")
        k.stop_daemon()
    wait_until(lambda: hooks() == before)
