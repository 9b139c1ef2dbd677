# SPDX-License-Identifier: GPL-2.0
"""Assertions that say what they saw."""
import re
import time
from dataclasses import dataclass
from typing import Callable, Mapping

DIFFERENCES_SHOWN = 15
POLL_SECONDS = 0.02


class Failure(Exception):
    pass


class Skip(Exception):
    """The machine lacks what the case needs. The text says what."""


@dataclass(frozen=True)
class Result:
    """A command that has ended. A negative status is the signal that ended it."""

    status: int
    stdout: str
    stderr: str


def check(condition: object, message: str) -> None:
    if not condition:
        raise Failure(message)


def equal(actual: object, expected: object, what: str) -> None:
    check(actual == expected, f"{what}: got {actual!r}, expected {expected!r}")


def contains(text: str, *patterns: str) -> None:
    """Each regular expression occurs in @text, in either case."""
    for pattern in patterns:
        check(re.search(pattern, text, re.IGNORECASE | re.MULTILINE),
              f"no match for {pattern!r} in:\n{text}")


def equal_counts(actual: Mapping[str, int], expected: Mapping[str, int]) -> None:
    """Both hold the same counts. A missing name stands for zero."""
    check(any(expected.values()), "the expected counts are empty, so they prove nothing")
    wrong = [f"{name}: got {actual.get(name, 0)}, expected {expected.get(name, 0)}"
             for name in sorted({*actual, *expected})
             if actual.get(name, 0) != expected.get(name, 0)]
    check(not wrong, "\n".join([f"{len(wrong)} counts differ", *wrong[:DIFFERENCES_SHOWN]]))


def refused(result: Result, *, cause: str, remedy: str) -> None:
    """The command failed without a crash, and explained itself on standard error alone."""
    check(0 < result.status < 128, f"expected a refusal, got {result}")
    equal(result.stdout, "", "standard output of a refusal")
    contains(result.stderr, cause, remedy)


def wait_until(condition: Callable[[], object]) -> None:
    """The case's time-out bounds the wait."""
    while not condition():
        time.sleep(POLL_SECONDS)
