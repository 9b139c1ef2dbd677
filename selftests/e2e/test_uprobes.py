# SPDX-License-Identifier: GPL-2.0
"""Where the kernel's uprobes would harm a target, or miss its calls without a word."""
import shutil
import signal

from harness import (BUILD, MACHINE, TRAP_ENGINES, Need, Tier, changed_code_bytes, check, contains,
                     equal, own, own_counts, program, refused, test, wait_until)
from harness.paths import XTRACED

FICKLE = program("fickle", "gcc-O2")


def notes(t, *session):
    return "\n".join(t.report(*session).data["notes"])


def overwrite_and_run(t, path):
    """The new build has other code at the offsets of the old one's probes."""
    shutil.copyfile(program("fickle", "gcc-O0"), path)
    target = t.start_target(path)
    equal(own_counts(target.ask("run 7")), {"stride": 7}, "calls in the new build")
    return target


@test(engine=TRAP_ENGINES, module=Tier.FULL)
def overwritten_file_loses_its_probes_first(t, engine):
    path = t.copy(FICKLE)
    t.start_daemon()
    for name in ("a", "b"):
        t.enable(engine, "--name", name, f"file:{path}", "-f", "*")
    t.run(path, stdin="run 3\n")
    target = overwrite_and_run(t, path)
    equal(changed_code_bytes(target.pid), 0, "changed bytes")
    for name in ("a", "b"):
        contains(notes(t, name), "opened for writing")
        row = t.report(name)["stride"]
        equal((row["calls"], row["exact"]), (3, False), "the old build's row")
    equal(target.finish().status, 0, "the target's status")


@test(engine=TRAP_ENGINES, tier=Tier.FULL)
def rule_follows_an_overwritten_file(t, engine):
    path, config = t.copy(FICKLE), t.folder / "xtraced.conf"
    config.write_text(f"[rule a]\ntarget = file:{path}\nfunction = *\n"
                      f"engine = {engine}\nbudget = off\n")
    t.wait_for_socket(t.spawn(XTRACED, "--socket", t.socket, "--config", config), t.socket)
    wait_until(lambda: t.report("a").functions)
    target = overwrite_and_run(t, path)
    wait_until(lambda: target.ask("run 1") and t.report("a").counts().get("stride"))
    t.ctl("disable", "--all")
    equal(changed_code_bytes(target.pid), 0, "changed bytes")
    equal(target.finish().status, 0, "the target's status")


@test(needs=[Need.ROOT], tier=Tier.FULL, guests=None)
def file_without_a_lease_is_watched(t):
    path = t.copy(FICKLE)
    t.start_daemon()
    with path.open("ab", buffering=0) as writer:
        t.enable("bpf", f"file:{path}", "-f", "stride")
        contains(notes(t), "grants no lease")
        writer.write(b"more")
        wait_until(lambda: "opened for writing" in notes(t))
    equal(changed_code_bytes(t.start_target(path).pid), 0, "changed bytes")


@test(needs=[Need.ROOT], tier=Tier.CHECK, guests=None)
def return_probes_spare_fibers(t):
    refused(t.try_ctl("record", "--engine=bpf", "--exits=return", "-o", t.folder / "out",
                      *own("fibers")), cause="switches stacks", remedy="exits=site")


@test(needs=[Need.ROOT], tier=Tier.FULL, guests=None)
def return_probes_spare_setjmp(t):
    _, report = t.record("bpf", "--exits=return", "-f", "*setjmp", "--", program("jumps"))
    rows = [row for row in report.functions if row["calls"]]
    check(rows, "setjmp was not counted")
    for row in rows:
        contains(row["untimed"], "return address")


