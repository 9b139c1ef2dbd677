# SPDX-License-Identifier: GPL-2.0
"""Sites that compilers make, over the builds in selftests/builds/matrix."""
import os
import struct

from harness import (BUILD, CHECKOUT, HOST_ENGINES, MACHINE, Tier, changed_code_bytes, check,
                     contains, equal, equal_counts, mappings, own_counts, test)

MATRIX = {row[0]: row[1:4] for line in (CHECKOUT / "selftests/builds/matrix").read_text().splitlines()
          if not line.startswith("#") for row in [line.split()] if row[4] in ("any", MACHINE)}


def present(*names):
    """Those of the builds that this processor has."""
    return [name for name in names if name in MATRIX]


# A guest takes seconds for a case, so the module gets one build for each kind of site.
MODULE_BUILDS = ("pg-clang-probes", "gcc-fentry-O2", "nop", "patch-lld", "lto-13")

STRIPPED = {Tier.QUICK: ["gcc-pg-O2"],
            Tier.FULL: present("pg-static", "clang-13-pg-O2", "nop", "patch-lld", "patch-one")}

# The same for every build, that with XRay among them.
SHAPES_TREE = {
    "drive": 1,
    "drive;early": 10, "drive;early;leaf": 10,
    "drive;aligned": 10, "drive;aligned;leaf": 10,
    "drive;realigned": 10, "drive;realigned;leaf": 10,
    "drive;large": 10, "drive;large;leaf": 10,
    "drive;jumper": 10, "drive;jumper;leaf": 10,
    "drive;variadic": 20, "drive;variadic;leaf": 20,
    "drive;nest": 11, "drive;nest;leaf": 1,
}
SHAPES = sorted({path.split(";")[-1] for path in SHAPES_TREE})
LTO_FUNCTIONS = ("f", "g", "twice", "bare")


def over(*sources, having=lambda name: True):
    """Register a test for each build of @sources, in the build's tier."""
    def register(body):
        for name, (tier, _, source) in MATRIX.items():
            if source not in sources or not having(name):
                continue
            test(tier=Tier[tier.upper()], guests=None, engine=HOST_ENGINES, name=[name])(body)
            if name in MODULE_BUILDS:
                test(engine=["kmod"], name=[name])(body)
        return body

    return register


def choose(functions):
    return [word for function in functions for word in ("-f", function)]


def built(t, name):
    """The path of a build, whose gmon.out will go to the test's folder."""
    t.env["GMON_OUT_PREFIX"] = str(t.folder / "gmon")
    return BUILD / "builds" / name


def record(t, engine, name, *options):
    stdout, report = t.record(engine, *options, "--", built(t, name))
    return own_counts(stdout), report


def check_timed(report, tree):
    """Every call is timed and in the @tree."""
    equal_counts(report.paths(), tree)
    equal_counts(report.counts("timed_calls"), report.counts())
    equal(report.counts("unwound_calls"), {}, "unwound calls")


def kind_of_site(t, name):
    _, kind, source = MATRIX[name.removesuffix(".stripped")]
    path = built(t, name + (".so" if source == "shapes.so" else ""))
    lines = [line.split(" ", 1) for line in t.output(built(t, "sites"), path).splitlines()]
    served = {function: origin for origin, function in lines if origin != "file"}
    # In these, no hook on record can be a function's entry.
    unfit = {"patch-short": ["patchable"], "patch-clang-short": ["patchable"],
             "patch-before": ["patchable"], "exits-only": ["xray"],
             "nop-unrecorded": [], "none-static": []}
    equal([origin for word, origin in lines if word == "file"], unfit.get(name, [kind]),
          "the file's kinds of site")
    if name.endswith(".stripped"):
        check(list(served.values()).count(kind) >= len(SHAPES), f"too few of {kind}: {served}")
        return
    functions = {"attributes.c": ["always", "logged"], "host.c": ["g"],
                 "crate.rs": ["shapes::leaf", "shapes::middle"]}.get(source, SHAPES)
    for function in functions:
        # gcc's frame pointer does not lead back to the entry's stack pointer in this one.
        lost = function == "realigned" and kind == "mcount" and MACHINE == "x86_64"
        check(served[function] in (kind, "plain" if lost else kind),
              f"{function} is served by {served[function]}")


