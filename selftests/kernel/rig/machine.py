# SPDX-License-Identifier: GPL-2.0
"""The running kernel. System calls stand in for programs, which start slowly in a guest."""
import ctypes
import os
import time
from pathlib import Path

from harness import BUILD, Skip, equal, wait_until

RELEASE = os.uname().release
TRACEFS = Path("/sys/kernel/tracing")
UNHOOK_SECONDS = 30
KPROBES = Path("/sys/kernel/debug/kprobes/list")
LIBC = ctypes.CDLL(None, use_errno=True)

# In the environment if xtrace.ko is the user's own, and so is not ours to replace.
FOUND_LOADED = "XTRACE_FOUND_LOADED"


def succeed(result: int, what: str) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), what)


def module_file(name: str) -> Path:
    if name == "xtrace":
        return BUILD / "kmod" / RELEASE / "xtrace.ko"
    return BUILD / "kernel-tests" / RELEASE / name / f"{name}.ko"


def is_loaded(name: str) -> bool:
    return Path("/sys/module", name, "initstate").exists()


def load(name: str, parameters: str = "") -> None:
    image = module_file(name).read_bytes()
    succeed(LIBC.init_module(image, ctypes.c_ulong(len(image)), parameters.encode()), name)


def unload(name: str) -> None:
    succeed(LIBC.delete_module(name.encode(), os.O_NONBLOCK), name)


def hooks() -> list[str]:
    """Each function that ftrace has enabled, and each kprobe but the idle one that holds our pool."""
    lists = TRACEFS / "enabled_functions", KPROBES
    if not all(path.exists() for path in lists):
        raise Skip("needs tracefs and debugfs mounted")
    return [line for path in lists for line in path.read_text().splitlines()
            if not ("pool_anchor" in line and "[DISABLED]" in line)]


def wait_for_hooks(expected: list[str]) -> None:
    """Gives up before the case's time-out, so as to say which hooks stay."""
    end = time.monotonic() + UNHOOK_SECONDS
    wait_until(lambda: hooks() == expected or time.monotonic() > end)
    equal(hooks(), expected, "hooks")
