# SPDX-License-Identifier: GPL-2.0
"""The controls of modules/xt_shapes."""
import os
from pathlib import Path

from harness import Skip, check, own_counts
from harness.children import fork, succeeds

from .case import Rig

NAME = "xt_shapes"
TARGET = f"module:{NAME}/shape_*"
CONTROL = Path("/proc", NAME)

# What one load, and one unload, call.
INIT = {"shape_init": 1, "shape_leaf": 3}
EXIT = {"shape_teardown": 1, "shape_leaf": 2}


def run(**commands: int) -> None:
    fd = os.open(CONTROL, os.O_WRONLY)
    try:
        for command, number in commands.items():
            os.write(fd, f"{command} {number}".encode())
    finally:
        os.close(fd)


def run_in_child(**commands: int) -> int:
    """Returns the child's pid, once it has gone."""

    def child() -> bool:
        run(**commands)
        return True

    pid = fork(child)
    check(succeeds(pid), "the child failed")
    return pid


def trace(k: Rig, *arguments: object) -> None:
    """Load the module, and start its counts and a session's together."""
    k.load(NAME)
    run(reset=1)
    k.enable(TARGET, *arguments)


def leaf_address() -> int:
    return int(Path("/sys/module", NAME, "parameters/leaf_address").read_text())


def trees(number: int) -> dict[str, int]:
    """What run(tree=number) calls."""
    return {"shape_root": number, "shape_branch": number, "shape_leaf": 3 * number}


def counts() -> dict[str, int]:
    """The module's own, since its load or the last "reset"."""
    return {name: calls for name, calls in own_counts(CONTROL.read_text()).items() if calls}


def need_two_cpus() -> None:
    if len(os.sched_getaffinity(0)) < 2:
        raise Skip("needs two processors")
