# SPDX-License-Identifier: GPL-2.0
"""Interleaved repeats, and the printing of figures and targets."""
import os
from dataclasses import dataclass
from statistics import mean, median
from typing import Callable, Mapping, Optional, Sequence

LABEL_WIDTH = 44

# Under selftests/vm/run --icount, a nanosecond of any clock is one instruction.
COUNTS_INSTRUCTIONS = bool(os.environ.get("XTRACE_ICOUNT"))
UNIT = "instructions" if COUNTS_INSTRUCTIONS else "ns"


@dataclass(frozen=True)
class Sample:
    ns: float  # of the workload's own CPU time, per call
    lost: Optional[float] = None  # the share of calls without a timing


@dataclass(frozen=True)
class Case:
    """@baseline names the untraced case whose time is taken off this one's."""

    run: Callable[[], Sample]
    baseline: Optional[str] = None


class Bench:
    def __init__(self, repeats: int) -> None:
        self.repeats = repeats
        self.met = self.missed = 0

    def compare(self, cases: Mapping[str, Case]) -> dict[str, Sample]:
        """Run the cases in turn, so that a drift of the machine touches all alike."""
        runs: dict[str, list[Sample]] = {name: [] for name in cases}
        for _ in range(self.repeats):
            for name, case in cases.items():
                runs[name].append(case.run())

        results = {}
        for name, case in cases.items():
            base = median(run.ns for run in runs[case.baseline]) if case.baseline else 0
            times = [run.ns - base for run in runs[name]]
            losses = [run.lost for run in runs[name] if run.lost is not None]
            results[name] = Sample(median(times), mean(losses) if losses else None)
            lost = f"{mean(losses):7.2%} of timings lost" if losses else ""
            self.figure(name, times, "+" if case.baseline else "", lost)
        return results

    def figure(self, label: str, costs: Sequence[float], sign: str = "", remark: str = "") -> None:
        spread = f"({min(costs):.1f} to {max(costs):.1f})"
        self.line(label, f"{median(costs):{sign}9.1f} {UNIT} per call  {spread:22}{remark}")

    def line(self, label: str, text: str) -> None:
        print(f"  {label:{LABEL_WIDTH}}{text}".rstrip(), flush=True)

    def target(self, label: str, value: float, limit: float, unit: str = "x") -> None:
        met = value <= limit
        self.met += met
        self.missed += not met
        goal = f"target {limit:.3g} {unit}"
        self.line(label, f"{value:9.3f} {unit:13}{goal:22}{'met' if met else 'MISSED'}")
