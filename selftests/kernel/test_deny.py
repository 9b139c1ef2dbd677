# SPDX-License-Identifier: GPL-2.0
"""The host's "deny", for each kind of target: by name, within a wider target, and at a reload."""
import os
import shutil
from pathlib import Path

from harness import Skip, Tier, contains, equal, program, refused
from harness.paths import GUEST, XTRACED
from rig import case, shapes


@case(tier=Tier.FULL)
def every_kind_of_target(k):
    if GUEST is None:
        raise Skip("makes control groups, which only a guest may")
    t, conf = k.t, k.t.folder / "conf"

    def deny(*targets):
        conf.write_text("[host]\n" + "".join(f"deny = {target}\n" for target in targets))
        t.ctl("reload")

    def refuses(*targets):
        for target in targets:
            refused(t.try_ctl("enable", target), cause="the host denies", remedy="xtraced.conf")

    def called(name):
        return {function: calls for function, calls in t.report(name).counts().items() if calls}

    conf.touch()
    t.wait_for_socket(t.spawn(XTRACED, "--socket", t.socket, "--config", conf), t.socket)
    k.load(shapes.NAME)
    t.enable("kmod", "--name=early", shapes.TARGET)
    shapes.run(tree=1)
    deny(f"module:{shapes.NAME}/shape_leaf", "kernel/*sys_getppid")
    refuses(f"module:{shapes.NAME}/shape_leaf", "kernel/shape_leaf", "kernel/*sys_getppid")
    contains(t.enable("kmod", "--name=wide", shapes.TARGET, "kernel/*sys_getp[pg]id") +
             t.ctl("status", "wide"), "the host denies")
    shapes.run(tree=2)
    os.getppid()
    os.getpgid(0)
    equal(called("early"), {"shape_root": 3, "shape_branch": 3, "shape_leaf": 3}, "calls")
    equal({name.rpartition("_")[2] for name in called("wide")}, {"root", "branch", "getpgid"},
          "functions of a wider target")
    deny("module:xt-sh*")
    refuses(shapes.TARGET, "kernel/shape_root")
    shapes.run(tree=4)
    equal(called("early")["shape_root"], 3, "calls in a module that is denied now")
    deny("kernel")
    refuses(shapes.TARGET, "kernel/*sys_getpgid")
    t.ctl("disable", "--all")

    path = Path(shutil.copy(program("roams"), t.folder / t.folder.name))
    unit = Path("/sys/fs/cgroup/xt-deny.slice/xt-deny.service")
    unit.mkdir(parents=True)
    k.undo.callback(unit.parent.rmdir)
    k.undo.callback(unit.rmdir)
    inside, outside = t.start_target(path), t.start_target(path)
    k.undo.callback(inside.kill)
    (unit / "cgroup.procs").write_text(str(inside.pid))
    for denial in "unit:xt-deny", f"cgroup:{unit.parent}":
        deny(denial)
        refuses(inside.pid, denial, f"cgroup:{unit}", f"file:{path}")
        t.enable("direct", "--name=all", f"exe:{path.name}/step")
        inside.ask("run 10")
        outside.ask("run 1")
        equal(called("all"), {"step": 1}, f"calls beside {denial}")
        t.ctl("disable", "all")
        t.ctl("forget", "all")

    deny()
    t.enable("kmod", "--name=file", "--function=step", f"file:{path}")
    outside.ask("run 1")
    deny(f"file:{t.folder}")
    refuses(f"file:{path}", f"exe:{path}")
    # The C library has a step() too, so something is left to trace.
    t.enable("kmod", "--name=pid", f"{outside.pid}/step")
    outside.ask("run 10")
    equal(called("pid"), {}, "calls in a denied file, reached through a process")
    equal(called("file"), {"step": 1}, "calls in a file that is denied now")
