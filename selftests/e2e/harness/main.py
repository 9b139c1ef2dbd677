# SPDX-License-Identifier: GPL-2.0
"""Chooses what runs on the host and in each guest, and adds the results up."""
import argparse
import fnmatch
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Iterable, Iterator, Mapping

from .cases import Case, Tier, load_cases
from .execute import run_case, run_unit, unit_names
from .ktap import Outcome, Verdict, Writer, parse_result
from .paths import BUILD, CHECKOUT

HOST = "host"
KERNELS = ("6.1", "6.12")
GUEST_TIMEOUTS = {Tier.QUICK: 900, Tier.CHECK: 1200, Tier.FULL: 7200}

# cmocka programs whose subject differs between kernels. Those that skip on the host join them.
GUEST_UNITS = ("unit.*engine*", "unit.*kmod*", "unit.*bpf*")
SLOW_UNITS = ("unit.trap_engines", "unit.trap_throttle",)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Run the tests. 'make test-inputs' builds what they need.")
    parser.add_argument("patterns", nargs="*", metavar="PATTERN",
                        help="run only the tests whose name holds a match of this glob")
    parser.add_argument("--tier", choices=[tier.name.lower() for tier in Tier], default="check")
    parser.add_argument("--on", action="append", choices=[HOST, *KERNELS],
                        help="where to run; may be repeated (default: everywhere)")
    parser.add_argument("--list", action="store_true", help="print the names, and run nothing")
    parser.add_argument("--exactly", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def run_here(names: Iterable[str], cases: Mapping[str, Case]) -> Iterator[Outcome]:
    for name in names:
        yield from [run_case(cases[name])] if name in cases else run_unit(name)


def build_kernel_tests(kernel: str, folder: str) -> None:
    headers = subprocess.check_output(
        [CHECKOUT / "selftests/vm/run", f"--kernel={kernel}", "--print-kdir"], text=True).strip()
    subprocess.run(["make", "-s", "-C", CHECKOUT, f"BUILD={folder}", f"KDIR={headers}",
                    "kernel-test-inputs"], stdout=sys.stderr, check=True)


def run_in_guest(kernel: str, names: list[str], tier: Tier) -> Iterator[Outcome]:
    """One boot runs them all, through this program's --exactly."""
    command = [str(CHECKOUT / "selftests/vm/run"), f"--kernel={kernel}", "--no-build",
               f"--timeout={GUEST_TIMEOUTS[tier]}", "--",
               "/usr/bin/python3", "selftests/e2e/run", "--exactly", *names]
    notes: list[str] = []
    count, plan = 0, ""
    folder = os.path.relpath(BUILD, CHECKOUT) if BUILD.is_relative_to(CHECKOUT) else str(BUILD)
    if any(name.startswith("kernel.") for name in names):
        build_kernel_tests(kernel, folder)
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True,
                          env={**os.environ, "BUILD": folder}) as guest:
        assert guest.stdout
        for line in map(str.rstrip, guest.stdout):
            outcome = parse_result(line)
            if outcome:
                outcome.notes.extend(notes)
                yield outcome
                notes, count = [], count + 1
            elif line.startswith("# "):
                notes.append(line.removeprefix("# "))
            elif line.startswith("1.."):
                plan = line
    clean = guest.returncode == 0 and plan == f"1..{count}"
    yield Outcome("guest.ends_cleanly", Verdict.PASSED if clean else Verdict.FAILED,
                  notes=[] if clean else [*notes, f"status {guest.returncode}, plan '{plan}'"])


def collect(outcomes: Iterable[Outcome]) -> Iterable[Outcome]:
    return list(outcomes)


def guest_names(names: list[str], cases: Mapping[str, Case], tier: Tier,
                on_host: list[Outcome]) -> list[str]:
    skipped = {".".join(outcome.name.split(".")[:2]) for outcome in on_host
               if outcome.verdict is Verdict.SKIPPED}

    def belongs(name: str) -> bool:
        if name in cases:
            return cases[name].belongs_in_guests(tier)
        return name in skipped or any(fnmatch.fnmatchcase(name, glob) for glob in GUEST_UNITS)

    return list(filter(belongs, names))


def write_suite(top: Writer, title: str, outcomes: Iterable[Outcome]) -> list[Outcome]:
    writer = Writer(depth=1, title=title)
    for outcome in outcomes:
        writer.add(outcome)
    writer.finish()
    failed = any(outcome.verdict is Verdict.FAILED for outcome in writer.outcomes)
    top.add(Outcome(title, Verdict.FAILED if failed else Verdict.PASSED))
    return writer.outcomes


def uncovered_skips(results: Mapping[str, list[Outcome]]) -> list[Outcome]:
    """A failure for each test that was skipped wherever it was tried."""
    outcomes = [outcome for place in results.values() for outcome in place]
    ran = {outcome.name for outcome in outcomes if outcome.verdict is not Verdict.SKIPPED}
    reasons = {outcome.name: outcome.reason for outcome in outcomes if outcome.name not in ran}
    return [Outcome(name, Verdict.FAILED, notes=[f"ran nowhere: {reason}"])
            for name, reason in reasons.items()]


def summarise(top: Writer, results: Mapping[str, list[Outcome]]) -> int:
    totals = dict.fromkeys(Verdict, 0)
    for place, outcomes in results.items():
        for outcome in outcomes:
            totals[outcome.verdict] += 1
            if outcome.verdict is Verdict.FAILED:
                top.note(f"failed ({place}): {outcome.name}")
    top.finish()
    print(", ".join(f"{count} {verdict.value}" for verdict, count in totals.items()))
    return 1 if totals[Verdict.FAILED] else 0


def main() -> int:
    arguments = parse_arguments()
    cases = {case.name: case for case in load_cases()}
    # Leave through the clean-ups, which end the children.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))

    if arguments.exactly:
        writer = Writer()
        for outcome in run_here(arguments.patterns, cases):
            writer.add(outcome)
        writer.finish()
        return 0

    tier = Tier[arguments.tier.upper()]
    units = [name for name in unit_names() if tier > Tier.QUICK or name not in SLOW_UNITS]
    names = [name for name in units + [c.name for c in cases.values() if c.tier <= tier]
             if any(fnmatch.fnmatchcase(name, f"*{glob}*") for glob in arguments.patterns or ["*"])]
    if not names:
        sys.exit("No test of this tier matches. --list shows the names.")
    if arguments.list:
        print("\n".join(names))
        return 0

    places = arguments.on or [HOST, *KERNELS]
    top = Writer()
    results: dict[str, list[Outcome]] = {}
    if HOST in places:
        results[HOST] = write_suite(top, HOST, run_here(names, cases))
    chosen = guest_names(names, cases, tier, results[HOST]) if HOST in places else names
    kernels = [kernel for kernel in KERNELS if kernel in places and chosen]
    with ThreadPoolExecutor() as pool:
        # The guests run side by side. The first one's results are shown as they come.
        later = {kernel: pool.submit(collect, run_in_guest(kernel, chosen, tier))
                 for kernel in kernels[1:]}
        for kernel in kernels:
            outcomes = (later[kernel].result() if kernel in later
                        else run_in_guest(kernel, chosen, tier))
            results[f"linux-{kernel}"] = write_suite(top, f"linux-{kernel}", outcomes)
    if not arguments.on and (uncovered := uncovered_skips(results)):
        results["skips"] = write_suite(top, "skips", uncovered)
    return summarise(top, results)
