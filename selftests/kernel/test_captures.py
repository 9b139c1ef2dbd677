# SPDX-License-Identifier: GPL-2.0
"""Arguments and results that the module captures, against those that are known."""
import os
from pathlib import Path

from harness import BUILD, changed_code_bytes, check, equal, own_counts, wait_until
from rig import case, patched, shapes

OFFSETS = {7: 5, 0x1234_8765_4321: 3}
SEEDS = range(3, 253, 5)  # of programs/values.c
ROUNDS = range(1, 11)  # of programs/special/restless.c
RESTLESS = {"inner": {"arg1": list(ROUNDS), "ret": [3 * n for n in ROUNDS]},
            "last": {"arg1": [4 * n for n in ROUNDS], "ret": [4 * n + 1 for n in ROUNDS]}}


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


@case()
def of_a_patched_process(k):
    target = patched.start(k, "restless")
    patched.enable(k, *patched.targets(target), "--call-sites",
                   *(f"--{what}={name}" for what in ("arg", "ret") for name in RESTLESS))
    target.ask("run")
    k.disable()
    report = k.report("--tree")
    for name, values in RESTLESS.items():
        equal(captured(report[name]), {key: dict.fromkeys(values[key], 1) for key in values}, name)
    # Only inner() is called from a traced function. A tail jump leads to last().
    equal([node["calls"] for node in report.data["nodes"] if "call_site" in node], [len(ROUNDS)],
          "calls with a site")
    equal(changed_code_bytes(target.pid), 0, "changed bytes")


@case(engine=("direct", "kmod"))
def changing_under_threads(k, engine):
    """The target checks its own results, and its signal handler calls the same functions."""
    target = patched.start(k, "restless")
    wanted = [*patched.targets(target), *([] if engine == "direct" else [f"--engine={engine}"])]
    if engine == "direct":
        patched.enable(k, "--name=plain", *wanted)
    else:
        k.enable("--name=plain", *wanted)
    target.ask("spin")
    for number, (name, option, capture) in enumerate(
            [("inner", "--arg", "arg1"), ("last", "--ret", "ret"), ("inner", "--arg", "arg1")]):
        session = f"values{number}"
        k.enable(f"--name={session}", f"{option}={name}", *wanted)
        wait_until(lambda: captured(k.report(session)[name]))
        k.t.ctl("disable", session)
        values = captured(k.report(session)[name])
        equal(list(values), [capture], "captures")
        check(set(values[capture]) <= set(RESTLESS[name][capture]), f"{name}: {values}")
    target.ask("stop")
    said = own_counts(target.ask("run"))
    k.disable()
    report = k.report("plain")
    check(all(report[name]["calls"] >= said[name] > 0 for name in RESTLESS), f"calls: {said}")
    equal([captured(report[name]) for name in RESTLESS], [{}, {}], "the first session's values")
    equal(changed_code_bytes(target.pid), 0, "changed bytes")
    equal(target.finish("run\n").status, 0, "the target's status")
