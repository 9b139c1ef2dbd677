# SPDX-License-Identifier: GPL-2.0
"""What an operator gets: the Debian packages under real systemd, and a fresh clone once installed."""
import json
import os
import re
import shutil
import tempfile
from pathlib import Path

from harness import (BUILD, CHECKOUT, DUK, DUK_FUNCTIONS, Need, Oracle, Report, Tier, check, contains,
                     equal, equal_counts, own_counts, script, test)
from harness.paths import MACHINE

VM = CHECKOUT / "selftests/vm/run"
HOUR = 3600

# Debian's name of each processor that this machine builds packages for, and its build folder.
BUILDS = {"x86_64": {"amd64": BUILD, "arm64": BUILD / "aarch64"}, "aarch64": {"arm64": BUILD}}[MACHINE]
NATIVE, *FOREIGN = BUILDS

# The engine and the way in of each measurement that selftests/packages/prove makes.
THROUGH_MODULE = ("first", "second", "reloaded", "module", "bus", "crashed", "upgraded")
MEASUREMENTS = {**{label: ("direct", "module") for label in THROUGH_MODULE},
                "ptrace": ("direct", "ptrace"), "kmod": ("kmod", None), "bpf": ("bpf", None),
                "kernel": ("kmod", None)}

# What follows the compilation, and its measurements. The other case goes through every step.
SHORT_STEPS = ("install", "start", "restart", "metrics", "history", "bus", "polkit", "purge")
SHORT_MEASUREMENTS = ("first", "second", "bus")


def slow(**axes):
    return test(tier=Tier.FULL, needs=[Need.HOST], guests=None, timeout=HOUR, **axes)


def make(t, folder, *arguments):
    t.env.update({name: value for name, value in os.environ.items()
                  if name in ("HOME", "XDG_CACHE_HOME", "XTRACE_CACHE")})
    t.output("make", "-s", f"-j{os.cpu_count()}", "-C", folder, *arguments)


def read_report(path):
    return Report(json.loads(path.read_text()))


def judge(evidence, labels):
    for label in labels:
        engine, way_in = MEASUREMENTS[label]
        before, after = (read_report(evidence / f"{label}.{when}") for when in ("before", "after"))
        equal(after.engine, engine, f"engine of {label}")
        if way_in:
            equal(after.data["way_in"], way_in, f"way in of {label}")
        earlier = before.counts()
        equal_counts({name: calls - earlier.get(name, 0) for name, calls in after.counts().items()},
                     own_counts((evidence / f"{label}.own").read_text()))
        check(after.counts("timed_calls"), f"nothing was timed in {label}")

    first, second = read_report(evidence / "first.after"), read_report(evidence / "second.before")
    check(second["handle"]["calls"] > first["handle"]["calls"], "the unit's restart lost counts")
    equal_counts(read_report(evidence / "history.kept").counts(),
                 read_report(evidence / "history.live").counts())
    series = re.findall(r'^xtrace_\w*calls_total\{(.*function="(\w+)".*)\} (\d+)$',
                        (evidence / "metrics").read_text(), re.MULTILINE)
    equal_counts({name: int(calls) for labels, name, calls in series
                  if 'rule="work"' in labels and 'unit="workers.service"' in labels},
                 read_report(evidence / "metrics.report").counts())


def make_packages(t, arch):
    make(t, CHECKOUT, f"ARCH={arch}", f"BUILD={BUILDS[arch]}", "deb")
    return BUILDS[arch] / "deb"


def prove(t, arch, options, steps, labels):
    t.env["BUILD"] = str(BUILDS[arch])
    with tempfile.TemporaryDirectory(dir=BUILDS[arch]) as evidence:
        result = t.run(VM, "--systemd", "--arch", arch, "--no-build", "--timeout", HOUR, *options,
                       "--", "selftests/packages/prove", BUILDS[arch] / "deb", evidence, *steps)
        check(result.status == 0, f"status {result.status} of the guest:\n{result.stdout}")
        judge(Path(evidence), labels)


@slow(arch=BUILDS)
def are_tidy(t, arch):
    def surroundings():
        return (t.output("git", "-C", CHECKOUT, "status", "--porcelain"),
                sorted(CHECKOUT.parent.glob("xtraced*")))

    before = surroundings()
    packages = make_packages(t, arch)
    equal(surroundings(), before, "the checkout and its parent")
    result = t.run("lintian", "--fail-on", "error,warning", *packages.glob("*.changes"))
    equal(result.status, 0, f"status of lintian, which says {result.stdout}")
    contains(t.output("dpkg", "-c", *packages.glob("xtraced_*.deb")), r"man1/xtracectl\.1",
             r"man5/xtraced\.conf\.5", r"man8/xtraced\.8", "completions/xtracectl",
             "completions/_xtracectl", r"doc/xtraced/service\.rst", r"etc/xtraced/conf\.d/")
    contains(t.output("dpkg", "-f", *packages.glob("xtraced_*.deb")), f"Architecture: {arch}",
             r"Depends: .*libc6 \(>= ", "libbpf1", "libsystemd0", "libzydis4")
    contains(t.output("dpkg", "-c", *packages.glob("xtraced-dkms_*.deb")), r"kmod/arch/x86/poke\.c",
             r"kmod/arch/arm64/poke\.c")


@slow(how=["6.1-dkms", "6.12-prebuilt"])
def serve_under_systemd(t, how):
    """Compiling under emulation takes minutes, so the second kernel gets a module from the host."""
    kernel, source = how.split("-")
    make_packages(t, NATIVE)
    if source == "dkms":
        prove(t, NATIVE, ["--kernel", kernel, "--no-module", "--parallel"], SHORT_STEPS,
              SHORT_MEASUREMENTS)
    else:
        prove(t, NATIVE, ["--kernel", kernel], [], MEASUREMENTS)


@slow(arch=FOREIGN)
def cross_built_serve_under_systemd(t, arch):
    """DKMS is handed a module that this machine has compiled from the package's own files."""
    packages = make_packages(t, arch)
    make(t, CHECKOUT, f"ARCH={arch}", f"BUILD={BUILDS[arch]}", BUILDS[arch] / "programs/clang/workers")
    with tempfile.TemporaryDirectory(dir=BUILDS[arch]) as root:
        t.output("dpkg", "-x", *packages.glob("xtraced-dkms_*.deb"), root)
        source, = Path(root).glob("usr/src/*")
        make(t, t.output(VM, "--arch", arch, "--print-kdir").strip(), f"M={source}", f"ARCH={arch}",
             f"CROSS_COMPILE={BUILDS[arch].name}-linux-gnu-", "KCFLAGS=-g0",
             "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules")
        t.env["XTRACE_FINISHED_MODULE"] = str(source / "xtrace.ko")
        prove(t, arch, ["--no-module"], [], MEASUREMENTS)


@slow()
def fresh_clone_installs_and_records(t):
    """The last commit, that is, and with the clone gone by the time that its programs run."""
    clone, root = t.folder / "clone", t.folder / "root"
    t.output("git", "clone", "-q", CHECKOUT, clone)
    make(t, clone, f"DESTDIR={root}", "install")
    shutil.rmtree(clone)
    t.tool = root / "usr/local/bin/xtracectl"
    stdout, report = t.record("direct", *DUK_FUNCTIONS, "--", DUK, script("small"))
    oracle = Oracle("small")
    equal(stdout, oracle.stdout, "Duktape's output")
    report.check_exact(oracle.calls)
