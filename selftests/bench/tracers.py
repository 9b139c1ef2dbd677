# SPDX-License-Identifier: GPL-2.0
"""One run of a workload under each tracer. Each proves from its output that it was tracing."""
import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Sequence

from figures import Sample
from harness import BUILD, DUK, Context, Oracle, check, equal, script

EMPTY = BUILD / "bench" / "empty"

# A peer may miss a few calls around a longjmp, but not a whole function.
PEER_SHARE_SEEN = 0.99

# The flight recorder's ring holds this many calls: 4 MB of 8-byte records, two to a call.
FDR_RING_CALLS = (4 << 20) // 16

# Count, time and make a histogram per function, as xtrace does.
BPFTRACE_PROGRAM = """
uprobe:{path}:{name} /pid == cpid/ {{ @calls = count(); @start[tid] = nsecs; }}
uretprobe:{path}:{name} /@start[tid]/ {{
    $ns = nsecs - @start[tid]; @times = stats($ns); @histogram = hist($ns); delete(@start[tid]);
}}
"""


@dataclass(frozen=True)
class Workload:
    """A program that writes "cpu_ns N" to standard error."""

    program: Path
    arguments: Sequence[object]
    calls: int
    functions: str


def empty(rounds: int, threads: int = 1) -> Workload:
    return Workload(EMPTY, ["calls", rounds, threads], rounds * threads, "empty")


def clock_floor(rounds: int, threads: int = 1) -> Workload:
    return Workload(EMPTY, ["clock", rounds, threads], rounds * threads, "empty")


def duktape() -> Workload:
    return Workload(DUK, ["--time", script("bench")], sum(Oracle("bench").calls.values()),
                    "duk*")


def uninstrumented(workload: Workload) -> Workload:
    return replace(workload, program=BUILD / "bench" / f"{workload.program.name}-plain")


def timed(t: Context, workload: Workload, *argv: object) -> tuple[float, str]:
    """Gives the time per call that the workload measured, and the standard output."""
    result = t.run(*argv)
    match = re.search(r"^cpu_ns (\d+)$", result.stderr, re.MULTILINE)
    check(result.status == 0 and match, f"{argv[0]} failed with status {result.status}")
    assert match
    return int(match[1]) / workload.calls, result.stdout


def plain(t: Context, workload: Workload) -> Sample:
    return Sample(timed(t, workload, workload.program, *workload.arguments)[0])


def xtrace(t: Context, workload: Workload, *options: str) -> Sample:
    """Leaves its recording in the file "recording"."""
    ns, _ = timed(t, workload, BUILD / "xtracectl", "record", "--budget=off", "-o", "recording",
                  "-f", workload.functions, *options, "--", workload.program, *workload.arguments)
    report = t.report("-i", "recording")
    equal(sum(report.counts().values()), workload.calls, "calls counted by xtrace")
    if "--count" in options:
        return Sample(ns)
    ended = sum(row["timed_calls"] + row["unwound_calls"] for row in report.functions)
    return Sample(ns, 1 - ended / workload.calls)


def uftrace(t: Context, workload: Workload) -> Sample:
    """It needs its hooks on library calls to follow longjmp, so its time is spread over those too."""

    def recorded(*options: str) -> int:
        table = t.output("uftrace", "report", "-d", "uftrace.data", "-f", "call", *options)
        return sum(map(int, re.findall(r"^ *(\d+) ", table, re.MULTILINE)))

    ns, _ = timed(t, workload, "uftrace", "record", "--no-event", "-d", "uftrace.data",
                  BUILD / "bench" / f"{workload.program.name}-pg", *workload.arguments)
    own, with_libraries = recorded("--no-libcall"), recorded()
    shutil.rmtree(t.folder / "uftrace.data")
    check(own >= PEER_SHARE_SEEN * workload.calls, f"uftrace saw {own} of {workload.calls} calls")
    return Sample(ns * own / with_libraries, max(0, 1 - own / workload.calls))


def xray_fdr(t: Context, workload: Workload) -> Sample:
    """It writes every call, and keeps the last ring of them; the rest count as lost."""
    ns, _ = timed(t, workload, BUILD / "bench" / f"{workload.program.name}-fdr",
                  *workload.arguments)
    logs = list(t.folder.glob("xray-log.*"))
    equal(len(logs), 1, "logs of the flight recorder")
    kept = t.output("llvm-xray", "fdr-dump", logs[0]).count("<Function Enter")
    logs[0].unlink()
    check(kept > 0.9 * min(workload.calls, FDR_RING_CALLS), f"XRay kept only {kept} calls")
    return Sample(ns, 1 - kept / workload.calls)


def bpftrace(t: Context, workload: Workload, function: str) -> Sample:
    """Its probes belong to a file, so it gets a copy that no other process runs."""
    path = t.copy(workload.program)
    ns, stdout = timed(t, workload, "bpftrace", "-e",
                       BPFTRACE_PROGRAM.format(path=path, name=function),
                       "-c", " ".join(map(str, [path, *workload.arguments])))
    match = re.search(r"@times: count (\d+)", stdout)
    seen = int(match[1]) if match else 0
    check(seen >= PEER_SHARE_SEEN * workload.calls,
          f"bpftrace timed {seen} of {workload.calls} calls")
    return Sample(ns, 1 - seen / workload.calls)