@test(engine=TRAP_ENGINES, tier=Tier.FULL)
def return_probes_go_when_cxx_is_loaded(t, engine):
    t.start_daemon()
    loads, bystander = (t.start_target(program("opens"), "libstdc++.so.6", "exp") for _ in range(2))
    t.enable(engine, "--name", "own", "--exits=return", f"{loads.pid}/main")
    t.enable(engine, "--name", "other", "--exits=return", f"{bystander.pid}/main")
    check(not t.report("own")["main"].get("untimed"), "it was never timed")
    equal(loads.ask(""), "called", "the target's answer")
    for name in ("own", "other"):
        wait_until(lambda: "cannot bear" in (t.report(name)["main"].get("untimed") or ""))


@test(engine=["kmod"], tier=Tier.FULL, timeout=300)
def daemon_killed_amid_a_removal(t, engine):
    daemon = t.start_daemon()
    target = t.start_target(program("many"))
    t.enable(engine, f"{target.pid}/one_of_many_*")
    armed = changed_code_bytes(target.pid)
    t.spawn(t.tool, "disable", "--all")
    wait_until(lambda: changed_code_bytes(target.pid) < armed)
    daemon.send_signal(signal.SIGKILL)
    daemon.finish()
    wait_until(lambda: not changed_code_bytes(target.pid))


if MACHINE == "x86_64":
    @test(needs=[Need.ROOT], tier=Tier.CHECK, guests=None)
    def no_trap_on_a_call_under_a_shadow_stack(t):
        t.env["GLIBC_TUNABLES"] = "glibc.cpu.hwcaps=SHSTK"
        t.env["GMON_OUT_PREFIX"] = str(t.folder / "gmon")
        result = t.try_ctl("record", "--engine=bpf", "-o", t.folder / "out", "-f", "leaf", "--",
                           BUILD / "builds/gcc-fentry-O2")
        contains(result.stderr, "shadow stack")


@test(engine=TRAP_ENGINES, deed=("unprotect", "discard"), module=Tier.FULL)
def missing_breakpoint_is_marked(t, engine, deed):
    t.start_daemon()
    target = t.start_target(FICKLE)
    if deed == "unprotect":
        target.ask(deed)
    t.enable(engine, f"{target.pid}/stride")
    if deed == "discard":
        target.ask(deed)
    target.ask("run 5")
    t.ctl("disable", "--all")
    row = t.report()["stride"]
    equal((row["calls"], row["exact"]), (0, False), "the row")


@test(needs=[Need.ROOT], switches=(0, 1, 2, 3), tier=Tier.FULL)
def counts_outlast_the_main_thread(t, switches):
    t.start_daemon()
    target = t.start_target(FICKLE)
    t.enable("bpf", target.pid, "-f", "stride", "-f", "five")
    target.ask(f"leave {switches}")
    counts = own_counts(target.ask("run 100"))
    t.report().check_exact(counts)


@test(needs=[Need.ROOT, Need.HOST], tier=Tier.FULL, guests=None)
def links_of_an_old_kernel_are_doubted_without_the_main_thread(t):
    t.start_daemon("setarch", "--uname-2.6")
    target = t.start_target(FICKLE)
    t.enable("bpf", f"{target.pid}/stride")
    has_links = "multi-uprobe links" in t.ctl("status", "--json")
    target.ask("leave 0")
    equal(t.report()["stride"]["exact"], not has_links, "exactness")
    target.ask("run 5")
    equal(t.report().counts(), {"stride": 5}, "calls afterwards")


@test(needs=[Need.ROOT], seconds=(-5, 1000), tier=Tier.FULL)
def daemon_in_a_time_namespace(t, seconds):
    # On Linux 6.1 only a child enters the namespace, and its parent can start no thread.
    t.start_daemon("unshare", "--fork", "--kill-child", "--time", f"--monotonic={seconds}")
    target = t.start_target(FICKLE)
    t.enable("bpf", f"{target.pid}/stride")
    counts = own_counts(target.ask("run 100"))
    equal(t.report().counts("timed_calls"), counts, "timed calls")
    t.ctl("disable", "--all")
    t.enable("bpf", f"exe:{t.copy(FICKLE)}", "-f", "stride")
    late = t.start_target(t.folder / FICKLE.name)
    wait_until(lambda: late.ask("run 1") and t.report().counts())
