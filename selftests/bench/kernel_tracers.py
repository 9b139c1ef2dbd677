# SPDX-License-Identifier: GPL-2.0
"""One run of a workload under each tracer of kernel functions, which proves that it was tracing."""
import contextlib
import re
import time
from pathlib import Path
from typing import Iterator

from figures import Sample
from harness import BUILD, Context, check
from harness.children import Child
from tracers import PEER_SHARE_SEEN, Workload, plain, timed

__all__ = ["TRACEFS", "bpftrace", "function_graph", "getppid", "plain", "profiler", "xtrace"]

TRACEFS = Path("/sys/kernel/tracing")
CPUCLOCK_SCHED = 2

# Count, time and make a histogram, as xtrace does.
BPFTRACE_PROGRAM = """
kprobe:{name} {{ @calls = count(); @start[tid] = nsecs; }}
kretprobe:{name} /@start[tid]/ {{
    $ns = nsecs - @start[tid]; @times = stats($ns); @histogram = hist($ns); delete(@start[tid]);
}}
"""


def getppid(rounds: int) -> Workload:
    """Its function goes by the one of its names that ftrace knows."""
    names = re.findall(r"^__(?:do|x64|arm64)_sys_getppid$",
                       (TRACEFS / "available_filter_functions").read_text(), re.MULTILINE)
    check(names, "ftrace does not list getppid")
    return Workload(BUILD / "bench" / "getppid", [rounds], rounds, names[0])


def check_seen(tracer: str, seen: int, workload: Workload) -> None:
    check(seen >= PEER_SHARE_SEEN * workload.calls,
          f"{tracer} saw {seen} of {workload.calls} calls")


@contextlib.contextmanager
def setting(name: str, value: str, at_rest: str) -> Iterator[None]:
    """Refuses to disturb somebody else's use of tracefs."""
    path = TRACEFS / name
    now = "".join(line for line in path.read_text().splitlines() if not line.startswith("#"))
    check(now == at_rest, f"{path} is in use")
    path.write_text(value)
    try:
        yield
    finally:
        path.write_text(at_rest)


def cpu_ns(process: Child) -> int:
    """From the process's CPU clock, whose id is what clock_getcpuclockid() gives."""
    return time.clock_gettime_ns(~process.pid << 3 | CPUCLOCK_SCHED)


def xtrace(t: Context, workload: Workload, daemon: Child, *options: str) -> tuple[Sample, float]:
    """Also gives the daemon's time for each call that it has timed."""
    t.enable("kmod", *options, workload.functions)
    before = cpu_ns(daemon)
    sample = plain(t, workload)
    row, = t.report().functions
    reader_ns = cpu_ns(daemon) - before
    t.ctl("disable", "--all")
    check(row["calls"] >= workload.calls, f"xtrace counted {row['calls']} of {workload.calls}")
    if "--count" in options:
        return sample, 0
    check_seen("xtrace", row["timed_calls"], workload)
    return Sample(sample.ns, 1 - row["timed_calls"] / row["calls"]), reader_ns / row["timed_calls"]


def profiler(t: Context, workload: Workload) -> Sample:
    with (setting("set_ftrace_filter", workload.functions, ""),
          setting("function_profile_enabled", "1", "0")):
        sample = plain(t, workload)
    tables = "".join(path.read_text() for path in TRACEFS.glob("trace_stat/function*"))
    check_seen("the profiler", sum(map(int, re.findall(r"getppid +(\d+)", tables))), workload)
    return sample


def function_graph(t: Context, workload: Workload) -> Sample:
    """It writes every call, and overwrites what nobody reads."""
    with (setting("set_ftrace_filter", workload.functions, ""),
          setting("current_tracer", "function_graph", "nop")):
        sample = plain(t, workload)
        stats = "".join(path.read_text() for path in TRACEFS.glob("per_cpu/cpu*/stats"))
    events = sum(map(int, re.findall(r"^(?:entries|overrun): (\d+)", stats, re.MULTILINE)))
    check_seen("function_graph", events // 2, workload)
    return sample


def bpftrace(t: Context, workload: Workload) -> Sample:
    ns, stdout = timed(t, workload, "bpftrace", "-e",
                       BPFTRACE_PROGRAM.format(name=workload.functions),
                       "-c", " ".join(map(str, [workload.program, *workload.arguments])))
    match = re.search(r"@times: count (\d+)", stdout)
    check_seen("bpftrace", int(match[1]) if match else 0, workload)
    return Sample(ns)
