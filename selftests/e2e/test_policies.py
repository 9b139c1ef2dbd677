# SPDX-License-Identifier: GPL-2.0
"""Processes under a policy that punishes or forbids what a tracer does."""
from harness import (ENGINES, TRAP_ENGINES, Need, Tier, changed_code_bytes, check, contains, counted,
                     equal, own, own_counts, program, refused, test)
from harness.running_kernel import need_mdwe

BOTH = ("clang", "gcc-O2")
CHORE = counted("confined")

WRITE_XOR_EXECUTE = ("wx_filter", "mdwe")


def start_confined(t, policy, build="gcc-O2"):
    if policy == "mdwe":
        need_mdwe()
    t.start_daemon()
    target = t.start_target(program("confined", build), policy)
    equal(target.ask("confine"), "confined", "the target's answer")
    return target


def check_lives(target):
    equal(changed_code_bytes(target.pid), 0, "changed bytes")
    equal(own_counts(target.ask("run") + target.ask("fork")), {"chore": 20}, "calls afterwards")
    equal(target.finish().status, 0, "the target's status")


def check_traced(t, engine, target):
    t.enable(engine, target.pid, *CHORE)
    counts = own_counts(target.ask("run"))
    target.ask("fork")
    t.ctl("disable", "--all")
    t.report().check_exact(counts)
    t.report().check_all_timed()
    check_lives(target)


def record_script(t, engine, policy, build, script):
    result = t.try_ctl("record", f"--engine={engine}", "--budget=off", "-o", "out",
                       *own("confined", build), policy, stdin="\n".join([*script.split(), ""]))
    equal(result.status, 0, "status")
    return own_counts(result.stdout), t.report("-i", "out")


@test(build=BOTH, guests=None)
def direct_steps_aside_for_a_killing_filter(t, build):
    """Unless the module can patch the sites, which takes no system call of the target's."""
    target = start_confined(t, "killing", build)
    if build == "clang" and Need.MODULE.is_met():
        check_traced(t, "direct", target)
        return
    refused(t.try_ctl("enable", "--engine=direct", target.pid, *CHORE),
            cause="seccomp", remedy="bpf|kmod")
    check_lives(target)


@test(engine=TRAP_ENGINES, module=Tier.FULL)
def traps_work_under_a_killing_filter(t, engine):
    check_traced(t, engine, start_confined(t, "killing"))


@test(needs=[Need.ROOT], guests=Tier.CHECK)
def auto_finds_a_way_under_a_killing_filter(t):
    check_traced(t, "auto", start_confined(t, "killing", "clang"))


@test(build=BOTH, guests=None)
def killing_filter_after_attach(t, build):
    """Taking the patches out needs nothing of the process."""
    t.start_daemon()
    target = t.start_target(program("confined", build), "killing")
    t.enable("direct", target.pid, *CHORE)
    target.ask("confine")
    counts = own_counts(target.ask("run"))
    target.ask("fork")
    t.ctl("disable", "--all")
    t.report().check_exact(counts)
    check_lives(target)


@test(engine=ENGINES, build=BOTH, guests=None, module=Tier.FULL)
def killing_filter_after_a_launch(t, engine, build):
    """A child that cannot be given counters of its own is missed, and the report says so."""
    counts, report = record_script(t, engine, "killing", build, "run confine run fork run")
    equal(counts, {"chore": 40}, "the program's own counts")
    if report.counts() != counts:
        equal((engine, report.counts()), ("direct", {"chore": 30}), "calls without the child's")
        contains("\n".join(report.data["notes"]), "seccomp")
        check(not report["chore"]["exact"], "a short count is marked exact")


@test(engine=("direct", "bpf"), policy=WRITE_XOR_EXECUTE, build=BOTH, needs=[Need.ROOT], guests=None)
def attach_under_write_xor_execute(t, engine, policy, build):
    check_traced(t, engine, start_confined(t, policy, build))


@test(policy=WRITE_XOR_EXECUTE, build=BOTH, needs=[Need.ROOT], guests=None)
def launch_under_write_xor_execute(t, policy, build):
    if policy == "mdwe":
        need_mdwe()
    counts, report = record_script(t, "direct", policy, build, "confine exec run fork")
    report.check_exact(counts)


@test(guests=None)
def launch_without_ptrace(t):
    result = t.run(program("confined"), "no_ptrace", t.tool, "record", *own("jumps"))
    refused(result, cause="ptrace", remedy="container|policy|allow")


@test(guests=None, obstacle=("no_ptrace", "undumpable"))
def attach_without_ptrace(t, obstacle):
    confined = t.copy(program("confined"))
    t.drop_privileges()
    t.start_daemon(*([confined, obstacle] if obstacle == "no_ptrace" else []))
    target = t.start_target(confined, "undumpable")
    if obstacle == "undumpable":
        target.ask("confine")
    refused(t.try_ctl("enable", "--engine=direct", target.pid, *CHORE),
            cause="ptrace|permi|privilege", remedy="root|CAP_SYS_PTRACE|policy")
    equal(target.finish("run\n").status, 0, "the target's status")
