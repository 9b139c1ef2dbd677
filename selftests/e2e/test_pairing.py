# SPDX-License-Identifier: GPL-2.0
"""Control flow that is not a plain call and return."""
from harness import (BUILDS, ENGINES, TRAP_ENGINES, Tier, check, equal, equal_counts,
                     own, own_counts, program, test)

# gcc has no musttail, and makes no tail calls when it does not optimise.
JUMPING_BUILDS = [build for build in BUILDS if build != "gcc-O0"]
UNWOUND_TREE = {"outer": 20, "outer;middle": 20, "outer;middle;inner": 20, "outer;recover": 10}


def record_counted(t, engine, *arguments):
    stdout, report = t.record(engine, *arguments)
    report.check_exact(own_counts(stdout))
    return report


@test(engine=ENGINES, build=JUMPING_BUILDS, guests=None)
def tail_calls(t, engine, build):
    """The callee is the caller's child, and a chain folds into one node per function."""
    report = record_counted(t, engine, *own("tails", build), 1000)
    equal_counts(report.paths(), report.timeable({
        "drive": 1,
        "drive;direct": 10, "drive;direct;leaf": 10,
        "drive;conditional": 10, "drive;conditional;leaf": 5,
        "drive;indirect": 10, "drive;indirect;leaf": 10,
        "drive;ping": 501, "drive;ping;pong": 500,
    }))
    for name in {"drive", "direct", "conditional", "indirect", "leaf"} - report.cramped():
        equal(report[name]["timed_calls"], report[name]["calls"], f"timed calls of {name}")
    check(report["ping"]["total_ns"] <= report["drive"]["total_ns"], "the chain outlasts drive")


@test(engine=ENGINES, module=Tier.FULL)
def tail_call_into_untraced_code(t, engine):
    _, report = t.record(engine, "-f", "direct", "--", program("tails"), 0)
    report.check_exact({"direct": 10})
    equal(report["direct"]["cut_calls"], 10, "calls marked as timed up to the jump")


@test(build=JUMPING_BUILDS, guests=None)
def millions_of_tail_calls(t, build):
    report = record_counted(t, "direct", *own("tails", build), 4_000_000)
    check(len(report.data["nodes"]) < 20, f"{len(report.data['nodes'])} nodes")


@test(engine=ENGINES, build=BUILDS, guests=None, module=Tier.FULL)
def longjmp(t, engine, build):
    report = record_counted(t, engine, *own("jumps", build))
    equal(report.paths(), report.timeable(UNWOUND_TREE), "tree")
    equal(report.counts("unwound_calls"),
          report.timeable({"middle": 10, "inner": 10}), "unwound calls")
    equal(report.counts("timed_calls"),
          report.timeable({"outer": 20, "middle": 10, "inner": 10, "recover": 10}), "timed calls")


@test(engine=ENGINES, build=BUILDS, guests=None)
def exceptions(t, engine, build):
    def bare(counts):
        return {name.replace("(int)", "").replace("()", ""): n for name, n in counts.items()}

    stdout, report = t.record(engine, *own("throws", build))
    equal(report["inner(int)"]["symbol"], "_Z5inneri", "linker name")
    equal_counts(bare(report.counts()), own_counts(stdout))
    equal(bare(report.paths()), report.timeable(UNWOUND_TREE), "tree")
    equal(bare(report.counts("unwound_calls")),
          report.timeable({"middle": 10, "inner": 10}), "unwound calls")


@test(engine=ENGINES, level=("O0", "O2"), guests=None, module=Tier.FULL)
def rust_panics(t, engine, level):
    options = [word for name in ("outer", "middle", "inner", "recover") for word in ("-f", name)]
    report = record_counted(t, engine, *options, "--", program("panics", f"rust-{level}"))
    equal(report.paths(), report.timeable(UNWOUND_TREE), "tree")
    equal(report.counts("unwound_calls"),
          report.timeable({"middle": 10, "inner": 10}), "unwound calls")


@test(engine=ENGINES, build=BUILDS, guests=None, module=Tier.FULL)
def pthread_exit(t, engine, build):
    report = record_counted(t, engine, *own("quits", build))
    equal(report.paths(), report.timeable(UNWOUND_TREE), "tree")
    equal(report.counts("timed_calls"),
          report.timeable(dict.fromkeys(report.counts(), 10)), "timed calls")
    equal(report.counts("unwound_calls"),
          report.timeable({"outer": 10, "middle": 10, "inner": 10}), "unwound calls")


@test(engine=ENGINES, build=BUILDS, guests=None, module=Tier.FULL)
def deep_recursion(t, engine, build):
    report = record_counted(t, engine, *own("recursion", build), 10_000)
    equal(report.lost_events, 0, "lost events")
    report.check_all_timed()
    if "descend" not in report.cramped():
        check(0 < report["descend"]["total_ns"] == report["descend"]["max_ns"],
              f"the total is not that of the outermost call: {report['descend']}")
    if not report.cramped():
        check(report["descend"]["total_ns"] <= report["start"]["total_ns"],
              f"recursion multiplied the total: {report['descend']} under {report['start']}")


@test(engine=TRAP_ENGINES, module=Tier.FULL)
def return_probes_time_plain_calls(t, engine):
    report = record_counted(t, engine, "--exits=return", *own("recursion"), 20)
    equal_counts(report.counts("timed_calls"), {"start": 1, "descend": 20})


@test(engine=TRAP_ENGINES, tier=Tier.CHECK)
def return_probes_show_their_depth_limit(t, engine):
    report = record_counted(t, engine, "--exits=return", *own("recursion"), 100)
    check(report["descend"]["timed_calls"] <= 64, f"invented durations: {report['descend']}")
    check(report.lost_events > 0, "the returns past the kernel's limit are not shown as loss")


@test(engine=ENGINES, build=BUILDS, guests=None)
def signal_handlers_reenter(t, engine, build):
    signals = 2000 if engine == "direct" else 200
    report = record_counted(t, engine, *own("signals", build), signals)
    if not report.lost_events:
        equal_counts(report.counts("timed_calls"), report.counts())
        # A step() under a handler that has interrupted step() folds into that, as recursion.
        paths = report.paths()
        equal(paths.get("on_alarm;step", 0), paths.get("on_alarm", 0), "calls from the handler")
        equal(paths.get("on_alarm", 0) + paths.get("step;on_alarm", 0), signals, "handlers")
