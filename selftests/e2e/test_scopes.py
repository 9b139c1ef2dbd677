# SPDX-License-Identifier: GPL-2.0
"""Finding processes and libraries: those that are there, and those that come later."""
import os
import shutil
import sys
from pathlib import Path

from harness import (BUILD, ENGINES, TRAP_ENGINES, Need, Tier, check, contains, equal,
                     equal_counts, mappings, own_counts, program, refused, test, thread_states,
                     wait_until)

TWIN_A, TWIN_B = (BUILD / "programs" / "twins" / f"twin_{letter}.so" for letter in "ab")
# Each case of the module costs seconds in a guest, so most of them wait for the full tier.
HOSTED = ("direct", "bpf")

# clone3 with set_tid. Setting ns_last_pid would hand the pid to any thread that starts first.
RUN_WITH_PID = """
import ctypes, os, signal, sys
pid = ctypes.c_int(int(sys.argv[1]))
arguments = (ctypes.c_uint64 * 10)(0, 0, 0, 0, signal.SIGCHLD, 0, 0, 0, ctypes.addressof(pid), 1)
if ctypes.CDLL(None).syscall(435, arguments, ctypes.c_size_t(ctypes.sizeof(arguments))) == 0:
    os.execv(sys.argv[2], sys.argv[2:])
os.wait()
"""


def on_every_engine(body):
    return test(engine=["kmod"], tier=Tier.FULL)(test(engine=HOSTED)(body))


def own_copy(t, suffix=""):
    """No other process has this name, which is longer than the kernel's 15 bytes."""
    return Path(shutil.copy(program("roams"), t.folder / f"{t.folder.name}{suffix}"))


def total(t, name):
    return t.report().counts().get(name, 0)


def await_tracing(t, target, command="run", name="step"):
    before = total(t, name)
    wait_until(lambda: target.ask(f"{command} 1") and total(t, name) > before)


def check_adds(t, target, command="run", *, counted=True):
    """The session grows by just what the target says that it did."""
    before = t.report().counts()
    said = own_counts(target.ask(f"{command} 100"))
    added = {name: calls - before.get(name, 0) for name, calls in t.report().counts().items()}
    if counted:
        equal_counts(added, said)
    else:
        check(not any(added.values()), f"calls from outside the scope: {added}")


@test(engine=ENGINES)
def exe_present_and_future(t, engine):
    t.start_daemon()
    path = own_copy(t)
    first, second = t.start_target(path), t.start_target(path)
    t.enable(engine, f"exe:{path.name}/step")
    stranger = t.start_target(own_copy(t, "-other"))
    stranger.ask("run 7")
    counts = own_counts(first.ask("run 10") + second.ask("run 20"))
    t.report().check_exact(counts)

    later = t.start_target(path)
    await_tracing(t, later)
    check_adds(t, later)
    equal(t.report()["step"]["exact"], False, "exact after a late attach")


@on_every_engine
def exe_waits_for_its_first_process(t, engine):
    t.start_daemon()
    path = own_copy(t)
    t.enable(engine, f"exe:{path}", "-f", "step")
    contains(t.ctl("status"), "no process yet")
    for _ in range(2):
        target = t.start_target(path)
        await_tracing(t, target)
        check_adds(t, target)
        equal(target.finish().status, 0, "the target's status")


@test(guests=None, tier=Tier.CHECK)
def a_pool_that_wakes_at_once_is_timed(t):
    """Rings of the largest size would reach the daemon's cap at 64 processes."""
    t.start_daemon()
    path = own_copy(t)
    pool = [t.start_target(path) for _ in range(100)]
    t.enable("direct", f"exe:{path.name}/step")
    for calls in (1000, 2000):
        for target in pool:
            target.ask("run 10")
        equal(t.report()["step"]["timed_calls"], calls, "timed calls")


@on_every_engine
def process_that_came_and_went(t, engine):
    daemon, path = t.start_daemon(), own_copy(t)
    target = t.start_target(path)
    t.enable(engine, f"exe:{path.name}/step")
    counts = own_counts(target.ask("run 10"))
    with daemon.stopped():
        t.run(path, stdin="run 5\n")
    equal_counts(t.report().counts(), counts)
    equal(t.report()["step"]["exact"], False, "exact")


