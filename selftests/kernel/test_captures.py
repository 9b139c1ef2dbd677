# SPDX-License-Identifier: GPL-2.0
"""Arguments and results that the module captures, against those that are known."""
import os
from pathlib import Path

from harness import BUILD, check, equal
from rig import case, shapes

OFFSETS = {7: 5, 0x1234_8765_4321: 3}
SEEDS = range(3, 253, 5)  # of programs/values.c


def captured(function):
    return {each["capture"]: {int(item["value"], 16): item["calls"] for item in each["values"]}
            for each in function.get("captures", [])}


@case()
def of_a_kernel_function(k):
    name, fd = "shmem_file_llseek", os.memfd_create("seeks")
    k.undo.callback(os.close, fd)
    # The second session changes the captures of a probe that is on.
    k.enable(f"kernel/{name}", "--name=plain")
    k.enable(f"kernel/{name}", "--name=values", f"--arg={name}=2,3", f"--ret={name}")
    for offset, times in OFFSETS.items():
        for _ in range(times):
            os.lseek(fd, offset, os.SEEK_SET)
    values = captured(k.report("values")[name])
    # Python seeks in its own files too.
    for capture in ("arg2", "ret"):
        equal({offset: values[capture].get(offset) for offset in OFFSETS}, OFFSETS, capture)
    check(values["arg3"][os.SEEK_SET] >= sum(OFFSETS.values()), f"arg3: {values}")
    equal(captured(k.report("plain")[name]), {}, "the other session's values")


@case()
def of_kernel_callers(k):
    k.load(shapes.NAME)
    k.enable(f"module:{shapes.NAME}/shape_branch", f"module:{shapes.NAME}/shape_leaf",
             "--call-sites")
    shapes.run(tree=4)
    nodes = k.report("--tree").data["nodes"]
    sites = {node["call_site"]: node["calls"] for node in nodes if "call_site" in node}
    equal(list(sites.values()), [4, 4], "calls from the two places in shape_branch")


@case()
def at_sleds(k):
    k.load("xt_xray")
    k.enable("module:xt_xray/sled_recurse", "--arg=sled_recurse")
    Path("/sys/module/xt_xray/parameters/run").write_text("2")
    equal(captured(k.report()["sled_recurse"]), {"arg1": dict.fromkeys(range(1, 11), 2)}, "values")


@case(exits=("site", "return"))
def of_a_process(k, exits):
    k.daemon()
    _, report = k.t.record("kmod", f"--exits={exits}", "--arg=modest", "--ret=modest", "--",
                           BUILD / "programs/clang/values")
    function = report["modest"]
    equal({each["capture"]: each["calls"] for each in function["captures"]},
          {"arg1": len(SEEDS), "ret": len(SEEDS)}, "captured calls")
    values = captured(function)
    check(values["arg1"] and set(values["arg1"]) <= set(SEEDS), f"arguments: {values}")
    check(values["ret"] and set(values["ret"]) <= {n + 1 for n in SEEDS}, f"results: {values}")
