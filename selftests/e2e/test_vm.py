# SPDX-License-Identifier: GPL-2.0
"""The guest harness itself: a harness that hid a failure would make every guest test worthless."""
import os
import shutil
import tempfile
from pathlib import Path

from harness import BUILD, CHECKOUT, MACHINE, Need, Tier, contains, equal, refused, test
from harness.places import GUESTS

# One guest of each processor.
PROCESSORS = [place for place, guest in GUESTS.items() if guest.series == "6.1"]
TIMED_OUT, BROKEN = 124, 125


def harness(t, *arguments, place="6.1"):
    t.env.update({name: value for name, value in os.environ.items()
                  if name in ("HOME", "XDG_CACHE_HOME", "XTRACE_CACHE")}, BUILD=GUESTS[place].build)
    return t.run(*GUESTS[place].harness, "--no-build", "--no-module", *arguments)


def booting(tier, **axes):
    return test(tier=tier, needs=[Need.HOST], guests=None, timeout=600, **axes)


@booting(Tier.CHECK, place=PROCESSORS)
def passes_on_arguments_output_and_status(t, place):
    words = ["it's", "", "two\nlines", "$HOME *", "--"]
    script = 'printf "[%s]" "$@"; pwd; seq 50000; echo aside >/dev/stderr; sleep 999 & exit 42'
    result = harness(t, "--", "sh", "-c", script, "sh", *words, place=place)
    equal(result.status, 42, "status")
    numbers = "".join(f"{number}\n" for number in range(1, 50001))
    equal(result.stdout, "".join(f"[{word}]" for word in words) + f"{CHECKOUT}\n{numbers}", "output")
    contains(result.stderr, "^aside$")


@booting(Tier.FULL, place=GUESTS)
def keeps_only_changes_to_the_checkout(t, place):
    with tempfile.TemporaryDirectory(dir=CHECKOUT / GUESTS[place].build) as folder:
        script = 'modprobe dummy && ip link show lo && uname -r >"$1/kept" && touch "/var/$2"'
        name = Path(folder).name
        result = harness(t, "--", "sh", "-c", script, "sh", folder, name, place=place)
        equal(result.status, 0, "status")
        contains(result.stdout, "LOOPBACK,UP")
        contains(Path(folder, "kept").read_text(), rf"^{GUESTS[place].series}\.")
        equal(Path("/var", name).exists(), False, "a change outside the checkout")


@booting(Tier.FULL, series=["6.1", "6.12"])
def arm64_has_what_its_tests_rely_on(t, series):
    script = "uname -m; nproc; getconf PAGESIZE; grep -m 1 Features /proc/cpuinfo"
    place = series if MACHINE == "aarch64" else f"arm64-{series}"
    lines = harness(t, "--", "sh", "-c", script, place=place).stdout.splitlines()
    equal(lines[:3], ["aarch64", "2", {"6.1": "4096", "6.12": "16384"}[series]],
          "machine, processors and page size")
    contains(lines[3], r"\bbti\b", r"\bpaca\b", r"\batomics\b", r"\bsve\b")


@booting(Tier.CHECK, place=PROCESSORS)
def fails_after_a_time_out(t, place):
    result = harness(t, "--timeout", "2", "--", "sleep", "999", place=place)
    equal((result.status, result.stdout), (TIMED_OUT, ""), "status and output")
    contains(result.stderr, "timed out after 2 s")


@booting(Tier.FULL, place=GUESTS)
def fails_after_a_kernel_warning(t, place):
    headers = harness(t, "--print-kdir", place=place).stdout.strip()
    cross = ["ARCH=arm64", "CROSS_COMPILE=aarch64-linux-gnu-"] if GUESTS[place].cross else []
    with tempfile.TemporaryDirectory(dir=CHECKOUT / GUESTS[place].build) as folder:
        shutil.copytree(CHECKOUT / "selftests/vm/warn", folder, dirs_exist_ok=True)
        t.output("make", "-s", "-C", headers, f"M={folder}", *cross, "modules")
        result = harness(t, "--", "insmod", f"{folder}/warn.ko", place=place)
    equal((result.status, result.stdout), (BROKEN, ""), "status and output")
    contains(result.stderr, "a deliberate warning", "kernel reported a warning")


@booting(Tier.FULL, place=PROCESSORS)
def fails_after_a_panic(t, place):
    result = harness(t, "--", "sh", "-c", "echo c >/proc/sysrq-trigger", place=place)
    equal(result.status, BROKEN, "status")
    contains(result.stderr, "Kernel panic")


@test(needs=[Need.HOST], guests=None)
def refuses_bad_options(t):
    refused(harness(t, "--kernel", "5.4", "--", "true"), cause="unknown kernel", remedy="6.12")
    refused(harness(t, "--timeout", "soon", "--", "true"), cause="soon", remedy="seconds")
    refused(harness(t, "--arch", "mips", "--", "true"), cause="unknown processor", remedy="arm64")
    refused(harness(t, "--arch=arm64", "--debug", "--", "true"), cause="debug kernel",
            remedy="leave out")
    refused(harness(t, "--"), cause="no command", remedy="--help")
