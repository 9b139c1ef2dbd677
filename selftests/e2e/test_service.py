# SPDX-License-Identifier: GPL-2.0
"""What systemd, the journal, the shells and "make install" get from xtrace."""
import contextlib
import ctypes
import os
import shutil
import signal
import socket
import time

from harness import (BUILD, CHECKOUT, Need, Tier, check, contains, counted, equal, own_counts,
                     program, refused, test, wait_until)
from harness.paths import XTRACED
from harness.unpacked import systemd_tool
from test_top import Terminal

COMPLETION = CHECKOUT / "ctl" / "completion"
HOSTILE = "ev il$(touch pwned)`touch pwned`;'\"*"
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT, WALL = 17, 0x4206, 0x4207, 0x40000000

# The test's own socket stands where the journal's would, and standard error claims to lead there.
JOURNALED = """set -e
mount --bind run /run
JOURNAL_STREAM=$(stat -Lc %d:%i /proc/$$/fd/2) exec "$@"
"""


def listen(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    listener.bind(str(path))
    return listener


def receive(listener, wanted):
    """The fields of the next message that has the line @wanted."""
    while wanted not in (lines := listener.recv(1 << 16).decode().splitlines()):
        pass
    return dict(line.split("=", 1) for line in lines)


@contextlib.contextmanager
def all_but_main_held(pid):
    libc = ctypes.CDLL(None)
    threads = [int(name) for name in os.listdir(f"/proc/{pid}/task") if int(name) != pid]
    for thread in threads:
        for request in PTRACE_SEIZE, PTRACE_INTERRUPT:
            equal(libc.ptrace(request, thread, None, None), 0, "ptrace")
        os.waitpid(thread, WALL)
    try:
        yield
    finally:
        for thread in threads:
            libc.ptrace(PTRACE_DETACH, thread, None, None)


def pings(listener):
    """Takes those that have come."""
    count = 0
    with contextlib.suppress(BlockingIOError):
        while True:
            count += listener.recv(1 << 16, socket.MSG_DONTWAIT) == b"WATCHDOG=1"
    return count


@test(guests=None, tier=Tier.CHECK)
def notifies_and_feeds_the_watchdog(t):
    (t.folder / "conf").write_text("")
    with listen(t.folder / "notify") as systemd:
        daemon = t.spawn("env", f"NOTIFY_SOCKET={t.folder}/notify", "WATCHDOG_USEC=200000",
                         XTRACED, "--socket", t.socket, "--config", "conf")
        receive(systemd, "READY=1")
        # More than it would send if it took an idle thread for one that hangs.
        for _ in range(45):
            receive(systemd, "WATCHDOG=1")
        check("hangs" not in daemon.stderr(), "an idle daemon is said to hang")
        with all_but_main_held(daemon.pid):
            wait_until(lambda: not pings(systemd) and "thread hangs" in daemon.stderr())
            pings(systemd)
            time.sleep(0.2)
            equal(pings(systemd), 0, "pings while threads hang")
        receive(systemd, "WATCHDOG=1")
        daemon.send_signal(signal.SIGHUP)
        receive(systemd, "RELOADING=1")
        receive(systemd, "READY=1")
        daemon.send_signal(signal.SIGTERM)
        receive(systemd, "STOPPING=1")
    equal(daemon.finish().status, 0, "status")
    contains(daemon.stderr(), f"audit: SIGHUP done: uid={os.getuid()} pid={os.getpid()}$")


@test(needs=[Need.ROOT], guests=None)
def audits_in_the_journal(t):
    with listen(t.folder / "run/systemd/journal/socket") as journal:
        t.start_daemon("unshare", "--mount", "--propagation=private", "sh", "-c", JOURNALED, "sh")
        target = t.start_target(program("workers"))
        t.enable("direct", "--name=web", target.pid, "-f", "handle", "--exclude=x\nXTRACE_UID=7")
        entry = receive(journal, "XTRACE_METHOD=Enable")
    equal([entry[f"XTRACE_{field}"] for field in ("RESULT", "UID", "COMMAND", "SESSION", "TARGETS")],
          ["done", "0", "xtracectl", "web", str(target.pid)], "fields")
    contains(entry["XTRACE_OPTIONS"], r"excludes=x\\x0aXTRACE_UID=7 patterns=handle")


@test(guests=None)
def caps_connections(t):
    t.start_daemon()
    with contextlib.ExitStack() as held:
        # A few more than the cap, since the connections that waited for the daemon may linger.
        for _ in range(128 + 8):
            held.enter_context(socket.socket(socket.AF_UNIX)).connect(str(t.socket))
        refused(t.try_ctl("report"), cause="limit of connections", remedy="close some")
    wait_until(lambda: t.try_ctl("status").status == 0)


@test(guests=None, tier=Tier.CHECK, shell=("bash", "zsh"))
def completes(t, shell):
    """Each line is completed and run, and what the tool would get is noted."""
    t.start_daemon()
    t.enable("direct", "--name=web-1", "exe:xtrace-test-absent")
    refused(t.try_ctl("enable", f"--name={HOSTILE}", "exe:xtrace-test-absent"), cause="name",
            remedy="letters")
    t.start_target(shutil.copy(program("workers"), t.folder / f"xtrace-{HOSTILE}"))
    (t.folder / "some file").touch()
    stand_in = t.folder / "bin" / "xtracectl"
    stand_in.parent.mkdir()
    stand_in.write_text(f'#!/bin/sh\n[ "$1" = --complete ] && exec {t.tool} "$@"\n'
                        'IFS="|"; printf "%s\\n" "$*" >>given\n')
    stand_in.chmod(0o755)
    t.env.update(PATH=f"{stand_in.parent}:{t.env['PATH']}", HOME=str(t.folder))
    command, setup = {
        "bash": ("bash --norc", f". {COMPLETION}/xtracectl"),
        "zsh": ("zsh -f", f"fpath=({COMPLETION} $fpath); autoload compinit; compinit -uD"),
    }[shell]
    terminal = Terminal(t)
    terminal.tmux("new-session", "-d", "-s", "s0", "-x", 200, *command.split())
    terminal.sees("\nready\n", [f"{setup}; echo; echo ready", "Enter"])
    given = t.folder / "given"
    for typed, expected in (
            ("disa\tw\t", "disable|web-1"),
            ("enable --eng\tdi\t", "enable|--engine|direct"),
            ("export --format=pp\t", "export|--format=pprof"),
            ("report -i som\t", "report|-i|some file"),
            ("enable ex\txtrace-ev\t", f"enable|exe:xtrace-{HOSTILE}"),
            ("record --cou\t-- unshar\t", "record|--count|--|unshare")):
        given.write_text("")
        terminal.on("send-keys", "-l", f"xtracectl {typed}\n")
        wait_until(given.read_text)
        equal(given.read_text(), expected + "\n", f"the words after {typed!r}")
    check(not (t.folder / "pwned").exists(), "the shell ran a part of a name")


@test(guests=None, tier=Tier.CHECK, timeout=120)
def installs_and_uninstalls(t):
    root = t.folder / "root"

    def make(target):
        t.output("make", "-s", "-C", CHECKOUT, f"BUILD={os.path.relpath(BUILD, CHECKOUT)}",
                 f"DESTDIR={root}", "PREFIX=/usr", "--assume-old=all", target)

    def files():
        return sorted(str(path.relative_to(root)) for path in root.rglob("*") if path.is_file())

    make("install")
    pages = [f"usr/share/man/man{page[-1]}/{page}"
             for page in ("xtracectl.1", "xtraced.conf.5", "xtraced.8")]
    equal(files(), sorted([
        "etc/xtraced/xtraced.conf", "usr/bin/xtracectl", "usr/sbin/xtraced",
        "usr/lib/systemd/system/xtraced.service", "usr/share/bash-completion/completions/xtracectl",
        "usr/share/dbus-1/interfaces/org.xtrace.Tracer1.xml",
        "usr/share/dbus-1/system-services/org.xtrace.Tracer1.service",
        "usr/share/dbus-1/system.d/org.xtrace.Tracer1.conf",
        "usr/share/polkit-1/actions/org.xtrace.tracer1.policy",
        "usr/share/zsh/vendor-completions/_xtracectl", *pages]), "installed files")
    for page in pages:
        shown = t.run("man", "--warnings", "-l", root / page)
        equal((shown.status, shown.stderr), (0, ""), f"status and warnings of {page}")
        contains(shown.stdout, "^NAME", "^SEE ALSO")
    configuration = root / "etc/xtraced/xtraced.conf"
    t.output(root / "usr/sbin/xtraced", "--check-config", "--config", configuration)

    t.tool = root / "usr/bin/xtracectl"
    target = t.spawn(t.tool, "record", "--engine=direct", "--budget=off", "-o", "out",
                     *counted("workers"), "--", t.copy(program("workers")))
    equal(target.read_line(), "ready", "the target's greeting")
    counts = own_counts(target.ask("run 10"))
    equal(target.finish().status, 0, "status of record")
    t.report("-i", "out").check_exact(counts)

    configuration.write_text("# edited\n")
    make("install")
    make("uninstall")
    equal((files(), configuration.read_text()), (["etc/xtraced/xtraced.conf"], "# edited\n"),
          "what is left")


@test(guests=None, tier=Tier.CHECK)
def systemd_accepts_the_unit(t):
    unit = t.folder / "xtraced.service"
    text = (CHECKOUT / "daemon/api/xtraced.service.in").read_text().replace("@options@", "")
    unit.write_text(text.replace("@bindir@", str(BUILD)).replace("@sbindir@", str(BUILD)))
    verify = (*systemd_tool(t, "systemd-analyze"), "verify", "--man=no", "--recursive-errors=no", unit)
    t.env["SYSTEMD_UNIT_PATH"] = str(t.folder)
    result = t.run(*verify)
    equal((result.status, result.stdout + result.stderr), (0, ""), "status and complaints")
    unit.write_text(unit.read_text().replace("WatchdogSec=", "WatchdogSecs="))
    contains(t.run(*verify).stderr, "WatchdogSecs")
