# SPDX-License-Identifier: GPL-2.0
"""Runs the cases on this very kernel, with kselftest's output and exit statuses."""
import argparse
import contextlib
import fnmatch
import os
import signal
import sys
from collections import Counter
from pathlib import Path
from typing import Optional

from harness.cases import OWN_KERNEL, Tier, load_kernel_cases
from harness.execute import run_case
from harness.ktap import Verdict, Writer
from harness.paths import GUEST

from .case import SERVICE
from .machine import FOUND_LOADED, RELEASE, is_loaded, load, module_file, unload

KSFT_PASS, KSFT_FAIL, KSFT_SKIP = 0, 1, 4


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Test xtrace on the running kernel, as root. "
        "'make all kernel-test-inputs' builds what that needs.")
    parser.add_argument("patterns", nargs="*", metavar="GLOB", default=["*"],
                        help="run only the tests whose name holds a match")
    parser.add_argument("--tier", choices=["check", "full"], default="full")
    parser.add_argument("--list", action="store_true", help="print the names, and run nothing")
    return parser.parse_args()


def prepare(undo: contextlib.ExitStack) -> Optional[str]:
    """Load xtrace.ko unless it is there. Returns the reason if the suite cannot run."""
    if os.geteuid():
        return "needs root"
    if not Path("/proc/modules").exists():
        return "this kernel loads no modules"
    if not module_file("xt_shapes").exists():
        return f"nothing is built for Linux {RELEASE}; install its headers, or set KDIR"
    if is_loaded("xtrace") and not GUEST:
        os.environ[FOUND_LOADED] = "1"
    if not is_loaded("xtrace"):
        try:
            load("xtrace")
        except OSError as error:
            return f"xtrace.ko does not load ({error.strerror}); see 'xtracectl doctor'"
        undo.callback(unload, "xtrace")
    undo.callback(SERVICE.stop)
    return None


def main() -> int:
    arguments = parse_arguments()
    cases = [case for case in load_kernel_cases() if case.tier <= Tier[arguments.tier.upper()]
             and any(fnmatch.fnmatchcase(case.name, f"*{glob}*") for glob in arguments.patterns)]
    if not cases:
        sys.exit("No test of this tier matches. --list shows the names.")
    if arguments.list:
        print("\n".join(case.name for case in cases))
        return KSFT_PASS

    # Leave through the clean-ups.
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    os.environ[OWN_KERNEL] = "1"
    writer = Writer()
    with contextlib.ExitStack() as undo:
        if reason := prepare(undo):
            print(f"1..0 # SKIP {reason}")
            return KSFT_SKIP
        for case in cases:
            writer.add(run_case(case))
    writer.finish()
    totals = Counter(outcome.verdict for outcome in writer.outcomes)
    writer.note(f"Totals: pass:{totals[Verdict.PASSED]} fail:{totals[Verdict.FAILED]} "
                f"skip:{totals[Verdict.SKIPPED]}")
    return KSFT_FAIL if totals[Verdict.FAILED] else KSFT_PASS
