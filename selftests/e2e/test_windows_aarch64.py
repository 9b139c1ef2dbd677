# SPDX-License-Identifier: GPL-2.0
"""Plain AArch64 code: Debian's arm64 files held against objdump, and exclusive loops in a process."""
import re
import subprocess

from harness import BUILD, CHECKOUT, ENGINES, MACHINE, Need, Tier, check, contains, equal, program, test

FILES = {"libc": "usr/lib/aarch64-linux-gnu/libc.so.6", "python": "usr/bin/python3.11",
         "libstdc++": "usr/lib/aarch64-linux-gnu/libstdc++.so.6", "rg": "usr/bin/rg"}
INSTRUCTION = re.compile(r"^ *([0-9a-f]+):\t(\S+)\t?(.*)", re.MULTILINE)
BRANCH = re.compile(r"(b|b\.\w+|[ct]bn?z)$")
ROLES = {"exit": re.compile(r"(ret|reta[ab]|br|b)$"), "tail": re.compile(r"br$|" + BRANCH.pattern),
         "unknown": re.compile(r"br|" + BRANCH.pattern), "loop": BRANCH,
         "entry": re.compile(r"(?!bti|paci[ab]sp|lda?x|stl?x|\.inst)")}


def run(*argv):
    return subprocess.run(argv, check=True, capture_output=True, text=True, errors="replace").stdout


def arm64_file(name):
    if MACHINE == "aarch64":
        return f"/{FILES[name]}"
    tools = run("env", f"BUILD={BUILD}/aarch64", CHECKOUT / "selftests/vm/run", "--arch", "arm64",
                "--print-tools")
    return f"{tools.strip()}/../root/{FILES[name]}"


def is_dead_jump(listing, start, end, at):
    """The C library's macros put a second jump to its error path right after the first."""
    return listing[at][0] == "b" and listing[at] == listing[at - 4] and not any(
        f"{at:x} <" in listing[other][1] for other in range(start, end, 4))


def missed_exits(listing, start, end, sites):
    """Returns, and branches to other code, that have no site."""
    for at in range(start, end, 4):
        name, operands = listing[at]
        target = BRANCH.match(name) and int(re.findall(r"([0-9a-f]+) <", operands)[0], 16)
        # A branch that comes straight back goes to a linker's stub for an erratum.
        detour = target and listing.get(target + 4, ("", ""))[1].startswith(f"{at + 4:x} ")
        leaves = name.startswith("ret") or target and not start <= target <= end and not detour
        if leaves and at not in sites and not is_dead_jump(listing, start, end, at):
            yield f"{at:x} {name} has no site"


@test(file=FILES, tier=Tier.CHECK, needs=[Need.HOST], guests=None, timeout=300)
def agree_with_objdump(t, file):
    path = arm64_file(file)
    listing = {int(address, 16): (name, operands) for address, name, operands in INSTRUCTION.findall(
        run("aarch64-linux-gnu-objdump", "-dz", "--no-show-raw-insn", path))}
    functions: list[tuple[int, int, bool, set[int]]] = []
    faults = []
    for line in run(BUILD / "dump-plans", path).splitlines():
        kind, place, *rest = line.split("\t")
        address = int(place, 16)
        if kind == "function":
            functions.append((address, address + int(rest[0]), rest[3] == "-", set()))
        elif kind == "site":
            functions[-1][3].add(address)
            if not ROLES[rest[0]].match(listing[address][0]):
                faults.append(f"{address:x} {listing[address][0]} is no {rest[0]}")
        elif rest[1:] != ["4", "4", "0"] or listing[address][0] == "svc":
            faults.append(f"window {address:x} is not one movable instruction")
    timed = [function for function in functions if function[2]]
    faults += [fault for start, end, _, sites in timed
               for fault in missed_exits(listing, start, end, sites)]
    check(not faults, "\n".join([f"{len(faults)} faults", *faults[:20]]))
    check(len(timed) >= 0.995 * len(functions) > 1000, f"{len(timed)} of {len(functions)} are timed")


# Only AArch64 has exclusive loops, and branches that test a register.
@test(engine=ENGINES if MACHINE == "aarch64" else [])
def exclusive_loops_and_register_tests(t, engine):
    _, report = t.record(engine, "-f", "edge_*", "--", program("exclusive", "gcc-O2"))
    counts = {"edge_exit": 25, "edge_loop": 20, "edge_bit": 20}
    report.check_exact(counts)
    equal(report.counts("timed_calls"), counts, "timed calls")
    equal(report.paths()["edge_bit;edge_exit"], 5, "tail calls")
    skipped, = report.data["skipped"]
    contains(f"{skipped['name']}: {skipped['reason']}", "^edge_entry: .*exclusive")
