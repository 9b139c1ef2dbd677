# SPDX-License-Identifier: GPL-2.0
"""report --by, against each process's own counts."""
import re
import shutil

from harness import (ENGINES, TRAP_ENGINES, check, contains, equal, own_counts, program, refused,
                     test)


def by_pid(t, *arguments, field="calls"):
    rows = t.json("report", "--by", "pid", *arguments)["rows"]
    return [(row.get("pid"), row[field]) for row in rows]


def run_each(targets):
    """Gives each one's pid and calls, the busiest first."""
    return [(target.pid, own_counts(target.ask(f"run {calls}"))["step"])
            for target, calls in zip(targets, (30, 10))]


@test(engine=ENGINES)
def processes_have_their_own_counts(t, engine):
    t.start_daemon()
    path = shutil.copy(program("roams"), t.folder / "a\x1b[2J\nb")
    targets = [t.start_target(path), t.start_target(path)]
    scopes = [f"{target.pid}/step" for target in targets]
    t.enable(engine, "--name", "counted", "--count", *scopes)
    t.enable(engine, "--name", "timed", *scopes)
    said = run_each(targets)
    equal(by_pid(t, "counted"), said, "counted calls")
    equal(by_pid(t, "--sort", "calls", field="timed_calls"), said, "timed calls")
    targets[0].finish()
    equal(by_pid(t, "--sort", "calls"), said, "calls after an exit")
    t.ctl("disable", "--all")
    recording = t.folder / "run.xtrace"
    t.ctl("export", "timed", "--format", "recording", "-o", recording)
    equal(by_pid(t, "--sort", "calls", "-i", recording), said, "recorded calls")
    flat = t.report("timed")["step"]
    equal(sum(ns for _, ns in by_pid(t, "timed", field="total_ns")), flat["total_ns"], "total")

    table = t.ctl("report", "timed", "--by", "pid", "--sort", "calls", "--top", "1")
    contains(table, re.escape(f"{targets[0].pid}  a\\x1b[2J\\x0ab"))
    contains(table, "Showing 1 of 2 rows")
    check("\x1b" not in table, "a command's name reached the terminal")
    objects = t.json("report", "timed", "--by", "object")["rows"]
    equal([(row["object"], row["calls"], row["self_ns"]) for row in objects],
          [(flat["object"], flat["calls"], flat["self_ns"])], "objects")
    contains(t.ctl("report", "timed", "--by", "object"), re.escape(flat["object"]))
    refused(t.run(t.tool, "report", "--by", "thread"), cause="cannot report by",
            remedy="--by pid")
    refused(t.run(t.tool, "report", "--by", "pid", "--tree"), cause="cannot be split",
            remedy="either")


@test(engine=TRAP_ENGINES)
def a_file_is_split_by_its_events(t, engine):
    t.start_daemon()
    path = t.copy(program("roams"))
    t.enable(engine, "--name", "counted", "--count", f"file:{path}", "-f", "step")
    t.enable(engine, "--name", "timed", f"file:{path}", "-f", "step")
    said = run_each([t.start_target(path), t.start_target(path)])
    equal(by_pid(t, "timed", "--sort", "calls"), said, "calls")
    equal(by_pid(t, "timed", "--sort", "calls", field="command"),
          [(pid, "roams") for pid, _ in said], "commands")
    equal(by_pid(t, "counted"), [(None, sum(calls for _, calls in said))], "counted calls")
    contains(t.ctl("report", "counted", "--by", "pid"), "--count makes no events")
