# SPDX-License-Identifier: GPL-2.0
"""Permissions, caps and the audit, with a real polkitd that serves only the test's own bus."""
import json
import pwd
import re
import shutil
import signal
import time
from operator import attrgetter
from pathlib import Path

from harness import (Need, Tier, check, contains, equal, own_counts, program, refused, test,
                     wait_until)
from harness.unpacked import systemd_tool, unpack
from test_bus import API, NAME, PATH, as_user, serve_on_bus
from test_service import all_but_main_held
from test_top import Terminal

POLKIT = "org.freedesktop.PolicyKit1"
ACTION = "org.xtrace.tracer1."

# Users that every Debian system has.
STRANGER, READER, TRACER, CAPTURER = "nobody", "daemon", "bin", "sys"

# With two administrators the agent asks which to be, and so never comes to a password.
RULES = f"""
polkit.addAdminRule(function () {{ return ["unix-user:{TRACER}", "unix-user:{CAPTURER}"]; }});
polkit.addRule(function (action, subject) {{
    var rights = {{ {READER}: ["read"], {TRACER}: ["trace"], {CAPTURER}: ["trace", "capture"] }};
    if ((rights[subject.user] || []).indexOf(action.id.replace("{ACTION}", "")) >= 0)
        return polkit.Result.YES;
}});
"""

# Runs a command where polkit seems installed, and where nothing of the machine's /run is in reach.
CONFINED = ("unshare", "--mount", "--propagation=private", "sh", "-ec", """
mount -t tmpfs none /run
mkdir -p /run/systemd/seats /run/systemd/sessions /run/systemd/users /run/systemd/machines
for top in etc usr; do mount -t overlay -o "lowerdir=$PWD/unpacked/$top:/$top" none /$top; done
mount --bind unpacked/etc/polkit-1 /etc/polkit-1
mount --bind unpacked/usr/share/polkit-1 /usr/share/polkit-1
exec "$@" """, "sh")

# polkitd takes the uid of "games", which the bus knows too.
POLKIT_POLICY = f"""<policy user="games"><allow own="{POLKIT}"/>
  <allow send_interface="{POLKIT}.AuthenticationAgent"/></policy>
  <policy context="default"><allow send_destination="{POLKIT}"/></policy>"""

# Keeps each result open until one is refused, closes them all, and asks once more.
HOARDER = f"""
import ctypes as c
sd, bus, kept = c.CDLL("libsystemd.so.0"), c.c_void_p(), []
def export():
    kept.append(c.c_void_p())
    return sd.sd_bus_call_method(bus, b"{NAME}", b"{PATH}", b"{NAME}", b"Export", None,
                                 c.byref(kept[-1]), b"ssa{{sv}}", b"", b"status", 0) >= 0
assert sd.sd_bus_open_system(c.byref(bus)) >= 0
print(next(count for count in range(100) if not export()))
for reply in kept:
    sd.sd_bus_message_unref(reply)
print(export())
"""


def unpack_polkit(t):
    root, games = unpack(t, "polkitd"), pwd.getpwnam("games")
    rules = root / "etc/polkit-1/rules.d"
    rules.mkdir(parents=True, exist_ok=True)
    (rules / "10-test.rules").write_text(RULES)
    (root / "etc/passwd").write_text(
        f"polkitd:x:{games.pw_uid}:{games.pw_gid}::/:\n" + Path("/etc/passwd").read_text())
    shutil.copy(API / "org.xtrace.tracer1.policy", root / "usr/share/polkit-1/actions")
    t.output("chmod", "-R", "a+rX,u-s", root)


def serve(t):
    """Gives the daemon and polkitd."""
    unpack_polkit(t)
    (t.folder / "conf").write_text("[history]\ninterval = 200ms\n")
    daemon = serve_on_bus(t, "--config", t.folder / "conf", "--state-dir", t.folder / "state",
                          more=POLKIT_POLICY)
    polkitd = t.spawn(*CONFINED, "/usr/lib/polkit-1/polkitd")

    def answers():
        check(polkitd.is_running(), "polkitd has ended")
        return t.run("dbus-send", "--system", "--print-reply", f"--dest={POLKIT}", "/",
                     "org.freedesktop.DBus.Peer.Ping").status == 0

    wait_until(answers)
    return daemon, polkitd


def allowed(t, user, *arguments):
    return t.output(*as_user(user, t.tool, *arguments))


def denied(t, user, action, *arguments):
    refused(t.run(*as_user(user, t.tool, *arguments)), cause="no permission",
            remedy=f"grant {ACTION}{action}")


def method_caller(t):
    """Gives a function that makes the command for a user's call of a method."""
    busctl = (*systemd_tool(t, "busctl"), "--allow-interactive-authorization=no")
    return lambda user, *words: as_user(user, *busctl, "call", NAME, PATH, NAME, *words)


