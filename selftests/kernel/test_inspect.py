# SPDX-License-Identifier: GPL-2.0
"""inspect and doctor on the running kernel, against ftrace's own list."""
from harness import check, contains, equal, refused
from rig import TRACEFS, case, unload


def functions(rig, *arguments):
    (found,) = rig.t.json("inspect", *arguments)["objects"]
    contains(found["build_id"], "^[0-9a-f]{16,}$")
    return {function["name"]: function for function in found["functions"]}


@case()
def agrees_with_ftrace_and_outlasts_a_reload(rig):
    rig.load("xt_shapes")
    found = functions(rig, "module:xt-shapes")
    listed = rig.t.output("grep", "-F", "[xt_shapes]", TRACEFS / "available_filter_functions")
    names = {name for name in listed.split()[::2] if not name.startswith("__ftrace_invalid")}
    check(names, "ftrace lists nothing")
    equal({name for name in found if found[name]["countable"]}, names, "the countable functions")
    check(all(int(row["address"], 16) < 1 << 32 for row in found.values()), "an address leaks")
    unload("xt_shapes")
    refused(rig.t.try_ctl("inspect", "module:xt_shapes"), cause="not loaded", remedy="modprobe")
    rig.load("xt_many")
    rig.load("xt_shapes")
    again = functions(rig, "module:xt_shapes")
    equal({name: again[name]["address"] for name in names},
          {name: found[name]["address"] for name in names}, "the addresses after a reload")


@case()
def tells_mechanisms_and_reasons(rig):
    found = functions(rig, "kernel", "-f", "vfs_read", "-f", "do_exit", "-f", "ftrace_set_filter")
    equal({name: (row["origin"], row["countable"], row["timable"]) for name, row in found.items()},
          {"vfs_read": ("ftrace", True, True), "do_exit": ("ftrace", True, False),
           "ftrace_set_filter": ("none", False, False)}, "the kernel's functions")
    refused(rig.t.try_ctl("inspect", "kernel", "-f", "vfs_raed"), cause="no function matches",
            remedy="vfs_read")
    refused(rig.t.try_ctl("inspect", "module:ext*"), cause="not the name", remedy="-f")
    contains(rig.t.ctl("inspect", "module:xtrace"), "Not traced: it is part of xtrace")
    rig.load("xt_xray")
    contains(rig.t.ctl("inspect", "module:xt_xray"), r"xray: [1-9]\d* can be counted, [1-9]")
    equal(rig.t.json("doctor")["kernel"]["ok"], True, "the verdict on the kernel")
