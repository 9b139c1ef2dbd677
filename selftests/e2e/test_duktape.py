# SPDX-License-Identifier: GPL-2.0
"""A real program, held against callgrind."""
from harness import (DUK, DUK_FUNCTIONS, ENGINES, TRAP_ENGINES, Oracle, Tier, check, contains,
                     equal, equal_counts, script, test)


def check_against_callgrind(stdout, report, name):
    oracle = Oracle(name)
    equal(stdout, oracle.stdout, "output")
    equal([name for name in oracle.without_sleds if name.startswith("duk")], [],
          "called functions without sleds")
    equal([row for row in report.data["skipped"] if row["name"] in oracle.calls], [],
          "skipped functions with sleds")
    equal(report.data["traced_functions"], len(oracle.calls), "traced functions")
    report.check_exact(oracle.calls)


def check_every_call_ended(report):
    equal(report.lost_events, 0, "lost events")
    for row in (row for row in report.functions if not row.get("untimed")):
        equal(row["timed_calls"] + row["unwound_calls"], row["calls"],
              f"timed and unwound calls of {row['name']}")
    check(report.counts("unwound_calls"), "the script throws, yet no frame was unwound")


@test(engine=ENGINES, guests=Tier.CHECK)
def counts_and_tree(t, engine):
    """Every engine gives callgrind's counts, and the tree that the direct engine gives."""
    stdout, report = t.record(engine, *DUK_FUNCTIONS, "--", DUK, script("small"))
    check_against_callgrind(stdout, report, "small")
    check_every_call_ended(report)
    equal(sum(report.paths().values()),
          sum(row["calls"] for row in report.functions if not row.get("untimed")),
          "calls in the tree")
    _, reference = t.record("direct", *DUK_FUNCTIONS, "--", DUK, script("small"))
    equal_counts(report.paths(), reference.paths())


@test(engine=ENGINES, tier=Tier.CHECK, guests=None, module=Tier.FULL)
def count_only(t, engine):
    stdout, report = t.record(engine, "--count", *DUK_FUNCTIONS, "--", DUK, script("small"))
    check_against_callgrind(stdout, report, "small")
    equal(report.counts("timed_calls"), {}, "timed calls")


@test(engine=TRAP_ENGINES, tier=Tier.FULL)
def return_probes(t, engine):
    stdout, report = t.record(engine, "--exits=return", *DUK_FUNCTIONS, "--", DUK, script("small"))
    check_against_callgrind(stdout, report, "small")


@test(guests=None)
def ten_million_calls(t):
    stdout, report = t.record("direct", *DUK_FUNCTIONS, "--", DUK, script("bench"))
    check_against_callgrind(stdout, report, "bench")
    check(sum(report.counts().values()) >= 10_000_000, "the script has become too small")


@test(guests=None)
def without_root(t):
    duk, small = t.copy(DUK), t.copy(script("small"))
    t.drop_privileges()
    stdout, report = t.record("auto", "-f", "duk_*", "--", duk, small)
    oracle = Oracle("small")
    equal(stdout, oracle.stdout, "output")
    equal(report.engine, "direct", "engine")
    report.check_exact({name: calls for name, calls in oracle.calls.items()
                        if name.startswith("duk_")})


@test(guests=None)
def table_goes_to_standard_error(t):
    result = t.try_ctl("record", "--budget=off", "-f", "duk_push_*", "--", DUK, script("small"))
    oracle = Oracle("small")
    equal((result.status, result.stdout), (0, oracle.stdout), "status and output")
    contains(result.stderr, "calls", "total", "self", "p50", "p99", "max", "wall")
    rows = [line.replace(",", "").split() for line in result.stderr.splitlines()]
    wanted = {name: calls for name, calls in oracle.calls.items()
              if name.startswith("duk_push_") and calls}
    check(wanted, "the pattern matches no called function")
    for name, calls in wanted.items():
        check(any(name in row and str(calls) in row for row in rows), f"no row: {name} {calls}")