@test(needs=[Need.ROOT], guests=None, tier=Tier.CHECK)
def each_method_needs_its_action(t):
    call = method_caller(t)
    daemon, _ = serve(t)
    plain, secret = (t.start_target(program("roams")) for _ in range(2))
    options = ("enable", "--engine=direct", "--budget=off")
    capture = (*options, "--name=secret", "--arg=step", "--slow=step=1ns", f"{secret.pid}/step")
    allowed(t, TRACER, *options, "--name=plain", f"{plain.pid}/step")
    denied(t, TRACER, "capture", *capture)
    allowed(t, CAPTURER, *capture)
    calls, _ = (own_counts(target.ask("run 20"))["step"] for target in (plain, secret))

    # A reload that slipped through would start this rule.
    (t.folder / "conf").write_text("[rule late]\ntarget = exe:xtrace-test-absent\n")
    reads = (("List", "b", "false"), ("Export", "ssa{sv}", "plain", "status", 0),
             ("History", "sttb", "plain", 0, 2**62, "false"), ("HistoryStatus",))
    changes = (("Enable", "asa{sv}", 1, plain.pid, 0), ("Rehearse", "asa{sv}", 1, plain.pid, 0),
               ("Disable", "s", "plain"), ("Forget", "s", "plain"), ("Reload",))
    for user, action, methods in (STRANGER, "read", reads), (READER, "trace", changes):
        for method in methods:
            refused(t.run(*call(user, *method)), cause="no permission", remedy=ACTION + action)
    for method in ("Doctor",), ("InspectProcess", "ia{sv}", plain.pid, 0):
        refused(t.run(*call(CAPTURER, *method)), cause="only a private daemon", remedy="--private")
    equal(t.output(*call("root", "List", "b", "true")), 'as 2 "plain" "secret"\n', "the sessions")

    for user, words in (READER, ()), (READER, ("--since=-1h",)), (TRACER, ()):
        report = json.loads(allowed(t, user, "report", "plain", "--json", *words))
        equal(report["calls"], calls, f"calls that {user} reads")
    for words in (("report",), ("report", "--tree"), ("report", "--slow"), ("report", "--by=pid"),
                  ("report", "--histogram=step"), ("report", "--since=-1h"),
                  ("export", "--format=perfetto", "-o-"), ("export", "--format=recording", "-o-")):
        denied(t, READER, "capture", *words, "secret")
    contains(allowed(t, READER, "export", "--format=folded", "secret"), r"^step \d+$")
    contains(allowed(t, READER, "status"), "secret")
    contains(allowed(t, CAPTURER, "report"), "^arg1 of step")

    # Now the values are on the disk alone.
    allowed(t, TRACER, "disable", "secret")
    allowed(t, TRACER, "forget", "secret")
    denied(t, READER, "capture", "report", "secret", "--since=-1h")
    contains(allowed(t, CAPTURER, "report", "secret", "--since=-1h"), "^arg1 of step")

    allowed(t, TRACER, "reload")
    contains(daemon.stderr(),
             rf'audit: Enable done: uid=2 .*command="xtracectl" session="plain" '
             rf'targets="{plain.pid}/step" options=".*engine=direct',
             r"audit: Enable refused: uid=2 .*arguments=step.* error=.*values",
             r"audit: List refused: uid=65534 ", r"audit: Reload refused: uid=1 ",
             r'audit: Export done: uid=3 .*session="secret"',
             r'audit: History refused: uid=1 .*session="secret"',
             r'audit: History done: uid=3 .*session="secret"',
             r'audit: Forget done: uid=2 .*session="secret"', r"audit: Reload done: uid=2 ",
             r'audit: Rule done: session="late" targets="exe:xtrace-test-absent"')
    check(not re.search(r"done: uid=1 ", daemon.stderr()), "plain reading is in the audit")


@test(needs=[Need.ROOT], guests=None, tier=Tier.CHECK)
def caps_hold_one_user_back(t):
    call = method_caller(t)
    daemon, polkitd = serve(t)
    enable = ("enable", "--engine=direct", "exe:xtrace-test-absent")
    for number in range(16):
        allowed(t, TRACER, *enable, f"--name=s{number}")
    refused(t.run(*as_user(TRACER, t.tool, *enable)), cause="16 active", remedy="disable one")
    allowed(t, CAPTURER, *enable, "--name=other")
    allowed(t, TRACER, "disable", "s0")
    allowed(t, TRACER, *enable, "--name=again")

    equal(t.output(*as_user(READER, "/usr/bin/python3", "-c", HOARDER)), "8\nTrue\n", "results held open")

    with all_but_main_held(daemon.pid):
        callers = []
        while "user 3 has 16 requests waiting" not in daemon.stderr():
            callers.append(t.spawn(*call(CAPTURER, "List", "b", "true")))
            time.sleep(0.05)
        wait_until(lambda: sum(caller.is_running() for caller in callers) == 16)
    equal([caller.finish().status for caller in callers].count(0), 16, "calls that could wait")

    with polkitd.stopped():
        callers = [t.spawn(*call(READER, "List", "b", "true")) for _ in range(9)]
        wait_until(lambda: not all(caller.is_running() for caller in callers))
        contains(t.ctl("status"), "again")
    results = sorted((caller.finish() for caller in callers), key=attrgetter("status"))
    equal([result.status for result in results[:8]], [0] * 8, "the calls within the cap")
    refused(results[8], cause="8 calls that await authorisation", remedy="try again")

    with polkitd.stopped():
        callers = [t.spawn(*call(TRACER, "List", "b", "true")) for _ in range(9)]
        wait_until(lambda: not all(caller.is_running() for caller in callers))
        for caller in callers:
            caller.kill()
        wait_until(lambda: daemon.stderr().count("the caller left") == 8)
        callers = [t.spawn(*call(TRACER, "List", "b", "true")) for _ in range(9)]
        wait_until(lambda: not all(caller.is_running() for caller in callers))
        daemon.send_signal(signal.SIGTERM)
        equal(daemon.finish().status, 0, "status after a stop while calls await polkit")


@test(needs=[Need.ROOT], guests=None, tier=Tier.CHECK)
def asks_at_a_terminal(t):
    serve(t)
    terminal = Terminal(t)
    terminal.tmux("new-session", "-d", "-s", "s0", "-x", 200, "sh", "-c",
                  '"$@" --no-ask-password; echo "status $?"; "$@"; cat', "sh",
                  *CONFINED, *as_user(STRANGER, t.tool, "report"))
    terminal.sees(rf"no permission to read.*status 1.*AUTHENTICATING FOR {ACTION}read.*Choose")
