# SPDX-License-Identifier: GPL-2.0
"""History against a program's own counts: through restarts, kill -9, a failing disk and damage."""
import resource
import shutil
import signal
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from harness import (BUILD, CHECKOUT, Need, Tier, check, contains, counted, equal,
                     equal_counts, own_counts, program, refused, test, wait_until)

WORKERS = counted("workers")


def configure(t, settings):
    (t.folder / "conf").write_text(f"[history]\n{settings}\n")


def start(t, settings="interval = 200ms", wrapper=()):
    configure(t, settings)
    daemon = t.spawn(*wrapper, BUILD / "xtraced", "--socket", t.socket, "--config",
                     t.folder / "conf", "--state-dir", t.folder / "state")
    t.wait_for_socket(daemon, t.socket)
    wait_until(lambda: t.json("status")["history"]["state"] != "off")
    return daemon


def stop(daemon, number=signal.SIGTERM):
    daemon.send_signal(number)
    wait_until(lambda: not daemon.is_running())


def on_disk(t):
    with closing(sqlite3.connect(f"file:{t.folder}/state/history.db?mode=ro", uri=True)) as file:
        return file.execute("SELECT total(calls) FROM stats").fetchone()[0]


def total(text):
    return sum(own_counts(text).values())


@test(guests=None, tier=Tier.CHECK)
def ranges_outlive_the_daemon(t):
    daemon = start(t, "interval = 24h")
    target = t.start_target(program("workers", "clang"))
    refused(t.try_ctl("report", "--since", "-1h"), cause="no history", remedy="enable")
    t.enable("direct", "--name", "web", target.pid, *WORKERS)
    first = target.ask("run 100")
    t.report("--since", "-1h").check_exact(own_counts(first))
    stop(daemon)

    middle = f"@{time.time():.6f}"
    daemon = start(t)
    t.enable("direct", "--name", "web", target.pid, *WORKERS)
    second = target.ask("run 30") + target.ask("thread 5")
    wait_until(lambda: on_disk(t) == total(first + second))
    stop(daemon, signal.SIGKILL)

    start(t)
    both = own_counts(first + second)
    report = t.report("web", "--since", "1h ago", "--tree")
    report.check_exact(both)
    equal_counts(report.counts("timed_calls"), both)
    equal(report.paths()["handle;parse_body"], both["parse_body"], "calls in the tree")
    contains(report.data["notes"][0], "history from .* to ")
    t.report("web", "--until", middle).check_exact(own_counts(first))
    t.report("web", "--since", middle).check_exact(own_counts(second))
    for view in (["--by", "pid"], ["--callers", "parse_body"], ["--histogram", "parse_*"]):
        contains(t.ctl("report", "web", "--since", "-1h", *view), "parse_body")
    for name in ("recording", "folded", "svg", "pprof"):
        t.ctl("export", "web", "--since", "-1h", "--format", name, "-o", t.folder / name)
    t.report("-i", t.folder / "recording").check_exact(both)
    contains(t.ctl("diff", f"web@-1h..{middle}", f"web@{middle}.."),
             rf"\b{own_counts(first)['handle']} +{own_counts(second)['handle']} .*handle")
    contains(t.ctl("diff", t.folder / "recording", f"web@{middle}.."), "handle")

    file = t.folder / "state/history.db"
    equal(file.stat().st_mode & 0o777, 0o600, "mode")
    refused(t.try_ctl("report", "web", "--until", "-1d"), cause="no history", remedy="runs from")
    refused(t.try_ctl("report", "db", "--since", "-1d"), cause="'db'", remedy="web")
    refused(t.try_ctl("report", "-i", file), cause="history", remedy="--since")


@test(guests=None, tier=Tier.CHECK)
def a_disk_without_room_stops_only_history(t):
    daemon = start(t)
    target = t.start_target(program("workers", "clang"))
    t.enable("direct", "--name", "web", target.pid, *WORKERS)
    calls = target.ask("run 10")
    wait_until(lambda: on_disk(t) == total(calls))
    limits = resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (8192, limits[1]))
    calls += target.ask("run 20")
    wait_until(lambda: t.json("status")["history"]["state"] == "stopped")
    contains(t.ctl("status"), "History: stopped: .*history.db")
    calls += target.ask("run 40")
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, limits)
    wait_until(lambda: t.json("status")["history"]["state"] == "on")
    t.ctl("disable", "web")
    t.ctl("forget", "web")
    t.report("web", "--since", "-1h").check_exact(own_counts(calls))
    equal(on_disk(t), total(calls), "calls in the file")
    equal(daemon.stderr().count("history has stopped"), 1, "warnings")


