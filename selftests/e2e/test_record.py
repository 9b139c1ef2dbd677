# SPDX-License-Identifier: GPL-2.0
"""record: what the command sees, what it follows, and the file that it writes."""
import os
import signal
import sqlite3
import stat
from pathlib import Path

from harness import (ENGINES, check, contains, counted, equal, own, own_counts, program, test,
                     thread_states, wait_until)
from harness.paths import XTRACECTL


@test(status=(0, 1, 42), guests=None)
def keeps_status_and_streams(t, status):
    text = "one\ntwo, unfinished"
    result = t.try_ctl("record", "--budget=off", "-o", "out", *own("streams"), status,
                       stdin=text)
    equal((result.status, result.stdout), (status, text), "status and output")
    contains(result.stderr, "^from the command$")
    t.report("-i", "out").check_exact({"copy": len(text)})


@test(death=("SIGTERM", "SIGKILL"), guests=None)
def command_dies_by_signal(t, death):
    number = signal.Signals[death].value
    result = t.try_ctl("record", "--budget=off", "-o", "out", *own("streams"), -number,
                       stdin="abc")
    check(result.status in (-number, 128 + number), f"status {result.status}")
    t.report("-i", "out").check_exact({"copy": 3})


@test(engine=ENGINES)
def command_inherits_nothing_more(t, engine):
    """Descriptors, signal mask, ignored signals and environment are those of an untraced run."""
    stdout, _ = t.record(engine, *own("streams"))
    equal(stdout, t.output(program("streams")), "inheritance")


@test(engine=ENGINES)
def follows_fork_and_exec(t, engine):
    stdout, report = t.record(engine, *own("family"))
    equal(own_counts(stdout), {"chore": 127}, "the program's own counts")
    report.check_exact(own_counts(stdout))
    equal(report["chore"]["timed_calls"], 127, "timed calls")


@test(guests=None)
def follows_a_shell_to_its_children(t):
    stdout, report = t.record("direct", *counted("family"), "--", "sh", "-c", '"$0" 5; "$0" 7',
                              program("family"))
    equal(own_counts(stdout), {"chore": 12}, "the program's own counts")
    report.check_exact({"chore": 12})


@test(guests=None)
def recording_stands_alone(t):
    """It is private, versioned SQLite, needs no program, and is not changed by being read."""
    copy, recording = t.copy(program("jumps")), t.folder / "out"
    recording.write_text("an older file")
    counts = own_counts(t.ctl("record", "--budget=off", "-o", recording, *counted("jumps"),
                              "--", copy))
    copy.unlink()
    saved = recording.read_bytes()

    report = t.report("-i", recording)
    report.check_exact(counts)
    equal(report["outer"]["object"], str(copy), "object")
    equal(t.report("-i", recording).data, report.data, "second reading")
    contains(t.ctl("report", "-i", recording), *counts)
    contains(t.ctl("report", "--tree", "-i", recording), r"outer.*\n(.*\n)*.*middle.*\n.*inner")
    check(recording.read_bytes() == saved, "reading changed the recording")
    equal(stat.S_IMODE(recording.stat().st_mode), 0o600, "mode")

    database = sqlite3.connect(recording)
    equal(database.execute("PRAGMA integrity_check").fetchall(), [("ok",)], "integrity")
    check(database.execute("PRAGMA user_version").fetchone()[0] > 0, "no version")
    database.close()


@test(stalled=(False, True), guests=None)
def library_opened_later(t, stalled):
    """It is traced from its first call, or else its rows say that it was not."""
    recording = t.folder / "recording"
    tool = t.start_target(XTRACECTL, "record", "--budget=off", "-o", recording, "-f", "cbrt", "--",
                          program("opens", "gcc-O2"), "libm.so.6", "cbrt")
    children = Path(f"/proc/{tool.pid}/task/{tool.pid}/children").read_text().split()
    daemon = next(int(pid) for pid in children if "xtraced" in os.readlink(f"/proc/{pid}/exe"))
    if stalled:
        os.kill(daemon, signal.SIGSTOP)
        # Until then it can still hold the command, which would wait for as long as it does.
        wait_until(lambda: thread_states(daemon) == {"T"})
    try:
        equal(tool.ask(""), "called", "the answer")
    finally:
        os.kill(daemon, signal.SIGCONT)
    wait_until(lambda: "libm.so" in " ".join(
        os.path.realpath(fd) for fd in Path(f"/proc/{daemon}/fd").iterdir()))
    equal(tool.finish().status, 0, "the status")
    equal([(row["calls"], row["exact"]) for row in t.report("-i", recording).functions],
          [(0, False) if stalled else (1, True)], "calls, and whether they are exact")


@test(build=("gcc-O2", "clang-fixed"), guests=None)
def misleading_jump_tables(t, build):
    """Each function is counted right, or is listed as skipped."""
    command = program("switches", build)
    stdout, report = t.record("direct", "-f", "biased", "-f", "restarts", "--", command)
    equal(stdout, t.output(command), "the output")
    skipped = {row["name"] for row in report.data["skipped"]}
    equal(report.counts(), {name: 8 for name in {"biased", "restarts"} - skipped}, "calls")
    check("biased" not in skipped, "biased() is skipped")
