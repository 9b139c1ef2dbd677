# SPDX-License-Identifier: GPL-2.0
"""The kernel's own tracers, as sources of counts. Each start returns the function that reads."""
import re
from collections import Counter
from pathlib import Path
from typing import Callable

from harness import Skip, equal

from .case import Rig
from .machine import TRACEFS

Reader = Callable[[], dict[str, int]]
BUFFER_KB = 4096


def need_tracer(name: str) -> None:
    available = TRACEFS / "available_tracers"
    if not available.exists() or name not in available.read_text().split():
        raise Skip(f"needs the {name} tracer in {TRACEFS}")


def change(k: Rig, path: Path, value: str, usual: str) -> None:
    k.undo.callback(path.write_text, usual)
    path.write_text(value)


def has_profiler() -> bool:
    return (TRACEFS / "function_profile_enabled").exists()


def claim_top_level(k: Rig, functions: str) -> None:
    """The profiler, and the graph tracer of older kernels, work in no instance."""
    if ((TRACEFS / "current_tracer").read_text() != "nop\n"
            or not (TRACEFS / "set_ftrace_filter").read_text().startswith("#")
            or has_profiler() and int((TRACEFS / "function_profile_enabled").read_text())):
        raise Skip("the kernel's tracer is in use")
    change(k, TRACEFS / "set_ftrace_filter", functions, "\n")


def count_lines(folder: Path, pattern: str) -> dict[str, int]:
    for stats in folder.glob("per_cpu/cpu*/stats"):
        equal(re.findall(r"^overrun: (\d+)", stats.read_text(), re.MULTILINE), ["0"], "overruns")
    return dict(Counter(re.findall(pattern, (folder / "trace").read_text(), re.MULTILINE)))


def start_function_tracer(k: Rig, functions: str) -> Reader:
    need_tracer("function")
    folder = TRACEFS / "instances" / k.t.folder.name
    folder.mkdir()
    k.undo.callback(folder.rmdir)
    for name, value in (("buffer_size_kb", BUFFER_KB), ("options/context-info", 0),
                        ("options/print-parent", 0), ("set_ftrace_filter", functions),
                        ("current_tracer", "function")):
        (folder / name).write_text(str(value))
    return lambda: count_lines(folder, r"^([\w.]+)")


def start_graph_tracer(k: Rig, functions: str) -> Reader:
    need_tracer("function_graph")
    claim_top_level(k, functions)
    change(k, TRACEFS / "tracing_on", "1", (TRACEFS / "tracing_on").read_text())
    change(k, TRACEFS / "current_tracer", "function_graph", "nop")
    return lambda: count_lines(TRACEFS, r"([\w.]+)(?: \[\w+\])?\(\)(?: \{|;)")


def start_profiler(k: Rig, functions: str) -> Reader:
    def read() -> dict[str, int]:
        counts: Counter[str] = Counter()
        for path in TRACEFS.glob("trace_stat/function*"):
            for line in path.read_text().splitlines()[2:]:
                name, calls, *_ = line.split()
                counts[name] += int(calls)
        return dict(counts)

    claim_top_level(k, functions)
    change(k, TRACEFS / "function_profile_enabled", "1", "0")
    return read
