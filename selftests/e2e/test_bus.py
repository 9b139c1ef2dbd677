# SPDX-License-Identifier: GPL-2.0
"""The service on a system bus: a dbus-daemon of the test's own, under the shipped policy."""
from xml.etree import ElementTree

from harness import CHECKOUT, Need, counted, equal, own_counts, program, refused, test, wait_until
from harness.paths import XTRACECTL, XTRACED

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


def serve_on_bus(t, *options, more=""):
    """Afterwards the bus is the only way to the daemon."""
    socket, configuration = t.folder / "bus", t.folder / "bus.conf"
    configuration.write_text(CONFIGURATION.format(
        socket=socket, more=more, policy=API / f"{NAME}.conf"))
    bus = t.spawn("dbus-daemon", "--nofork", "--nosyslog", f"--config-file={configuration}")
    t.wait_for_socket(bus, socket)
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
