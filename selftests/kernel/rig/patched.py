# SPDX-License-Identifier: GPL-2.0
"""Processes that the daemon patches through the module."""
import os
from collections import Counter
from pathlib import Path

from harness import Skip, equal, program
from harness.children import Child
from harness.running_kernel import random_addresses

from .case import Rig

WAY_IN = "module"
FUNCTIONS = ("outer", "inner", "last")


def built(path: Path) -> Path:
    if not path.exists():
        raise Skip(f"{path.name} was not built; 'selftests/setup' installs what it needs")
    return path


def start(k: Rig, name: str = "restless", *arguments: object, build: str = "clang") -> Child:
    k.daemon()
    if os.environ.get("XTRACE_DEBUG"):
        k.t.env["XTRACE_DEBUG"] = "1"
    with random_addresses():
        return k.t.start_target(built(program(name, build)), *arguments)


def targets(process: Child) -> list[str]:
    """The counted functions of restless."""
    return [f"{process.pid}/{name}" for name in FUNCTIONS]


def enable(k: Rig, *arguments: object) -> None:
    """With no engine named, which must lead through the module."""
    k.enable(*arguments)
    status = k.t.json("status")
    equal((status["engine"], status["way_in"]), ("direct", WAY_IN),
          f"engine and way in ({status['engine_reason']})")


def start_cycles(k: Rig, levels: str, number: int, *wanted: str) -> Child:
    return k.t.spawn(built(program("cycles", "gcc-O2")), levels, number, *wanted)


def finish_cycles(cycles: Child) -> tuple[Counter[str], int]:
    """How many sessions took each way in or got each refusal, and the calls that they saw."""
    result = cycles.finish()
    equal(result.status, 0, "status of the cycles")
    lines = [line.split(" ", 1) for line in result.stdout.splitlines()]
    return Counter(way for _, way in lines), sum(int(calls) for calls, _ in lines)