@on_every_engine
def children_present_and_future(t, engine):
    t.start_daemon()
    target = t.start_target(program("roams"))
    target.ask("fork")
    t.enable(engine, "--children", f"{target.pid}/step")
    counts = own_counts(target.ask("run 10"))
    t.report().check_exact(counts)
    target.ask("fork")
    await_tracing(t, target)
    check_adds(t, target)
    check_adds(t, t.start_target(program("roams")), counted=False)
    equal(t.report()["step"]["exact"], False, "exact after a late attach")
    equal(target.finish().status, 0, "the target's status")
    wait_until(lambda: not t.report().data["active"])


@on_every_engine
def vfork_child_is_left_alone(t, engine):
    t.start_daemon()
    target = t.start_target(program("roams"))
    t.enable(engine, "--children", f"{target.pid}/step")
    target.ask("vfork")
    for _ in range(10):
        equal(t.report().data["processes"], 1, "processes")
    target.ask("")
    check_adds(t, target)


@on_every_engine
def pid_is_traced_on_after_exec(t, engine):
    t.start_daemon()
    target = t.start_target(program("roams"))
    t.enable(engine, f"{target.pid}/step")
    target.ask("run 10")
    target.ask(f"exec {own_copy(t)}")
    await_tracing(t, target)
    check_adds(t, target)
    rows = [row for row in t.report().functions if row["calls"]]  # libc has a step() too
    equal([row["exact"] for row in sorted(rows, key=lambda row: int(row["calls"]))], [True, False],
          "exact, in the old program and the new")


def swap_libraries(t, engine):
    target = t.start_target(t.copy(program("roams")))
    first, second = t.copy(TWIN_A), t.copy(TWIN_B)
    t.enable(engine, target.pid, "-f", "step", "-f", "twin_*")
    addresses = []
    for library in (first, second, second, first):
        addresses.append(target.ask(f"open {library}"))
        await_tracing(t, target, "call", library.stem)
        check_adds(t, target, "call")
    equal(addresses[0], addresses[1], "the address of the second library")
    equal({row["name"]: row["exact"] for row in t.report().functions},
          {"step": True, "twin_a": False, "twin_b": False}, "exact")


@test(engine=ENGINES)
def libraries_come_and_go(t, engine):
    t.start_daemon()
    swap_libraries(t, engine)


@test()
def ordinary_user_polls(t):
    t.drop_privileges()
    t.wait_for_socket(t.spawn(t.folder / "xtraced", "--socket", t.socket), t.socket)
    swap_libraries(t, "direct")
    path = own_copy(t)
    t.enable("direct", f"exe:{path.name}/step")
    target = t.start_target(path)
    await_tracing(t, target)
    check_adds(t, target)


@test(engine=HOSTED, tier=Tier.CHECK, guests=None)
def nothing_grows_with_reloads(t, engine):
    daemon = t.start_daemon()
    target = t.start_target(program("roams"))
    target.ask(f"open {TWIN_A}")
    t.enable(engine, f"{target.pid}/twin_*")
    sizes = []
    for _ in range(2):
        for library in (TWIN_B, TWIN_A):
            target.ask(f"open {library}")
            target.ask("churn 500")
        await_tracing(t, target, "call", "twin_a")
        check_adds(t, target, "call")
        held = [os.readlink(link) for link in Path(f"/proc/{daemon.pid}/fd").glob("*")
                if link.exists()]
        sizes.append((sum("twin_" in path for path in held), len(mappings(target.pid))))
    equal(sizes[1], sizes[0], "the daemon's libraries and the target's mappings")


@on_every_engine
def threads_and_exit_in_mid_call(t, engine):
    t.start_daemon()
    path = own_copy(t)
    target = t.start_target(path)
    t.enable(engine, f"exe:{path.name}/step")
    counts = own_counts(target.ask("threads 2000"))
    equal(target.finish("die\n").status, 0, "the target's status")
    report = t.report()
    report.check_exact({"step": counts["step"] + 1})
    check(report["step"]["timed_calls"] <= counts["step"], "a call that never ended was timed")


@on_every_engine
def main_thread_has_exited(t, engine):
    t.start_daemon()
    path = own_copy(t)
    target = t.start_target(path)
    target.ask("behead")
    wait_until(lambda: "Z" in thread_states(target.pid))
    t.enable(engine, f"exe:{path.name}/step")
    counts = own_counts(target.ask("run 100"))
    equal_counts(t.report().counts(), counts)
    later = own_counts(target.ask("threads 2000"))
    t.report().check_exact({"step": counts["step"] + later["step"]})


@on_every_engine
def replaced_program(t, engine):
    t.start_daemon()
    path = own_copy(t)
    target = t.start_target(path)
    path.unlink()
    shutil.copy(program("workers"), path)
    t.enable(engine, f"exe:{path.name}/step")
    check_adds(t, target)


