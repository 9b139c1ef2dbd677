# SPDX-License-Identifier: GPL-2.0
"""The service's verbs and options, on a running process with several threads."""
from harness import (COMPILERS, ENGINES, Need, Tier, check, contains, counted, equal,
                     equal_counts, own_counts, program, refused, test, wait_until)

WORKERS = counted("workers")


def serve(t, compiler="clang"):
    t.start_daemon()
    return t.start_target(program("workers", compiler))


def only(counts, *names):
    return {name: counts[name] for name in names}


@test(engine=ENGINES, compiler=COMPILERS, guests=Tier.CHECK)
def life_of_a_session(t, engine, compiler):
    target = serve(t, compiler)
    target.ask("run 7")
    contains(t.enable(engine, "--name", "web", target.pid, *WORKERS), "web", r"\b3 functions", engine)
    counts = own_counts(target.ask("run 100") + target.ask("thread 50"))

    report = t.report("--tree")
    equal(report.engine, engine, "engine")
    report.check_exact(counts)
    equal_counts(report.counts("timed_calls"), counts)
    equal_counts(report.paths(),
                 {"handle": 350, "handle;parse_header": 350, "handle;parse_body": 700})
    equal(sum(report.counts("self_ns").values()), report["handle"]["total_ns"], "sum of self times")
    contains(t.ctl("status"), "web", engine)
    contains(t.ctl("report", "web"), r"parse_body.*\b700\b|\b700\b.*parse_body")

    t.ctl("disable", "web")
    target.ask("run 9")
    report = t.report("web")
    report.check_exact(counts)
    equal(report.data["active"], False, "active")

    t.ctl("forget", "web")
    refused(t.try_ctl("report", "web"), cause="web", remedy="status|enable")
    equal(target.finish().status, 0, "the target's status")


@test(guests=None)
def session_ends_by_itself(t):
    target = serve(t)
    refused(t.try_ctl("enable", "--for", "soon", target.pid), cause="not a duration", remedy="ms")
    t.enable("direct", "--name", "long", "--for", "1h", target.pid, *WORKERS)
    t.enable("direct", "--name", "short", "--for", "50ms", target.pid, *WORKERS)
    wait_until(lambda: not t.report("short").data["active"])
    counts = own_counts(target.ask("run 5"))
    equal(sum(t.report("short").counts().values()), 0, "calls after its end")
    t.report("long").check_exact(counts)


@test(engine=ENGINES, guests=None, module=Tier.FULL)
def patterns_choose_functions(t, engine):
    target = serve(t)
    for arguments, names in (
        ([f"{target.pid}/handle"], {"handle"}),
        ([f"{target.pid}/parse_*"], {"parse_header", "parse_body"}),
        ([target.pid, "-f", "handle", "-f", "*_body"], {"handle", "parse_body"}),
        ([target.pid, *WORKERS, "--exclude", "parse_h*"], {"handle", "parse_body"}),
    ):
        t.enable(engine, *arguments)
        counts = own_counts(target.ask("run 5"))
        t.ctl("disable", "--all")
        t.report().check_exact(only(counts, *names))


@test(engine=ENGINES, guests=None, module=Tier.FULL)
def count_only(t, engine):
    target = serve(t)
    t.enable(engine, "--count", target.pid, *WORKERS)
    counts = own_counts(target.ask("run 1000"))
    report = t.report()
    report.check_exact(counts)
    equal(report.counts("timed_calls"), {}, "timed calls")


@test(engine=ENGINES, guests=None)
def overlapping_sessions(t, engine):
    """They share parse_body, which one counts and the other times."""
    target = serve(t)
    t.enable(engine, "--name", "a", "--count", f"{target.pid}/parse_*")
    first = target.ask("run 1")
    t.enable(engine, "--name", "b", target.pid, *WORKERS, "--exclude", "parse_header")
    second = target.ask("run 10")
    t.ctl("disable", "a")
    third = target.ask("run 100")
    t.ctl("disable", "b")

    t.report("a").check_exact(only(own_counts(first + second), "parse_header", "parse_body"))
    later = t.report("b")
    later.check_exact(only(own_counts(second + third), "handle", "parse_body"))
    equal_counts(later.counts("timed_calls"), later.counts())


@test(engine=ENGINES)
def other_process_is_not_counted(t, engine):
    target, other = serve(t), t.start_target(program("workers"))
    t.enable(engine, target.pid, *WORKERS)
    other.ask("run 13")
    counts = own_counts(target.ask("run 10"))
    t.report().check_exact(counts)


@test(engine=ENGINES, module=Tier.FULL)
def results_outlive_the_process(t, engine):
    """Its forked child works too, which a plain enable does not follow."""
    target = serve(t)
    t.enable(engine, "--name", "short", target.pid, *WORKERS)
    counts = own_counts(target.ask("run 10"))
    target.ask("fork")
    equal(target.finish().status, 0, "the target's status")
    t.ctl("disable", "short")
    t.report("short").check_exact(counts)


@test(needs=[Need.ROOT], guests=Tier.CHECK)
def auto_never_stops_the_process(t):
    target = serve(t)
    t.enable("auto", target.pid, *WORKERS)
    counts = own_counts(target.ask("run 10"))
    report = t.report()
    report.check_exact(counts)
    equal(report.data["pause_ns"], 0, "pause")
    equal(report.engine, "direct" if Need.MODULE.is_met() else "bpf", "engine")
    check(report.data["engine_reason"], "no reason for the engine")


@test(engine=ENGINES, tier=Tier.CHECK, timeout=120, module=Tier.FULL)
def full_ring_loses_timings_only(t, engine):
    """The daemon is stopped while the target writes ever more, until a ring overflows."""
    daemon = t.start_daemon()
    target = t.start_target(program("workers"))
    t.enable(engine, f"{target.pid}/parse_body")
    said, rounds = "", 25_000
    while not (report := t.report()).lost_events:
        check(rounds < 10_000_000, "no loss, though more was written than any ring holds")
        with daemon.stopped():
            said += target.ask(f"thread {rounds}")
        # A loss may be told only with the next event that fits.
        t.report()
        said += target.ask("run 1")
        rounds *= 2

    report.check_exact(only(own_counts(said), "parse_body"))
    row = report["parse_body"]
    check(0 < row["timed_calls"] < row["calls"], f"timed calls: {row}")
    check(row["calls"] - row["timed_calls"] <= report.lost_events, f"unreported loss: {row}")
    contains(t.ctl("status"), "lost")
