# SPDX-License-Identifier: GPL-2.0
"""The flight recorder, on a program that sleeps in chosen calls."""
import json
import os
import sqlite3
import time

from harness import ENGINES, Tier, check, contains, equal, own_counts, program, test

STALLED = (7, 57, 107, 157, 1007)
STALL_NS = 20_000_000


def record(t, *options):
    return t.ctl("record", "--budget=off", "-o", "out", "-f", "step_*", *options,
                 "--", program("stalls"))


@test(engine=ENGINES, guests=None, module=Tier.FULL)
def keeps_timelines(t, engine):
    before = time.time_ns()
    ids = record(t, "--engine", engine, "--slow", "handle=15ms", "--slow", "flood=15ms",
                 "--slow", "step_brief=1ns", "--arg", "handle", "--ret", "handle",
                 "--ret", "step_wait", "--call-sites", "--root", "handle")
    after = time.time_ns()
    data = json.loads(t.ctl("report", "-i", "out", "--slow", "--json"))
    names = [function["name"] for function in data["functions"]]
    calls = data["slow_calls"]
    kept = {name: [call for call in calls if names[call["function"]] == name] for name in names}
    durations = [call["duration_ns"] for call in calls]
    equal(durations, sorted(durations, reverse=True), "order")
    equal(len(kept["step_brief"]), 10, "the cap on calls")
    equal(kept["step_brief"][0]["duration_ns"],
          data["functions"][names.index("step_brief")]["max_ns"], "the worst call")
    for call in calls:
        equal(f"{call['pid']} {call['thread']}", ids.strip(), "pid and thread")
        check(before < call["time_ns"] < after, "time of day")
        for span in call["timeline"]:
            check(span["start_ns"] + span["duration_ns"] <= call["duration_ns"], f"{span}")

    requests = {int(call["timeline"][0]["arg1"], 16): call for call in kept["handle"]}
    for request in STALLED:
        spans = requests[request]["timeline"]
        equal([(names[s["function"]], s["depth"], s["tail"], s["unwound"]) for s in spans],
              [("handle", 0, False, False), ("step_brief", 1, False, False),
               ("step_throw", 1, False, True), ("step_jump", 1, False, False),
               ("step_wait", 2, True, False)], "timeline")
        check(spans[-1]["duration_ns"] >= STALL_NS, "the sleep is in step_wait")
        equal(int(spans[0]["result"], 16), request << 32, "result")
        check(not requests[request]["truncated"], "it is whole")
    flood, = kept["flood"]
    spans = flood["timeline"]
    equal((flood["truncated"], flood["calls"]), (True, 5007), "flood")
    check(2048 <= len(spans) <= 4096, f"{len(spans)} calls were kept")
    equal([(names[s["function"]], s["depth"]) for s in spans if s["duration_ns"] >= STALL_NS
           and names[s["function"]] != "step_brief"],
          [("flood", 0), ("step_late", 1), ("handle", 2), ("step_jump", 3), ("step_wait", 4)],
          "the late stall")

    contains(t.ctl("report", "--slow", "-i", "out", "--top", "all"), "handle arg1=57 ",
             r"step_wait result=-20000 \(tail call\)", f"only {len(spans)} of its 5007 calls")
    events = json.loads(t.ctl("export", "-i", "out", "--format", "perfetto"))["traceEvents"]
    equal([(e["name"], round(e["dur"] * 1000)) for e in events if e["ph"] == "X"],
          [(names[s["function"]], s["duration_ns"]) for call in calls for s in call["timeline"]],
          "trace events")


@test(guests=None)
def reports_a_live_session(t):
    t.start_daemon()
    target = t.start_target(program("workers"))
    t.enable("direct", target.pid, "-f", "parse_*", "--slow", "handle=1ns")
    counts = own_counts(target.ask("run 30"))
    data = json.loads(t.ctl("report", "--slow", "--json"))
    equal([row["slow_calls"] for row in data["thresholds"]], [counts["handle"]], "slow calls")
    threads = {int(name) for name in os.listdir(f"/proc/{target.pid}/task")}
    equal([(call["pid"], call["thread"] in threads, len(call["timeline"]))
           for call in data["slow_calls"]], [(target.pid, True, 4)] * 10, "kept calls")
    t.ctl("disable", "--all")
    contains(t.ctl("report", "--slow"), f" {counts['handle']} slow calls, 10 kept")


@test(guests=None)
def says_why_none_was_kept(t):
    for options, reason in (((), "no timed function has a threshold"),
                            (("--slow", "handle=1000s"), "its threshold")):
        record(t, *options)
        contains(t.ctl("report", "-i", "out", "--slow"), reason)
        result = t.try_ctl("export", "-i", "out", "--format", "perfetto", "-o", "trace")
        check(result.status and not (t.folder / "trace").exists(), "it is refused")
        contains(result.stderr, reason)


@test(guests=None)
def withstands_a_changed_recording(t):
    def change(sql, *values):
        database = sqlite3.connect(t.folder / "out")
        database.execute(sql, values)
        database.commit()
        database.close()

    record(t, "--slow", "handle=15ms")
    change("UPDATE functions SET name = CAST(? AS TEXT)", b'<script>";\n\x1b[2J\xff')
    for verb, *options in (("report", "--slow"), ("report", "--slow", "--json"),
                           ("export", "--format", "perfetto")):
        text = t.ctl(verb, "-i", "out", *options)
        check("<script>" in text and "\x1b" not in text and ";\n" not in text, text)
        if len(options) > 1:
            json.loads(text)
    change("UPDATE slow_calls SET n_spans = 1000000")
    contains(t.try_ctl("report", "-i", "out", "--slow").stderr, "table slow_calls is not valid")
