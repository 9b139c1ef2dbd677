# SPDX-License-Identifier: GPL-2.0
"""Roots, slow calls, histograms and exports of kernel functions, live and from a recording."""
import gzip
import json
import os
import re
import time

from harness import Tier, check, contains, equal, equal_counts
from rig import case, shapes

NAPS = 4
PATHS = {"shape_sleep": NAPS, "shape_sleep;shape_leaf": NAPS,
         "shape_branch": 6, "shape_branch;shape_leaf": 12,
         "shape_hardirq": 2, "shape_hardirq;shape_leaf": 2}
OPTIONS = ("--root=shape_sleep", "--root=shape_branch", "--root=shape_hardirq",
           "--slow=shape_sleep=1ms", "--slow=shape_root=1ns", "--slow=shape_hardirq=1ns",
           "--slow=shape_interrupted=1ns")
COMMANDS = {"tree": 6, "sleep": NAPS, "hardirq": 2}
# An interrupt is in no timeline but its own.
TIMELINES = {"sleep": "0sleep 1leaf", "root": "0root 1branch 2leaf 2leaf 1leaf",
             "hardirq": "0hardirq 1leaf", "interrupted": "0interrupted 1leaf"}


def check_slow_calls(t, source, pid, began_ns):
    data = t.json("report", "--slow", *source)
    names = [function["name"].removeprefix("shape_") for function in data["functions"]]
    calls = data["slow_calls"]
    equal_counts({name: sum(names[call["function"]] == name for call in calls)
                  for name in TIMELINES}, {"sleep": NAPS, "root": 6, "hardirq": 2, "interrupted": 2})
    (shortest, longest), = re.findall(r"shape_sleep:(\d+):(\d+)", shapes.CONTROL.read_text())
    for call in calls:
        name = names[call["function"]]
        equal(" ".join(f"{span['depth']}{names[span['function']]}" for span in call["timeline"]),
              TIMELINES[name], "timeline")
        check(began_ns < call["time_ns"] < time.time_ns(), f"time of day: {call}")
        owner = 0 if name == "hardirq" else pid
        equal((call["pid"], call["thread"]), (owner, owner), f"pid and thread of {name}")
        if name == "sleep":
            check(int(shortest) <= call["duration_ns"] <= int(longest), f"duration: {call}")
    contains(t.ctl("report", "--slow", *source), f"{len(calls)} slow calls", "shape_leaf")
    events = json.loads(t.ctl("export", "--format=perfetto", *source))["traceEvents"]
    equal([(e["name"], round(e["dur"] * 1000)) for e in events if e["ph"] == "X"],
          [("shape_" + names[span["function"]], span["duration_ns"])
           for call in calls for span in call["timeline"]], "trace events")


def check_views(t, source, pid, began_ns):
    report = t.report("--tree", *source)
    report.check_exact(shapes.counts())
    equal_counts(report.paths(), PATHS)
    lines = t.ctl("export", "--format=folded", "--value=calls", *source).splitlines()
    equal_counts({stack: int(calls) for stack, calls in map(str.split, lines)}, PATHS)
    t.ctl("export", "--format=pprof", "-o", "pprof", *source)
    profile = gzip.decompress((t.folder / "pprof").read_bytes())
    check(b"shape_hardirq" in profile and b"[xt_shapes]" in profile, f"pprof: {profile!r}")
    histogram = t.ctl("report", "--histogram=shape_sleep", *source)
    contains(histogram, rf"shape_sleep.*\b{NAPS}\b")
    check_slow_calls(t, source, pid, began_ns)


def top_shows(t, source, pattern):
    """script gives it a terminal. The key waits for the first screen."""
    top = " ".join(map(str, (t.tool, "top", *source)))
    t.output("sh", "-c", f"""rm -f screen; (until grep -qs '{pattern}' screen; do sleep 0.2; done
             printf q) | TERM=xterm script -qefc 'stty rows 24 cols 100; {top}' screen >/dev/null""")
    contains((t.folder / "screen").read_text(errors="replace"), "shape_sleep", "shape_branch")


@case(timeout=60)
def live_and_recorded(k):
    t, began_ns = k.t, time.time_ns()
    shapes.trace(k)
    shapes.run(tree=1, tail=2)
    before = shapes.counts()
    k.disable()
    t.ctl("export", "--format=recording", "-o", "before")

    shapes.run(reset=1)
    k.enable(shapes.TARGET, *OPTIONS)
    shapes.run(**COMMANDS)
    after = shapes.counts()
    t.ctl("export", "--format=recording", "-o", "after")
    for source in (), ("-i", "after"):
        check_views(t, source, os.getpid(), began_ns)
        top_shows(t, source, "shape_hardirq")
    rows = t.json("diff", "before", "after")["functions"]
    for side, counts in ("before", before), ("after", after):
        equal_counts({row["name"]: row[side]["calls"] for row in rows
                      if row.get(side, {}).get("calls")}, counts)


@case(tier=Tier.FULL, timeout=60)
def chosen_roots(k):
    shapes.trace(k, "--root=auto", "--pid", os.getpid())
    shapes.run(tree=40, tail=40)
    report = k.report("--tree")
    equal([sorted(re.findall(r"shape_\w+", note)) for note in report.data["notes"]
           if note.startswith("--root auto chose ")], [["shape_root", "shape_tail_first"]], "choice")
    equal(report.paths()["shape_root;shape_branch;shape_leaf"], 80, "calls beneath a root")