@test(guests=None, tier=Tier.CHECK, needs=[Need.ROOT])
def a_full_file_system_stops_only_history(t):
    def state():
        return t.json("status")["history"]["state"]

    (t.folder / "state").mkdir()
    daemon = start(t, wrapper=("unshare", "--mount", "--propagation=private", "sh", "-c",
                               'mount -t tmpfs -o size=1m small state && exec "$@"', "sh"))
    small = Path(f"/proc/{daemon.pid}/root{t.folder}/state")
    target = t.start_target(program("workers", "clang"))
    t.enable("direct", "--name", "web", target.pid, *WORKERS)
    calls = target.ask("run 10")
    with suppress(OSError):
        (small / "filler").write_bytes(bytes(2 << 20))
    while state() != "stopped":
        calls += target.ask("run 20")
    contains(t.ctl("status"), "History: stopped: .*(full|space)")
    calls += target.ask("run 40")
    t.report("web").check_exact(own_counts(calls))
    t.report("web", "--since", "-1h").check_exact(own_counts(calls))

    (small / "filler").unlink()
    wait_until(lambda: state() == "on")
    # The file system ends with the last process of its namespace.
    keeper = t.start_target("nsenter", "--target", daemon.pid, "--mount", "--root", program("roams"))
    stop(daemon)
    shutil.copytree(f"/proc/{keeper.pid}/root{t.folder}/state", t.folder / "state",
                    dirs_exist_ok=True)
    equal(on_disk(t), total(calls), "calls in the file")


@test(guests=None, tier=Tier.CHECK, needs=[Need.ROOT])
def a_rule_through_restarts_and_reloads(t):
    path = shutil.copy(program("roams"), t.folder / t.folder.name)
    rule = f"\n[rule a]\ntarget = exe:{path}\nfunction = step\nengine = direct\nbudget = off"

    def reload(settings):
        configure(t, settings + rule)
        t.ctl("reload")

    def run(calls):
        target = t.start_target(path)
        wait_until(lambda: t.json("status", "a")["rule_state"] == "active")
        target.ask(f"run {calls}")
        target.finish()
        wait_until(lambda: t.json("status", "a")["rule_state"] == "waiting")
        return target.pid

    daemon = start(t, "interval = 24h" + rule)
    kept = {run(1): 1}
    began = t.json("status", "a")["started_ns"]
    reload("interval = 100ms")
    kept[run(20)] = 20
    wait_until(lambda: on_disk(t) == 21)
    reload("enabled = no")
    wait_until(lambda: t.json("status")["history"]["state"] == "off")
    run(300)
    reload("interval = 24h\nmax_size = 512K")
    kept[run(4000)] = 4000
    equal(t.report("a")["step"]["calls"], 4321, "calls of the rule")
    equal(t.json("status", "a")["started_ns"], began, "the start of the rule")
    stop(daemon)

    start(t, "interval = 100ms" + rule)
    kept[run(50000)] = 50000
    rows = t.json("report", "a", "--since", "-1h", "--by", "pid")["rows"]
    equal({row["pid"]: row["calls"] for row in rows}, kept, "calls by process")
    wait_until(lambda: on_disk(t) == 54021)
    reload("interval = 100ms\nmax_age = 1s")
    wait_until(lambda: on_disk(t) == 0)


@test(guests=None)
def strange_files_are_kept(t):
    file = t.folder / "state/history.db"
    file.parent.mkdir()
    file.write_text("no database " * 100)
    daemon = start(t)
    wait_until(lambda: t.json("status")["history"]["bytes"] > 1200)
    stop(daemon)
    contains(daemon.stderr(), "is damaged")
    equal([path.read_text() for path in file.parent.glob("*.damaged-*")], ["no database " * 100],
          "what was set aside")
    with closing(sqlite3.connect(file)) as newer:
        newer.execute("PRAGMA user_version = 99")
    before = file.read_bytes()
    start(t)
    wait_until(lambda: "version 99" in t.json("status")["history"]["problem"])
    check(file.read_bytes() == before, "the newer file was changed")


@test(guests=None, timeout=20)
def a_schema_runs_nothing(t):
    file = t.folder / "state/history.db"
    file.parent.mkdir()
    file.write_bytes((CHECKOUT / "selftests/data/history-3.db").read_bytes())
    with closing(sqlite3.connect(file)) as endless:
        endless.execute("CREATE VIEW pragma_integrity_check AS WITH RECURSIVE r(integrity_check) AS "
                        "(SELECT 1 UNION ALL SELECT 1 FROM r) SELECT * FROM r")
    daemon = start(t)
    wait_until(lambda: "is damaged" in daemon.stderr())


@test(guests=None)
def the_directory_is_no_uri(t):
    daemon = t.spawn(BUILD / "xtraced", "--socket", t.socket, "--state-dir", "file:state?x")
    t.wait_for_socket(daemon, t.socket)
    wait_until(lambda: (history := t.json("status")["history"])["bytes"] or history["problem"])
    check((t.folder / "file:state?x/history.db").stat().st_size, daemon.stderr())


@test(guests=None)
def a_recording_in_wal_mode_is_read(t):
    path = shutil.copy(CHECKOUT / "selftests/data/version-3.xtrace", t.folder)
    counts = t.report("-i", path).counts()
    with closing(sqlite3.connect(path)) as file:
        equal(file.execute("PRAGMA journal_mode = WAL").fetchone(), ("wal",), "the mode")
    t.report("-i", path).check_exact(counts)


@test(guests=None)
def files_of_each_version_stay_readable(t):
    data, counts = CHECKOUT / "selftests/data", {"handle": 30, "parse_header": 30, "parse_body": 60}
    for version in (2, 3):
        t.report("-i", data / f"version-{version}.xtrace").check_exact(counts)
    (t.folder / "state").mkdir()
    (t.folder / "state/history.db").write_bytes((data / "history-3.db").read_bytes())
    start(t, "max_age = 3650d")
    t.report("web", "--since", "@1").check_exact(counts)
