# SPDX-License-Identifier: GPL-2.0
"""The controls of modules/xt_shapes."""
import os
from pathlib import Path

from harness import Skip, own_counts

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


def counts() -> dict[str, int]:
    """The module's own, since its load or the last "reset"."""
    return {name: calls for name, calls in own_counts(CONTROL.read_text()).items() if calls}


def need_two_cpus() -> None:
    if len(os.sched_getaffinity(0)) < 2:
        raise Skip("needs two processors")
