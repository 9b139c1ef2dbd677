# SPDX-License-Identifier: GPL-2.0
"""What a budget does to the numbers. 'make bench' has what it does to the target's speed."""
from harness import (ENGINES, Need, Tier, changed_code_bytes, check, contains, counted, equal,
                     own_counts, program, refused, test, wait_until)


def start(t, engine, *options, build="clang"):
    t.start_daemon()
    target = t.start_target(program("heats", build))
    t.ctl("enable", f"--engine={engine}", "--name", "capped", *options, target.pid,
          *counted("heats"))
    return target


def paces(t):
    return {row["name"]: row["pace_now"] for row in t.json("status", "capped")["stepped_down"]}


@test(engine=ENGINES, build=("clang", "gcc-O2"), tier=Tier.CHECK, guests=None, timeout=120)
def hottest_steps_down_and_back_up(t, engine, build):
    target = start(t, engine, "--budget", "2 %", build=build)
    pause = t.json("status")["pause_ns"]
    if engine == "bpf":
        # While traps take all of the target's time, one call of cold() can pass for a burst.
        target.ask("cold 0")
    target.ask("blaze")
    wait_until(lambda: paces(t).get("hot") == "sampled")
    target.ask("cold 1")
    seen = t.report()["hot"]
    wait_until(lambda: t.report()["hot"]["timed_calls"] > seen["timed_calls"])
    contains(t.ctl("status"), r"Budget: 2%", r"Overhead: about", r"estimated counts.*\n +hot$")
    contains(t.ctl("report"), r"~sw +hot$", r"^s +sampled", r"^w +windows")
    counts = own_counts(target.ask("stop"))

    wait_until(lambda: paces(t)["hot"] == "full")
    report = t.report()
    equal((report["hot"]["exact"], report["hot"]["pace"]), (False, "sampled"), "the hot function")
    check(report["hot"]["calls"] > seen["calls"], "the estimate has not grown")
    equal((report["cold"]["calls"], report["cold"]["exact"]), (counts["cold"], True),
          "the cold function")
    equal(report.data["pause_ns"], pause, "the longest pause")

    target.ask("run 5")
    for field in ("calls", "timed_calls"):
        equal(t.report()["hot"][field] - report["hot"][field], 5, f"{field} once it is back up")
    target.ask("blaze")
    wait_until(lambda: paces(t).get("hot") == "sampled")
    t.ctl("disable", "capped")
    equal(changed_code_bytes(target.pid), 0, "changed bytes")
    target.ask("stop")
    equal(target.finish().status, 0, "the target's status")


# Under emulation even the counting takes more than the budget, so warm() is sampled.
@test(tier=Tier.CHECK, needs=[Need.HOST], guests=None)
def counted_with_true_timings_from_windows(t):
    target = start(t, "direct", "--budget=1")
    target.ask("simmer")
    wait_until(lambda: paces(t).get("warm") == "counted")
    for _ in range(10):
        timed = t.report()["warm"]["timed_calls"]
        wait_until(lambda: t.report()["warm"]["timed_calls"] > timed)
    answer = target.ask("stop")
    report = t.report()
    report.check_exact(own_counts(answer))
    report.check_within(answer)
    row = report["warm"]
    equal((row["pace"], row["unwound_calls"], report.lost_events), ("counted", 0, 0), "the row")
    check(row["timed_calls"] < row["calls"], f"every call was timed: {row}")
    check(abs(row["projected_total_ns"] - row["total_ns"] * row["calls"] / row["timed_calls"]) < 2,
          f"the total is not scaled by the calls: {row}")

    t.ctl("export", "--format", "recording", "-o", "kept")
    kept = t.report("-i", "kept")
    equal((kept["warm"]["pace"], kept.data["budget_ppm"]), ("counted", 10_000), "the recording")
    check(kept.data["cost_ns"] >= report.data["cost_ns"] > 0, "the cost")


@test(engine=ENGINES, tier=Tier.CHECK, guests=None, module=Tier.FULL)
def session_without_a_budget_stays_exact(t, engine):
    target = start(t, engine)
    equal(t.json("status")["budget_ppm"], 100_000, "the default budget")
    target.ask("blaze")
    wait_until(lambda: paces(t).get("hot") == "sampled")
    target.ask("stop")
    t.enable(engine, "--name", "free", "--count", f"{target.pid}/hot")
    target.ask("blaze")
    wait_until(lambda: t.report("free")["hot"]["calls"] > 100_000)
    equal(paces(t)["hot"], "counted", "the pace beside a session that counts")
    counts = own_counts(target.ask("stop"))
    t.report("free").check_exact({"hot": counts["hot"]})
    equal(t.json("status", "free")["stepped_down"], [], "stepped down without a budget")

    t.ctl("disable", "free")
    target.ask("blaze")
    wait_until(lambda: paces(t).get("hot") == "sampled")
    target.ask("stop")


@test(guests=None)
def bad_budgets(t):
    for text in ("0", "101", "-5", "5%%", "1,5", "1e1", "%"):
        refused(t.try_ctl("record", f"--budget={text}", "--", program("jumps")),
                cause="not a budget", remedy="from 0.1 to 100")
