# SPDX-License-Identifier: GPL-2.0
"""The guest harness itself: a harness that hid a failure would make every guest test worthless."""
import os
import shutil
import tempfile
from pathlib import Path

from harness import BUILD, CHECKOUT, Need, Tier, contains, equal, refused, test

RUN = CHECKOUT / "selftests/vm/run"
TIMED_OUT, BROKEN = 124, 125


def harness(t, *arguments):
    t.env.update({name: value for name, value in os.environ.items()
                  if name in ("HOME", "XDG_CACHE_HOME", "XTRACE_CACHE")}, BUILD=str(BUILD))
    return t.run(RUN, "--no-build", "--no-module", *arguments)


def booting(tier, **axes):
    return test(tier=tier, needs=[Need.HOST], guests=None, timeout=600, **axes)


@booting(Tier.CHECK)
def passes_on_arguments_output_and_status(t):
    words = ["it's", "", "two\nlines", "$HOME *", "--"]
    script = 'printf "[%s]" "$@"; pwd; seq 50000; echo aside >/dev/stderr; sleep 999 & exit 42'
    result = harness(t, "--", "sh", "-c", script, "sh", *words)
    equal(result.status, 42, "status")
    numbers = "".join(f"{number}\n" for number in range(1, 50001))
    equal(result.stdout, "".join(f"[{word}]" for word in words) + f"{CHECKOUT}\n{numbers}", "output")
    contains(result.stderr, "^aside$")


@booting(Tier.FULL, kernel=["6.1", "6.12"])
def keeps_only_changes_to_the_checkout(t, kernel):
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        script = 'modprobe dummy && ip link show lo && uname -r >"$1/kept" && touch "/var/$2"'
        name = Path(folder).name
        result = harness(t, "--kernel", kernel, "--", "sh", "-c", script, "sh", folder, name)
        equal(result.status, 0, "status")
        contains(result.stdout, "LOOPBACK,UP")
        contains(Path(folder, "kept").read_text(), rf"^{kernel}\.")
        equal(Path("/var", name).exists(), False, "a change outside the checkout")


@booting(Tier.CHECK)
def fails_after_a_time_out(t):
    result = harness(t, "--timeout", "2", "--", "sleep", "999")
    equal((result.status, result.stdout), (TIMED_OUT, ""), "status and output")
    contains(result.stderr, "timed out after 2 s")


@booting(Tier.FULL, kernel=["6.1", "6.12"])
def fails_after_a_kernel_warning(t, kernel):
    headers = harness(t, "--kernel", kernel, "--print-kdir").stdout.strip()
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        shutil.copytree(CHECKOUT / "selftests/vm/warn", folder, dirs_exist_ok=True)
        t.output("make", "-s", "-C", headers, f"M={folder}", "modules")
        result = harness(t, "--kernel", kernel, "--", "insmod", f"{folder}/warn.ko")
    equal((result.status, result.stdout), (BROKEN, ""), "status and output")
    contains(result.stderr, "a deliberate warning", "kernel reported a warning")


@booting(Tier.FULL)
def fails_after_a_panic(t):
    result = harness(t, "--", "sh", "-c", "echo c >/proc/sysrq-trigger")
    equal(result.status, BROKEN, "status")
    contains(result.stderr, "Kernel panic")


@test(needs=[Need.HOST], guests=None)
def refuses_bad_options(t):
    refused(harness(t, "--kernel", "5.4", "--", "true"), cause="unknown kernel", remedy="6.12")
    refused(harness(t, "--timeout", "soon", "--", "true"), cause="soon", remedy="seconds")
    refused(harness(t, "--"), cause="no command", remedy="--help")
