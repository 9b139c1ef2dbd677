# SPDX-License-Identifier: GPL-2.0
"""The service on a system bus: a dbus-daemon of the test's own, under the shipped policy."""
from harness import (CHECKOUT, Need, contains, counted, own_counts, program, refused, test,
                     wait_until)
from harness.paths import XTRACED

NAME = "org.xtrace.Tracer1"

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
</busconfig>
"""


def send(t, path, method):
    return t.run("dbus-send", "--system", "--print-reply", f"--dest={NAME}", path, method)


def serve_on_bus(t):
    """Afterwards the bus is the only way to the daemon."""
    socket, configuration = t.folder / "bus", t.folder / "bus.conf"
    configuration.write_text(CONFIGURATION.format(
        socket=socket, policy=CHECKOUT / "daemon" / "api" / f"{NAME}.conf"))
    bus = t.spawn("dbus-daemon", "--nofork", "--nosyslog", f"--config-file={configuration}")
    t.wait_for_socket(bus, socket)
    t.spawn(XTRACED, "--system-bus", "--socket", t.socket)
    wait_until(lambda: send(t, "/", "org.freedesktop.DBus.Peer.Ping").status == 0)
    t.socket.unlink()
    del t.env["XTRACE_SOCKET"]


@test(needs=[Need.ROOT])
def serves_root_and_refuses_others(t):
    serve_on_bus(t)
    target = t.start_target(program("workers"))
    t.enable("direct", target.pid, *counted("workers"))
    counts = own_counts(target.ask("run 10"))
    t.report().check_exact(counts)

    t.drop_privileges()
    contains(send(t, "/org/xtrace/Tracer1", "org.freedesktop.DBus.Introspectable.Introspect").stdout,
             f'interface name="{NAME}"')
    for arguments in (["report"], ["disable", "--all"], ["enable", target.pid]):
        refused(t.try_ctl(*arguments), cause="denied|permi|allowed|authori|root", remedy="root|sudo")
