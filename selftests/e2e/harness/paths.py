# SPDX-License-Identifier: GPL-2.0
"""Where things are. Make builds all of them on the host; no test compiles."""
import os
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("XTRACE_BUILD", CHECKOUT / "build")).resolve()
XTRACECTL = BUILD / "xtracectl"
XTRACED = BUILD / "xtraced"
DUK = BUILD / "duk"

# The kernel series in a guest; None on the host.
GUEST = os.environ.get("XTRACE_GUEST")


def program(name: str, compiler: str = "clang") -> Path:
    """A build of selftests/programs/NAME. The compiler "plain" leaves the sleds out."""
    return BUILD / "programs" / compiler / name


def script(name: str) -> Path:
    return CHECKOUT / "selftests" / "duktape" / f"{name}.js"
