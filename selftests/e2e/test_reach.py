# SPDX-License-Identifier: GPL-2.0
"""Stubs for code that is larger than a jump is long, and for code under BTI and signed returns."""
import re

from harness import (GUARDED_BUILDS, changed_code_bytes, check, equal, own, own_counts, program,
                     test)

ROUNDS = 50

# No linker makes an x86-64 program whose code its own jumps cannot span.
FAR_BUILDS = GUARDED_BUILDS[1:]


@test(build=FAR_BUILDS)
def far_text(t, build):
    t.start_daemon()
    target = t.start_target(program("far", build))
    t.enable("direct", target.pid, "-f", "low", "-f", "middle", "-f", "high")
    counts = own_counts(target.ask("run"))
    t.ctl("disable", "--all")
    report = t.report()
    equal(report.counts(), {name: counts[name] for name in ("low", "high")},
          f"calls, with {report.data['skipped']} skipped")
    (skipped,) = report.data["skipped"]
    equal(skipped["name"], "middle", "skipped")
    check(re.search("no free address space.*--engine=bpf", skipped["reason"]), skipped["reason"])
    equal(changed_code_bytes(target.pid), 0, "changed bytes")
    equal(target.finish("run\n").status, 0, "the target's status")


@test(build=GUARDED_BUILDS)
def guarded_code(t, build):
    """A return address lies in its caller only once the signature is off."""
    _, report = t.record("direct", "--call-sites", "--root", "handle_get", *own("serves", build),
                         ROUNDS, 0)
    report.check_all_timed()
    root, first, second = sorted((node.get("call_site", 0), node["calls"])
                                 for node in report.data["nodes"])
    check(root[0] == 0 < first[0] < second[0], f"call sites {root}, {first} and {second}")
    equal((first[1], second[1]), (root[1], root[1]), "calls")
