# SPDX-License-Identifier: GPL-2.0
"""A program for another processor, or for this one's 32-bit mode, is refused by name."""
import errno
import subprocess
from pathlib import Path

from harness import (ENGINES, Need, Tier, changed_code_bytes, check, contains, equal, program,
                     refused, test)
from harness.checks import Skip
from harness.paths import MACHINE

# The processor's name in a refusal, and the program.
NARROW = {
    "x86_64": {"i386": ("i386", "i386-linux-gnu"), "x32": ("x86-64", "x86_64-linux-gnux32")},
    "aarch64": {"arm": ("ARM", "armv7-linux-gnueabihf")},
}[MACHINE]


def runs_here(path):
    try:
        return subprocess.run([path], stdin=subprocess.DEVNULL, capture_output=True).returncode == 0
    except OSError as error:
        equal(error.errno, errno.ENOEXEC, "why it does not run")
        return False


def footprint(pid):
    return changed_code_bytes(pid), Path(f"/proc/{pid}/maps").read_text()


@test(engine=ENGINES, kind=NARROW, guests=Tier.CHECK, module=Tier.CHECK)
def narrow_process(t, engine, kind):
    name, triple = NARROW[kind]
    path, option = t.copy(program(triple, "narrow")), f"--engine={engine}"
    refusal = {"cause": f"32-bit ELF file for {name}", "remedy": "64-bit build"}
    t.start_daemon()
    refused(t.try_ctl("record", option, "--", path), **refusal)
    if engine != "direct":
        refused(t.try_ctl("enable", option, f"file:{path}"), **refusal)
    if not runs_here(path):
        # Debian's kernels run no x32 program, so that case is about its file alone.
        if kind == "x32":
            return
        raise Skip(f"this kernel runs no {kind} program, so only its file was refused")

    target = t.start_target(path)
    before = footprint(target.pid)
    for words in ([target.pid], [f"{target.pid}/echo"]):
        refused(t.try_ctl("enable", option, *words), **refusal)
    check(t.try_ctl("report").status, "a session was left behind")
    # A scope outlives its members, so it only names those that it refuses.
    contains(t.try_ctl("enable", option, f"exe:{path.name}/echo").stderr, *refusal.values())
    equal(t.report().counts(), {}, "traced functions")
    equal(footprint(target.pid), before, "its code and mappings")
    equal(target.ask("still here"), "still here", "its answer")
    equal(target.finish().status, 0, "its status")

    # A traced program becomes one.
    parent = [program("confined"), "no_ptrace", path]
    result = t.try_ctl("record", option, "-o", "out", "-f", "main", "-f", "confine", "--", *parent,
                       stdin="hello\n")
    equal((result.status, result.stdout[:12]), (0, "ready\nhello\n"), "the command's run")
    contains("\n".join(t.report("-i", "out").data["notes"]), refusal["cause"])


@test(needs=[Need.HOST], guests=None)
def emulated_process(t):
    """What runs is the emulator, which has none of the program's functions."""
    emulator, kind = {"x86_64": ("qemu-i386", "i386"), "aarch64": ("qemu-arm", "arm")}[MACHINE]
    name, triple = NARROW[kind]
    t.start_daemon()
    target = t.start_target(emulator, program(triple, "narrow"))
    refused(t.try_ctl("enable", "--engine=direct", f"{target.pid}/echo"),
            cause=f"emulator that runs .*{triple}.* for {name}", remedy="its own processor")
    equal(target.finish().status, 0, "its status")
