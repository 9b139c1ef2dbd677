# SPDX-License-Identifier: GPL-2.0
"""The windows found in the machine's own binaries, held against objdump and readelf."""
import bisect
import random
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from harness import BUILD, Need, Tier, check, equal, test

LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")
FILES = {"python": Path("/usr/bin/python3.11"), "git": Path("/usr/bin/git"),
         "sqlite3": Path("/usr/bin/sqlite3"), "libsqlite3": LIBRARIES / "libsqlite3.so.0",
         "libc": LIBRARIES / "libc.so.6", "loader": LIBRARIES / "ld-linux-x86-64.so.2",
         "libstdc++": LIBRARIES / "libstdc++.so.6"}
SAMPLE, SAMPLE_BYTES_MAX = 300, 600_000
JUMP = 5

INSTRUCTION = re.compile(r"^ *([0-9a-f]+):\t(?:(?:bnd|notrack|repz|data16|addr32|cs|rex\S*) )*(\S*) *(.*)",
                         re.MULTILINE)
SYMBOL = re.compile(r"^([0-9a-f]+) <.*>:$", re.MULTILINE)
TARGET = re.compile(r"(?:0x)?([0-9a-f]+)(?: <.*)?$")


@dataclass
class Function:
    address: int
    size: int
    countable: bool
    timable: bool
    sites: list[tuple[int, str, int]] = field(default_factory=list)
    windows: list[tuple[int, int, int, int]] = field(default_factory=list)


def run(*argv):
    return subprocess.run(argv, check=True, capture_output=True, text=True, errors="replace").stdout


def plans(path, *patterns):
    functions = []
    for line in run(BUILD / "dump-plans", path, *patterns).split("\n")[:-1]:
        kind, address, *rest = line.split("\t")
        if kind == "function":
            functions.append(Function(int(address, 16), int(rest[0]), rest[2] == "-", rest[3] == "-"))
        elif kind == "site":
            functions[-1].sites.append((int(address, 16), rest[0], int(rest[1], 16)))
        elif rest[0] == "plain":
            functions[-1].windows.append((int(address, 16), int(rest[1]), int(rest[2]), int(rest[3], 16)))
    return functions


class Listing:
    """What objdump sees: instructions, and the places at which control can arrive."""

    def __init__(self, path):
        text = run("objdump", "-dz", "--no-show-raw-insn", path)
        self.targets = {int(address, 16) for address in SYMBOL.findall(text)}
        self.names = {}
        after_call = False
        for address, name, operands in INSTRUCTION.findall(text):
            address = int(address, 16)
            self.names[address] = "nop" if (name, operands) == ("xchg", "%ax,%ax") else name
            if after_call:
                self.targets.add(address)
            after_call = name == "call"
            if name.startswith(("j", "call", "loop", "xbegin")) and (found := TARGET.match(operands)):
                self.targets.add(int(found[1], 16))
            elif name == "lea" and (found := TARGET.match(operands.partition("# ")[2])):
                self.targets.add(int(found[1], 16))
        self.starts = sorted(self.names)

    def is_dead(self, start, end):
        """All of it is padding that follows a return or a jump, and that nothing leads into."""
        index = bisect.bisect_left(self.starts, end) - 1
        while self.names[self.starts[index]].startswith(("nop", "int3")):
            if self.starts[index] in self.targets:
                return False
            index -= 1
        return self.starts[index + 1] <= start and self.names[self.starts[index]] in ("ret", "jmp")

    def faults(self, lent, address, code_size, size, hop):
        moved = [self.names[at] for at in range(address, address + code_size) if at in self.names]
        rules = {
            "starts inside an instruction": address not in self.names,
            "ends inside an instruction": address + code_size not in self.names
            and moved[-1:] not in (["ret"], ["jmp"], ["call"]),
            "has a target inside": not self.targets.isdisjoint(range(address + 1, address + size)),
            "holds what cannot move": {"syscall", "endbr64", "(bad)", "int3", "ud2"} & set(moved),
            "goes on after it has left": {"call", "jmp", "ret"} & set(moved[:-1]),
            "overwrites live bytes": size > code_size
            and not self.is_dead(address + code_size, address + size),
            "has no room": size < (2 if hop else JUMP),
            "hops into live bytes": hop and hop not in lent and not self.is_dead(hop, hop + JUMP),
            "hops too far": hop and not -128 <= hop - address - 2 < 128,
        }
        return [f"window {address:x} {rule}" for rule, broken in rules.items() if broken]


