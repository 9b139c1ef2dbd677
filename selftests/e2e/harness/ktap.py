# SPDX-License-Identifier: GPL-2.0
"""Results, written and read as KTAP."""
import enum
import re
from dataclasses import dataclass, field
from typing import Optional

INDENT = "  "
RESULT_LINE = re.compile(r"(ok|not ok) \d+ (\S+)(?: # SKIP (.*))?")


class Verdict(enum.Enum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Outcome:
    name: str
    verdict: Verdict
    reason: str = ""  # of a skip
    notes: list[str] = field(default_factory=list)


class Writer:
    """One level of results. The plan comes last, since a cmocka program's is not known ahead."""

    def __init__(self, depth: int = 0, title: str = "") -> None:
        self.outcomes: list[Outcome] = []
        self._indent = INDENT * depth
        self._line("KTAP version 1")
        if title:
            self.note(f"Subtest: {title}")

    def _line(self, text: str) -> None:
        print(self._indent + text, flush=True)

    def note(self, text: str) -> None:
        for line in text.splitlines():
            self._line(f"# {line}")

    def add(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        for note in outcome.notes:
            self.note(note)
        word = "not ok" if outcome.verdict is Verdict.FAILED else "ok"
        skip = f" # SKIP {outcome.reason}" if outcome.verdict is Verdict.SKIPPED else ""
        self._line(f"{word} {len(self.outcomes)} {outcome.name}{skip}")

    def finish(self) -> None:
        self._line(f"1..{len(self.outcomes)}")


def parse_result(line: str) -> Optional[Outcome]:
    match = RESULT_LINE.fullmatch(line)
    if not match:
        return None
    word, name, reason = match.groups()
    if word == "not ok":
        return Outcome(name, Verdict.FAILED)
    return Outcome(name, Verdict.SKIPPED, reason) if reason else Outcome(name, Verdict.PASSED)
