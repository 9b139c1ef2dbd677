# SPDX-License-Identifier: GPL-2.0
"""The output of "report --json", and the independent counts to hold against it."""
import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from .checks import check, equal, equal_counts
from .paths import BUILD

# The cycle counter's rate is measured, so a duration may be off by this share.
CLOCK_TOLERANCE = 0.01


def own_counts(text: str) -> dict[str, int]:
    """The NAME=CALLS words that print_counts() of selftests/programs/counted.h wrote, summed."""
    counts: Counter[str] = Counter()
    for word in text.split():
        name, _, calls = word.partition("=")
        if calls:
            counts[name] += int(calls)
    return dict(counts)


class Report:
    def __init__(self, data: dict[str, Any]) -> None:
        self.data = data
        self.engine: str = data["engine"]
        self.lost_events: int = data["lost_events"]
        self.functions: list[dict[str, Any]] = data["functions"]

    def __getitem__(self, name: str) -> dict[str, Any]:
        """A namesake that was never called, as the C library may hold, does not count."""
        rows = [row for row in self.functions if row["name"] == name]
        rows = [row for row in rows if row["calls"]] or rows
        equal(len(rows), 1, f"rows named {name}")
        return rows[0]

    def counts(self, field: str = "calls") -> dict[str, int]:
        """The sum of @field by name, where it is not zero."""
        counts: Counter[str] = Counter()
        for row in self.functions:
            counts[row["name"]] += row[field]
        return dict(+counts)

    def paths(self) -> dict[str, int]:
        """The calls of each "root;child;leaf" of the tree."""
        names: list[str] = []
        paths: Counter[str] = Counter()
        for node in self.data["nodes"]:
            parent, function = node["parent"], node["function"]
            name = "[other]" if function is None else self.functions[function]["name"]
            names.append(name if parent is None else f"{names[parent]};{name}")
            paths[names[-1]] += node["calls"]
        return dict(paths)

    def check_exact(self, expected: dict[str, int]) -> None:
        """The counts are @expected and say that they are exact, and the times are possible."""
        equal_counts(self.counts(), expected)
        for row in self.functions:
            check(row["exact"], f"not marked exact: {row}")
            check(row["timed_calls"] <= row["calls"], f"more timings than calls: {row}")
            if row["timed_calls"]:
                check(0 <= row["p50_ns"] <= row["p99_ns"] <= row["max_ns"],
                      f"percentiles out of order: {row}")

    def cramped(self) -> set[str]:
        """The functions, without parameters, that are only counted since a jump fits at no exit.

        Only the direct engine may have any, and only in code without sleds.
        """
        rows = [row for row in self.functions if row.get("untimed") and row["calls"]]
        for row in rows:
            check(self.engine == "direct" and "no room" in row["untimed"]
                  and b"xray_instr_map" not in Path(row["object"]).read_bytes(), f"untimed: {row}")
        return {row["name"].partition("(")[0] for row in rows}

    def timeable(self, counts: dict[str, int]) -> dict[str, int]:
        """What remains of @counts, by name or by path, without the cramped functions."""
        cramped = self.cramped()
        remaining: Counter[str] = Counter()
        for path, calls in counts.items():
            names = path.split(";")
            if names[-1] not in cramped:
                remaining[";".join(name for name in names if name not in cramped)] += calls
        return dict(remaining)

    def check_all_timed(self) -> None:
        equal(self.counts("timed_calls"), self.timeable(self.counts()), "timed calls")

    def check_within(self, text: str) -> None:
        """Durations obey the words that print_bounds() of selftests/programs/bounds.h wrote."""
        bounds = re.findall(r"(\w+):(\d+):(\d+)", text)
        check(bounds, f"no bounds in {text!r}")
        for name, shortest, longest in bounds:
            if name in self.cramped():
                continue
            row = self[name]
            check(int(shortest) * (1 - CLOCK_TOLERANCE) <= row["min_ns"]
                  and row["max_ns"] <= int(longest) * (1 + CLOCK_TOLERANCE),
                  f"durations outside {shortest} to {longest} ns: {row}")


class Oracle:
    """What selftests/e2e/oracle found for a script of Duktape."""

    def __init__(self, script: str) -> None:
        data = json.loads((BUILD / "oracle" / f"{script}.json").read_text())
        self.stdout: str = data["stdout"]
        self.calls: dict[str, int] = {name: calls for name, calls in data["calls"].items()
                                      if name.startswith("duk")}
        self.without_sleds: list[str] = data["without_sleds"]
