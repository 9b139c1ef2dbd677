# SPDX-License-Identifier: GPL-2.0
"""Runs one end-to-end case or one cmocka program on this machine, within a time limit."""
import contextlib
import os
import re
import signal
import time
import traceback
from typing import Iterator

from .cases import Case
from .checks import Failure
from .context import Context
from .ktap import Outcome, Verdict
from .paths import BUILD, CHECKOUT, GUEST

UNIT_PREFIX = "unit."
UNIT_TIMEOUT = 120
EMULATION_SLOWDOWN = 4
SLOW_SECONDS = 5
CMOCKA_RESULT = re.compile(r"^\[ +(OK|FAILED|SKIPPED) +\] (\w+)$", re.MULTILINE)
CMOCKA_VERDICTS = {"OK": Verdict.PASSED, "FAILED": Verdict.FAILED, "SKIPPED": Verdict.SKIPPED}


@contextlib.contextmanager
def time_limit(seconds: int) -> Iterator[None]:
    seconds *= EMULATION_SLOWDOWN if GUEST else 1

    def expire(*_: object) -> None:
        raise Failure(f"timed out after {seconds} s")

    signal.signal(signal.SIGALRM, expire)
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)


def slowness(name: str, start: float) -> list[str]:
    seconds = time.monotonic() - start
    return [f"{name} took {seconds:.0f} s"] if seconds >= SLOW_SECONDS else []


def run_case(case: Case) -> Outcome:
    need = case.unmet_need()
    if need:
        return Outcome(case.name, Verdict.SKIPPED, need.value)
    start = time.monotonic()
    with contextlib.closing(Context()) as context:
        try:
            with time_limit(case.timeout):
                case.body(context, **case.parameters)
        except Exception as error:
            frames = [f"at {os.path.basename(frame.filename)}:{frame.lineno}: {frame.line}"
                      for frame in traceback.extract_tb(error.__traceback__)
                      if "/harness/" not in frame.filename]
            notes = [*context.transcript(), *frames, f"{type(error).__name__}: {error}"]
            return Outcome(case.name, Verdict.FAILED, notes=notes)
    return Outcome(case.name, Verdict.PASSED, notes=slowness(case.name, start))


def unit_names() -> list[str]:
    """Taken from the sources, so that a program that was not built fails."""
    return [UNIT_PREFIX + path.stem.removeprefix("test_")
            for path in sorted((CHECKOUT / "selftests" / "unit").glob("test_*.c"))]


def run_unit(name: str) -> list[Outcome]:
    path = BUILD / "unit" / f"test_{name.removeprefix(UNIT_PREFIX)}"
    start = time.monotonic()
    with contextlib.closing(Context()) as context:
        context.env.update({key: value for key, value in os.environ.items()
                            if key in ("XTRACE_GUEST", "XTRACE_MODULE")}, XTRACE_BUILD=str(BUILD))
        try:
            with time_limit(UNIT_TIMEOUT):
                result = context.run("sh", "-c", 'cd "$1" && exec "$2" 2>&1', "sh", CHECKOUT, path)
        except Failure as error:
            return [Outcome(name, Verdict.FAILED, notes=[str(error)])]

    outcomes: dict[str, Outcome] = {}
    position = 0
    for match in CMOCKA_RESULT.finditer(result.stdout):
        # What a test printed lies between its start and its verdict; the summary repeats names.
        said = result.stdout[position:match.start()].rpartition(f"] {match[2]}\n")[2].strip()
        position = match.end()
        verdict = CMOCKA_VERDICTS[match[1]]
        outcomes.setdefault(match[2], Outcome(
            f"{name}.{match[2]}", verdict, " ".join(said.split()) or "gave no reason",
            [said] if verdict is Verdict.FAILED else []))

    explained = any(outcome.verdict is Verdict.FAILED for outcome in outcomes.values())
    if not outcomes or (result.status and not explained):
        outcomes[name] = Outcome(name, Verdict.FAILED,
                                 notes=[result.stdout[position:], f"status {result.status}"])
    listed = list(outcomes.values())
    listed[-1].notes.extend(slowness(name, start))
    return listed