for _tier, _stripped in STRIPPED.items():
    test(tier=_tier, guests=None, name=[
        *(name for name, row in MATRIX.items() if row[0] == _tier.name.lower()),
        *(f"{name}.stripped" for name in _stripped)])(kind_of_site)


@over("shapes.c", "shapes.so")
def counts_and_tree(t, engine, name):
    counts, report = record(t, engine, name, *choose(SHAPES))
    report.check_exact(counts)
    check_timed(report, SHAPES_TREE)
    inner = sum(report[function]["self_ns"] for function in SHAPES if function != "drive")
    check(0 < inner <= report["drive"]["total_ns"], f"{inner} ns inside {report['drive']}")


@test(engine=["bpf"], name=["gcc-pg-O2", "pg-clang-probes"], guests=None)
def return_probes(t, engine, name):
    counts, report = record(t, engine, name, "--exits=return", *choose(SHAPES))
    report.check_exact(counts)
    equal_counts(report.counts("timed_calls"), counts)


@test(name=present("gcc-pg-O2", "gcc-fentry-O2", "gcc-patch-O2", "nop"), guests=None)
def enable_and_disable(t, name):
    t.start_daemon()
    target = t.start_target(built(t, name), "wait")
    t.enable("direct", *choose(SHAPES), target.pid)
    counts = own_counts(target.ask("run"))
    t.report().check_exact(counts)
    t.ctl("disable", "--all")
    equal(changed_code_bytes(target.pid), 0, "changed bytes")
    equal(own_counts(target.ask("run")), counts, "the run after disable")


@test(name=present("gcc-fentry-O2"), guests=None)
def a_patched_call_survives_the_removal_of_a_uprobe(t, name):
    """The kernel then writes the file's first byte. gcc's call to __fentry__ is through a slot."""
    path = built(t, name)
    t.start_daemon()
    target = t.start_target(path, "wait")
    t.enable("direct", "-f", "leaf", target.pid)
    offset = int(t.report()["leaf"]["address"], 16)
    base = min(int(fields[0].split("-")[0], 16) for fields in mappings(target.pid)
               if fields[5:] == [str(path)])
    with open(f"/proc/{target.pid}/mem", "r+b", buffering=0) as memory:
        os.pwrite(memory.fileno(), path.read_bytes()[offset:offset + 1], base + offset)
    counts = own_counts(target.ask("run"))
    t.report().check_exact({"leaf": counts["leaf"]})


def stripped(t, engine, name):
    """Each function is named by its offset, which the symbols of the whole build give."""
    whole = built(t, name)
    segments = t.output("readelf", "-lW", whole).splitlines()
    base = next(int(line.split()[2], 16) for line in segments if line.split()[:1] == ["LOAD"])
    symbols = [line.split() for line in t.output("nm", "--defined-only", whole).splitlines()]
    offsets = {symbol: f"{name}.stripped+{int(address, 16) - base:#x}"
               for address, _, symbol in symbols if symbol in SHAPES}
    counts, report = record(t, engine, f"{name}.stripped", *choose(offsets.values()))
    report.check_exact({offsets[function]: calls for function, calls in counts.items()})
    check_timed(report, {";".join(offsets[part] for part in path.split(";")): calls
                         for path, calls in SHAPES_TREE.items()})


for _tier, _stripped in STRIPPED.items():
    test(tier=_tier, guests=None, engine=HOST_ENGINES, name=_stripped)(stripped)


@over("attributes.c")
def xray_attributes(t, engine, name):
    counts, report = record(t, engine, name, *choose(["always", "logged", "small", "never"]))
    report.check_exact(counts)
    check_timed(report, {"always": 10, "always;logged": 10, "always;logged;small": 10,
                         "always;logged;small;never": 10})


