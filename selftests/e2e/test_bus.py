# SPDX-License-Identifier: GPL-2.0
"""The service on a system bus: a dbus-daemon of the test's own, under the shipped policy."""
import os
import re
import signal
import socket
from xml.etree import ElementTree

from harness import (CHECKOUT, Need, Tier, check, contains, counted, equal, own_counts, program, refused,
                     test, wait_until)
from harness.paths import XTRACECTL, XTRACED
from test_top import Terminal
from test_verbs import freeze_parsers, on_terminal

NAME = "org.xtrace.Tracer1"
PATH = "/org/xtrace/Tracer1"
API = CHECKOUT / "daemon" / "api"

# Like a real system bus, it forbids owning names and calling methods unless a policy allows it.
CONFIGURATION = """<busconfig>
  <type>system</type>
  <listen>unix:path={socket}</listen>
  <auth>EXTERNAL</auth>
  <policy context="default">
    <allow user="*"/>
    <allow send_destination="org.freedesktop.DBus"/>
    <allow send_type="signal"/>
    <allow send_requested_reply="true" send_type="method_return"/>
    <allow send_requested_reply="true" send_type="error"/>
    <allow receive_sender="*"/>
  </policy>
  <include>{policy}</include>
  {more}
</busconfig>
"""


def send(t, path, method):
    return t.run("dbus-send", "--system", "--print-reply", f"--dest={NAME}", path, method)


def start_bus(t, more=""):
    path, configuration = t.folder / "bus", t.folder / "bus.conf"
    configuration.write_text(CONFIGURATION.format(
        socket=path, more=more, policy=API / f"{NAME}.conf"))
    bus = t.spawn("dbus-daemon", "--nofork", "--nosyslog", f"--config-file={configuration}")
    t.wait_for_socket(bus, path)
    return bus


def serve_on_bus(t, *options, more=""):
    start_bus(t, more)
    return start_service(t, *options)


def start_service(t, *options):
    """Afterwards the bus is the only way to the daemon."""
    daemon = t.spawn(XTRACED, "--system-bus", "--socket", t.socket, *options)
    wait_until(lambda: send(t, "/", "org.freedesktop.DBus.Peer.Ping").status == 0)
    t.socket.unlink()
    # Without --system-bus, the tool would try the machine's own socket first.
    t.tool = t.folder / "on-bus"
    t.tool.write_text(f'#!/bin/sh\nexec {t.copy(XTRACECTL)} --system-bus "$@"\n')
    t.tool.chmod(0o755)
    t.copy(XTRACED)
    return daemon


def as_user(user, *argv):
    return ("setpriv", f"--reuid={user}", "--regid=65534", "--clear-groups", *argv)


def interface(text):
    found, = ElementTree.fromstring(text).findall(f"interface[@name='{NAME}']")
    return [(element.tag, element.attrib) for element in found.iter()]


@test(needs=[Need.ROOT])
def serves_root_and_refuses_others(t):
    serve_on_bus(t)
    target = t.start_target(program("workers"))
    t.enable("direct", target.pid, *counted("workers"))
    counts = own_counts(target.ask("run 10"))
    t.report().check_exact(counts)

    described = t.output(*as_user("nobody", "dbus-send", "--system", "--print-reply=literal",
                                  f"--dest={NAME}", PATH,
                                  "org.freedesktop.DBus.Introspectable.Introspect"))
    equal(interface(described.strip()), interface((API / f"{NAME}.xml").read_text()),
          "the introspection, against the file that is installed")
    for arguments in (["report"], ["disable", "--all"], ["enable", target.pid], ["reload"]):
        refused(t.run(*as_user("nobody", t.tool, *arguments)), cause="polkit is not running",
                remedy="root")


@test(needs=[Need.ROOT], guests=None, tier=Tier.CHECK)
def comes_back_with_the_bus(t):
    """One that never answers comes first. The next gives root's unique name to another user."""
    bus = start_bus(t)
    (t.folder / "conf").touch()
    daemon = start_service(t, "--config", t.folder / "conf")
    target = t.start_target(program("workers"))
    t.enable("direct", target.pid, *counted("workers"))
    status = ("dbus-send", "--system", "--print-reply", f"--dest={NAME}", PATH, f"{NAME}.HistoryStatus")
    roots = int(re.findall(r"destination=:1\.(\d+)", t.output(*status))[0])
    bus.kill()
    wait_until(lambda: "the system bus has gone" in daemon.stderr())
    counts = own_counts(target.ask("run 10"))
    (t.folder / "bus").unlink()
    with socket.create_server(str(t.folder / "bus"), family=socket.AF_UNIX) as mute, mute.accept()[0]:
        daemon.send_signal(signal.SIGHUP)
        wait_until(lambda: "SIGHUP" in daemon.stderr())
    start_bus(t)
    wait_until(lambda: "the system bus is back" in daemon.stderr())
    for _ in range(roots):
        contains(t.run(*as_user("nobody", *status)).stderr, "polkit is not running")
    t.report().check_exact(counts)


@test(needs=[Need.ROOT, Need.ALONE], guests=None, tier=Tier.CHECK)
def a_stopped_service_stays_stopped(t):
    started = t.folder / "started"
    start_bus(t, f"<servicedir>{t.folder}</servicedir>")
    daemon = start_service(t)
    (t.folder / f"{NAME}.service").write_text(
        f"[D-BUS Service]\nName={NAME}\nExec=/bin/sh -c 'touch {started}; exit 1'\n")
    t.enable("direct", t.start_target(program("workers")).pid, *counted("workers"))
    terminal = Terminal(t)
    terminal.top()
    terminal.sees("workers")
    daemon.send_signal(signal.SIGTERM)
    contains(terminal.ends(1), "xtraced (ended|is stopping)")
    equal(t.json("doctor")["service"]["ok"], False, "what doctor says of the service")
    t.ctl("reset")
    contains(t.output(*as_user("nobody", t.tool, "reset")), "Only this user's")
    check(not started.exists(), "the bus has started the service")
    refused(t.try_ctl("status"), cause="not running", remedy="start xtraced")
    check(started.exists(), "status has not had the bus start the service")


@test(needs=[Need.ROOT], guests=None)
def progress_comes_only_from_the_daemon(t):
    daemon = serve_on_bus(t)
    target = t.start_target(program("workers"))
    parsers = freeze_parsers(t, daemon, target)
    for text in on_terminal(t, "enable", "--engine=direct", f"{target.pid}/parse_body"):
        if "reading" in text and parsers:
            names = t.output("dbus-send", "--system", "--print-reply", "--dest=org.freedesktop.DBus",
                             "/", "org.freedesktop.DBus.ListNames")
            for name in re.findall(r'"(:[\d.]+)"', names):
                t.output(*as_user("nobody", "dbus-send", "--system", "--type=signal", f"--dest={name}",
                                  PATH, f"{NAME}.Progress", "string:stranger"))
            while parsers:
                os.kill(parsers.pop(), signal.SIGCONT)
    contains(text, "reading workers", "1 function")
    check("stranger" not in text, f"another user wrote on the terminal: {text!r}")
