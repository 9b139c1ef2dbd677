# SPDX-License-Identifier: GPL-2.0
"""xtrace and the kernel's own tracers watch the same functions at once, and agree."""
import os
import shutil
import time
from pathlib import Path

from harness import Skip, Tier, check, equal, equal_counts
from rig import case, ftrace, is_loaded, shapes, unload
from rig.machine import LIBC, succeed

# The second stands in where the first is built in, or is busy with the machine's own files.
FILE_SYSTEMS = {"ext4": ["-q", "-E", "lazy_itable_init=0,nodiscard"], "minix": []}
IMAGE_BYTES = 4 << 20
PROFILED_NAME_LENGTH = 30
SETTLING_TRIES, SETTLING_SECONDS = 5, 0.3


def loaded_modules():
    """The newest first."""
    return [line.split()[0] for line in Path("/proc/modules").read_text().splitlines()]


def unload_since(earlier):
    for name in loaded_modules():
        if name not in earlier and Path("/sys/module", name, "refcnt").read_text() == "0\n":
            unload(name)


def load_file_system(k):
    k.undo.callback(unload_since, loaded_modules())
    for name in FILE_SYSTEMS:
        if (shutil.which(f"mkfs.{name}", path=k.t.env["PATH"])
                and k.t.run("modprobe", "-a", "loop", name).status == 0 and is_loaded(name)
                and Path("/sys/module", name, "refcnt").read_text() == "0\n"):
            return name
    raise Skip(f"needs loop, and one of {', '.join(FILE_SYSTEMS)} as an unused module with its mkfs")


def use_file_system(k, name, image):
    folder = k.t.folder / "mount"
    folder.mkdir()
    # "mount -o loop" keeps the device open for writing, which some kernels forbid.
    device = k.t.output("losetup", "--find", "--show", image).strip()
    try:
        k.t.output("mount", "-t", name, device, folder)
    finally:
        k.t.output("losetup", "--detach", device)
    try:
        for number in range(8):
            path = folder / str(number)
            path.write_bytes(bytes(3000 * number))
            equal(len(path.rename(f"{path}.new").read_bytes()), 3000 * number, "size")
        (folder / "7.new").unlink()
    finally:
        succeed(LIBC.umount(os.fsencode(folder)), "umount")


def named_as(report, expected, length):
    """The report's counts, with each function under the one of its names that @expected has."""
    counts: dict[str, int] = {}
    for row in report.functions:
        names = [name[:length] for name in (row["symbol"], *row.get("aliases", []))]
        name = next((name for name in names if name in expected), names[0])
        counts[name] = counts.get(name, 0) + row["calls"]
    return {name: calls for name, calls in counts.items() if calls}


def stock_module(k, *arguments):
    """Debian's kernels have no function profiler, so the function tracer always takes part."""
    name = load_file_system(k)
    image = k.t.folder / "image"
    image.write_bytes(bytes(IMAGE_BYTES))
    k.t.output(f"mkfs.{name}", *FILE_SYSTEMS[name], image)
    k.enable(f"module:{name}", *arguments)
    peers: list[tuple[ftrace.Reader, int | None]]
    peers = [(ftrace.start_function_tracer(k, f":mod:{name}"), None)]
    if ftrace.has_profiler():
        peers.append((ftrace.start_profiler(k, f":mod:{name}"), PROFILED_NAME_LENGTH))
    use_file_system(k, name, image)

    # RCU callbacks free the inodes some time after the unmount.
    for _ in range(SETTLING_TRIES):
        time.sleep(SETTLING_SECONDS)
        found = [(read(), length) for read, length in peers]
        report = k.report()
        pairs = [(named_as(report, counts, length), counts) for counts, length in found]
        if all(ours == theirs for ours, theirs in pairs):
            break
    k.disable()
    for ours, theirs in pairs:
        check(len(theirs) > 20, f"the kernel saw only {theirs}")
        equal_counts(ours, theirs)


@case()
def stock_module_counted(k):
    stock_module(k, "--count")


@case(tier=Tier.FULL, timeout=300)
def stock_module_timed(k):
    stock_module(k)


def with_both_tracers(k):
    return [start(k, f"shape_*:mod:{shapes.NAME}")
            for start in (ftrace.start_function_tracer, ftrace.start_graph_tracer)]


def all_agree(k, peers):
    shapes.run(tree=5, tail=6, sleep=2, recurse=4, hardirq=3)
    report = k.report()
    report.check_exact(shapes.counts())
    report.check_all_timed()
    for read in peers:
        equal_counts(read(), shapes.counts())


@case()
def tracers_come_later(k):
    shapes.trace(k)
    peers = with_both_tracers(k)
    all_agree(k, peers)
    k.disable()
    shapes.run(tree=1)
    for read in peers:
        equal_counts(read(), shapes.counts())


@case(tier=Tier.FULL)
def tracers_come_first(k):
    k.load(shapes.NAME)
    shapes.run(reset=1)
    peers = with_both_tracers(k)
    k.enable(shapes.TARGET)
    all_agree(k, peers)