@over("crate.rs")
def rust(t, engine, name):
    functions = ["shapes::leaf", "shapes::middle", "shapes::fail"]
    counts, report = record(t, engine, name, *choose(functions))
    report.check_exact(counts)
    equal_counts(report.paths(), {"shapes::middle": 10, "shapes::middle;shapes::fail": 10,
                                  "shapes::middle;shapes::leaf": 20})
    equal_counts(report.counts("timed_calls"), {**counts, "shapes::fail": 5})
    equal_counts(report.counts("unwound_calls"), {"shapes::fail": 5})


@over("host.c", having=lambda name: name != "lto-no-dwarf")
def inlined_calls(t, engine, name):
    counts, report = record(t, engine, name, *choose(LTO_FUNCTIONS))
    equal(counts, {"g": 1, "f": 1024, "bare": 1, "twice": 2}, "the program's own counts")
    report.check_exact(counts)
    equal_counts(report.counts("timed_calls"), {"g": 1, "bare": 1})
    equal({function: report[function]["inlined"] for function in LTO_FUNCTIONS},
          {"g": False, "f": True, "bare": False, "twice": True}, "marks")


@test(guests=None)
def inlined_calls_from_a_debug_file(t):
    whole, debug, path = built(t, "lto-13"), t.folder / "lto.debug", t.folder / "lto"
    t.output("objcopy", "--only-keep-debug", whole, debug)
    t.output("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", whole, path)
    stdout, report = t.record("direct", *choose(LTO_FUNCTIONS), "--", path)
    report.check_exact(own_counts(stdout))
    equal(report["f"]["inlined"], True, "the mark of f")


@test(guests=None)
def inlined_calls_in_the_table(t):
    recording = t.folder / "recording"
    t.ctl("record", "-o", recording, "-f", "f", "-f", "g", "--", built(t, "lto-13"))
    contains(t.ctl("report", "-i", recording), r"^ *1024 .* i\w* +f$", r"^i +inlined")


@test(engine=["bpf"], guests=None)
def inlined_calls_get_no_return_probe(t, engine):
    counts, report = record(t, engine, "lto-13", "--exits=return", *choose(LTO_FUNCTIONS))
    report.check_exact(counts)
    equal_counts(report.counts("timed_calls"), {"g": 1, "bare": 1})


@test(engine=HOST_ENGINES, guests=None)
def inlined_calls_without_dwarf(t, engine):
    _, report = record(t, engine, "lto-no-dwarf", "-f", "g", "-f", "bare")
    report.check_exact({"g": 1, "bare": 1})


def take_arcs(t):
    """The callers, callees and counts in the one gmon.out so far. Its histogram is of times."""
    path, = t.folder.glob("gmon.*")
    data = path.read_bytes()
    path.unlink()
    header, histogram, arc = struct.Struct("<4sI12x"), struct.Struct("<B16xI20x"), "<xQQI"
    equal(header.unpack_from(data), (b"gmon", 1), "the header of gmon.out")
    _, buckets = histogram.unpack_from(data, header.size)
    return sorted(struct.iter_unpack(arc, data[header.size + histogram.size + 2 * buckets:]))


# On AArch64 clang does not hand _mcount the caller, so gprof has no arcs even without a tracer.
PROFILED = {"x86_64": ("gcc-pg-O2", "pg-clang-probes", "gcc-fentry-O2", "lto-13"),
            "aarch64": ("gcc-pg-O2", "pg-probes")}[MACHINE]


@test(engine=HOST_ENGINES, guests=None, name=PROFILED)
def gprof_sees_the_same(t, engine, name):
    t.output(built(t, name))
    untraced = take_arcs(t)
    check(untraced, "the untraced run has no arcs")
    record(t, engine, name)
    equal(take_arcs(t), untraced, "arcs")


@test(guests=None)
def without_a_pattern_only_instrumented_libraries(t):
    """The C library defines mcount, and does not call it."""
    libraries: dict[str, list[str]] = {"gcc-pg-O2": [], "library-xray": ["library-xray.so"]}
    for name, files in libraries.items():
        counts, report = record(t, "direct", name)
        equal({row["object"].rpartition("/")[2] for row in report.functions}, {name, *files},
              "traced files")
        equal_counts({function: report[function]["calls"] for function in SHAPES}, counts)