@test(engine=ENGINES, needs=[Need.GUEST], tier=Tier.CHECK)
def container_on_overlayfs(t, engine):
    t.start_daemon()
    name = own_copy(t).name
    script = ("mkdir layers && mount -t tmpfs none layers && cd layers && mkdir low up work top"
              f" && cp ../{name} low"
              " && mount -t overlay none -o lowerdir=low,upperdir=up,workdir=work top"
              f" && exec top/{name}")
    target = t.start_target("unshare", "--mount", "--pid", "--fork", "sh", "-c", script)
    pid = Path(f"/proc/{target.pid}/task/{target.pid}/children").read_text().strip()
    t.enable(engine, f"{pid}/step")
    counts = own_counts(target.ask("threads 10"))
    t.report().check_exact(counts)


@test(engine=["direct", "kmod"], needs=[Need.GUEST], tier=Tier.CHECK)
def cgroup_members_move(t, engine):
    t.start_daemon()
    top = Path("/sys/fs/cgroup")
    inner = top / t.folder.name / "inner"
    inner.mkdir(parents=True)
    first, second = t.start_target(program("roams")), t.start_target(program("roams"))
    (inner / "cgroup.procs").write_text(str(first.pid))
    t.enable(engine, f"cgroup:/{t.folder.name}", "-f", "step")
    second.ask("run 3")
    counts = own_counts(first.ask("run 10"))
    t.report().check_exact(counts)

    (inner / "cgroup.procs").write_text(str(second.pid))
    (top / "cgroup.procs").write_text(str(first.pid))
    await_tracing(t, second)
    check_adds(t, second)
    check_adds(t, first, counted=False)
    equal(t.report()["step"]["exact"], False, "exact after moves")


@test(engine=["bpf"], needs=[Need.GUEST], tier=Tier.CHECK)
def reused_pid_is_not_traced(t, engine):
    t.start_daemon()
    first, keeper = t.start_target(program("roams")), t.start_target(program("roams"))
    t.enable(engine, first.pid, keeper.pid, "-f", "step")
    counts = own_counts(first.ask("run 10"))
    first.finish()
    second = t.start_target(sys.executable, "-ISc", RUN_WITH_PID, first.pid, program("roams"))
    equal(os.readlink(f"/proc/{first.pid}/exe"), str(program("roams")), "the pid's new program")
    check_adds(t, second, counted=False)
    t.report().check_exact(counts)


@test(engine=TRAP_ENGINES)
def file_is_exact_from_the_first_call(t, engine):
    t.start_daemon()
    library = t.copy(TWIN_A)
    t.enable(engine, f"file:{library}", "-f", "twin_*")
    said = "".join(t.run(program("roams"), stdin=f"open {library}\ncall {calls}\n").stdout
                   for calls in (10, 20))
    t.report().check_exact(own_counts(said))
    equal_counts(t.report().counts("timed_calls"), own_counts(said))


@test(needs=[Need.ROOT])
def one_engine_per_file(t):
    t.start_daemon()
    path = own_copy(t)
    target = t.start_target(path)
    wide, narrow = ("bpf", f"file:{path}", "-f", "step"), ("direct", f"{target.pid}/step")
    for first, (engine, *second) in ((narrow, wide), (wide, narrow)):
        if first is wide:
            t.ctl("disable", "--all")
        t.enable(*first)
        refused(t.try_ctl("enable", f"--engine={engine}", *second),
                cause=f"{first[0]} engine is already tracing", remedy="disable")
        check_adds(t, target)
    t.enable("direct", f"exe:{path.name}/step")
    contains(t.ctl("status"), f"process {target.pid} is not traced.*bpf engine")


@test()
def wrong_targets(t):
    t.start_daemon()
    file = f"file:{own_copy(t)}"
    for arguments, cause, remedy in (
        (["nginx/ngx_*"], "not a target", "exe:nginx"),
        (["exe:"], "names no program", "exe:nginx"),
        (["cgroup:/a/../b"], "control group", "cgroup"),
        (["file:libfoo.so"], "names no file", "absolute"),
        ([f"file:{t.folder}/none"], "cannot find", "-f"),
        ([file, "--engine=direct"], "direct engine cannot", "bpf"),
        ([file, "--exits=return"], "return probe", "exits=site"),
        ([file, f"exe:{t.folder.name}"], "mixed", "their own"),
        (["--children", f"exe:{t.folder.name}"], "does not apply", "pid"),
    ):
        refused(t.try_ctl("enable", *arguments), cause=cause, remedy=remedy)