def audit(path):
    """Gives the number of windows, and what is wrong with them and with the sites."""
    functions, listing = plans(path), Listing(path)
    windows = [window for function in functions for window in function.windows]
    # A long jump leaves the rest of the code that it moves unreachable.
    lent = {at for address, code_size, _, hop in windows if not hop
            for at in range(address + JUMP, address + code_size - JUMP + 1, JUMP)}
    faults = [fault for window in windows for fault in listing.faults(lent, *window)]
    hops = [hop for *_, hop in windows if hop]
    faults += ["two windows share a hop"] * (len(hops) - len(set(hops)))
    spans = sorted([(address, size) for address, _, size, _ in windows] +
                   [(hop, JUMP) for hop in hops if hop not in lent])
    faults += [f"{start:x} overlaps {after:x}"
               for (start, size), (after, _) in zip(spans, spans[1:]) if start + size > after]
    for address, role, trap in (site for function in functions for site in function.sites):
        if address not in listing.names or trap not in listing.names:
            faults.append(f"site {address:x} is inside an instruction")
        elif role != "entry" and not listing.names[address].startswith("ret" if role == "exit" else "j"):
            faults.append(f"site {address:x} is no {role}")
    return len(windows), [f"{path}: {fault}" for fault in faults]


def audit_all(paths):
    results = [audit(path) for path in paths]
    faults = [fault for _, found in results for fault in found]
    check(not faults, "\n".join([f"{len(faults)} faults", *faults[:20]]))
    check(sum(count for count, _ in results) > 20 * len(paths), "too few windows to prove anything")


def on_host(tier, **axes):
    """These read x86-64 files. test_windows_aarch64.py has the same for the other processor."""
    return test(tier=tier, needs=[Need.HOST], guests=None, timeout=300, **axes)


@on_host(Tier.CHECK, file=["python", "libc", "loader", "libstdc++"])
def agree_with_objdump(t, file):
    audit_all([FILES[file]])


def is_small_binary(path):
    if path.is_symlink() or not path.is_file() or path.stat().st_size > SAMPLE_BYTES_MAX:
        return False
    with path.open("rb") as file:
        head = file.read(20)
    return head[:5] == b"\x7fELF\x02" and head[16:] in (b"\x02\0\x3e\0", b"\x03\0\x3e\0")


@on_host(Tier.FULL)
def agree_with_objdump_across_the_machine(t):
    paths = sorted(filter(is_small_binary, [*Path("/usr/bin").iterdir(), *LIBRARIES.glob("*.so*")]))
    audit_all(random.Random(1).sample(paths, min(SAMPLE, len(paths))))


def listed_functions(path):
    """The unwind entries that begin with the stack as a call leaves it."""
    entries = re.findall(r" FDE .*pc=([0-9a-f]+)\.\..*\n(?: +LOC .*\n[0-9a-f]+ (\S+))?",
                         run("readelf", "--debug-dump=frames-interp,no-follow-links", path))
    return {int(address, 16) for address, frame in entries if frame in ("", "rsp+8")}


@on_host(Tier.CHECK, program=["python", "git", "sqlite3"])
def cover_nearly_every_function(t, program):
    functions, listed = [], 0
    for path in [FILES[program], *([FILES["libsqlite3"]] if program == "sqlite3" else [])]:
        functions += plans(path)
        listed += len(listed_functions(path))
    # The others are cold parts with no frame, which only the jumps to them tell from functions.
    check(len(functions) >= 0.95 * listed, f"only {len(functions)} of {listed} are functions")
    counted = sum(function.countable for function in functions)
    timed = sum(function.timable for function in functions)
    check(counted >= 0.99 * len(functions), f"{counted} of {len(functions)} can be counted")
    check(timed >= 0.95 * len(functions), f"{timed} of {len(functions)} can be timed")


@on_host(Tier.CHECK)
def do_not_depend_on_the_selection(t):
    everything = {function.address: function for function in plans(FILES["python"])}
    for pattern in ("*3", "Py*List*", "_PyEval_EvalFrameDefault"):
        some = plans(FILES["python"], pattern)
        check(some, f"nothing matches {pattern}")
        for function in some:
            equal(function, everything[function.address], "plan")
