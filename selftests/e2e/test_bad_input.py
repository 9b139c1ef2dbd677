# SPDX-License-Identifier: GPL-2.0
"""Each bad input gets its cause, a remedy and a failing status, and changes nothing."""
import os
import sqlite3
from pathlib import Path

from harness import (ENGINES, TRAP_ENGINES, Need, changed_code_bytes, check, equal, program,
                     refused, test)

EARLIER = b"an earlier recording"


def refuse_enable(t, target, *arguments, cause, remedy):
    refused(t.try_ctl("enable", *arguments), cause=cause, remedy=remedy)
    equal(changed_code_bytes(target.pid), 0, "changed bytes")
    check(t.try_ctl("report").status, "a session was left behind")


def refuse_record(t, *arguments, cause, remedy):
    """The command does not run, and the folder of the output stays as it was."""
    folder = t.folder / "output"
    folder.mkdir(exist_ok=True)
    folder.chmod(0o777)
    (folder / "out").write_bytes(EARLIER)
    (folder / "out").chmod(0o666)
    refused(t.try_ctl("record", "-o", folder / "out", *arguments), cause=cause, remedy=remedy)
    equal({path.name: path.read_bytes() for path in folder.iterdir()}, {"out": EARLIER}, "output")


def executable(t, name, contents):
    path = t.folder / name
    path.write_bytes(contents)
    path.chmod(0o755)
    return path


def unused_pid():
    """The kernel hands out only numbers below this one."""
    return int(Path("/proc/sys/kernel/pid_max").read_text())


@test(guests=None)
def no_such_pid(t):
    t.start_daemon()
    refused(t.try_ctl("enable", "--engine=direct", unused_pid()),
            cause=f"no (such )?process.*{unused_pid()}|{unused_pid()}.*(no such|not)",
            remedy=r"\bps\b|pgrep|pidof")


@test(guests=None)
def bad_kernel_targets(t):
    t.start_daemon()
    for arguments, cause, remedy in (
        (["kernel"], "names no function", r"kernel/vfs_\*"),
        (["kernel/"], "is empty", "glob"),
        (["module:"], "names no module", "lsmod"),
        (["module:ext*"], "names no module", "lsmod"),
        (["module:" + "x" * 56], "names no module", "lsmod"),
        (["modul:ext4"], "not a target", "module:NAME"),
        (["--children", "vfs_read"], "does not apply", "leave it out"),
        (["--engine=bpf", "nginx"], "kernel target.*bpf engine", "kmod.*exe:nginx"),
        (["--engine=direct", "kernel", "-f", "vfs_*"], "kernel target.*direct engine", "kmod"),
        (["--engine=bpf", os.getpid(), "module:ext4/x"], "module:ext4/x.*kernel target", "kmod"),
        (["vfs_read", "file:/bin/sh"], "cannot be mixed", "of their own"),
        (["--pid", os.getpid(), os.getpid()], "limits kernel targets", "vfs_read"),
        (["--pid", unused_pid(), "vfs_read"], str(unused_pid()), r"\bps\b|pgrep"),
        *((["--pid", text, "vfs_read"], "not a pid", "pgrep") for text in ("0", "-1", "1x", 2**32)),
    ):
        refused(t.try_ctl("enable", *arguments), cause=cause, remedy=remedy)
    check(t.try_ctl("report").status, "a session was left behind")


@test(engine=ENGINES, guests=None)
def one_bad_target_attaches_nothing(t, engine):
    t.start_daemon()
    target = t.start_target(program("workers"))
    refuse_enable(t, target, f"--engine={engine}", target.pid, f"{target.pid}/parse_haeder",
                  cause="parse_haeder", remedy="parse_header")


@test(guests=None)
def no_match_in_record(t):
    refuse_record(t, "-f", "recovre", "--", program("jumps"), cause="recovre", remedy="recover")


@test(guests=None)
def no_such_command(t):
    refuse_record(t, "--", t.folder / "absent", cause="absent", remedy="path|spell|name")


@test(guests=None)
def not_an_elf_file(t):
    path = executable(t, "noise", bytes(range(256)))
    refuse_record(t, "--", path, cause="noise.*(ELF|format)", remedy="program|#!|build")


@test(kept=("header", "half", "all_but_the_section_table"), guests=None)
def truncated_program(t, kept):
    whole = program("jumps").read_bytes()
    size = {"header": 40, "half": len(whole) // 2}.get(kept, len(whole) - 100)
    refuse_record(t, "--", executable(t, "stump", whole[:size]),
                  cause="stump.*(trunc|cut short|damaged|format)", remedy="build|install|copy")


@test(guests=None)
def no_daemon(t):
    for arguments in (["status"], ["report"], ["enable", unused_pid()], ["disable", "--all"]):
        refused(t.try_ctl(*arguments), cause="not running|cannot (reach|connect)|no daemon",
                remedy="(start|run).*xtraced")


@test(needs=[Need.GUEST, Need.MODULE])
def no_module(t):
    t.output("rmmod", "xtrace")
    try:
        t.start_daemon()
        target = t.start_target(program("workers"))
        refuse_enable(t, target, "--engine=kmod", target.pid, cause="module",
                      remedy="modprobe|insmod")
        refuse_enable(t, target, "nginx", cause="kernel target.*not loaded",
                      remedy="modprobe xtrace.*exe:nginx")
    finally:
        t.output("modprobe", "xtrace")


@test(guests=None)
def no_privilege_for_bpf(t):
    jumps = t.copy(program("jumps"))
    t.drop_privileges()
    refuse_record(t, "--engine=bpf", "--", jumps, cause="privilege|CAP_|permi", remedy="root|sudo")


@test(needs=[Need.MODULE])
def no_privilege_for_the_module(t):
    jumps = t.copy(program("jumps"))
    t.drop_privileges()
    refuse_record(t, "--engine=kmod", "--", jumps, cause="privilege|CAP_|permi", remedy="root|sudo")


@test(needs=[Need.ROOT], guests=None)
def no_privilege_for_the_service(t):
    t.start_daemon()
    target = t.start_target(program("workers"))
    t.drop_privileges()
    refused(t.try_ctl("enable", target.pid), cause="denied|permi|root", remedy="root|sudo")
    equal(changed_code_bytes(target.pid), 0, "changed bytes")


@test(place=("missing_folder", "read_only_folder", "folder"), guests=None)
def unwritable_output(t, place):
    jumps = t.copy(program("jumps"))
    (t.folder / "closed").mkdir(0o555)
    path = {"missing_folder": "absent/out", "read_only_folder": "closed/out", "folder": "closed"}
    t.drop_privileges()
    refused(t.try_ctl("record", "-o", path[place], "--", jumps),
            cause=path[place].partition("/")[0], remedy="choose|another|writ|create|name")


@test(kind=("missing", "empty", "text", "other_database", "truncated"), guests=None)
def not_a_recording(t, kind):
    path = t.folder / "input"
    if kind == "other_database":
        database = sqlite3.connect(path)
        database.execute("CREATE TABLE other (x)")
        database.close()
    elif kind == "truncated":
        t.ctl("record", "-o", path, "--", program("jumps"))
        os.truncate(path, path.stat().st_size // 2)
    elif kind != "missing":
        path.write_text("" if kind == "empty" else "plain text\n" * 100)
    refused(t.try_ctl("report", "-i", path), cause="not .*recording|damaged|truncated|no such file",
            remedy="record|path|name")


@test(guests=None)
def recording_of_a_later_version(t):
    t.ctl("record", "-o", "out", "--", program("jumps"))
    database = sqlite3.connect(t.folder / "out")
    database.execute("PRAGMA user_version = 9999")
    database.close()
    refused(t.try_ctl("report", "-i", "out"), cause="9999", remedy="upgrade|newer|later")


@test(option=("--engine=warp", "--exits=sideways", "--budget=lots"))
def unknown_value(t, option):
    name, _, value = option.partition("=")
    choices = {"--engine": "direct", "--exits": "return", "--budget": "off"}
    refuse_record(t, option, "--", program("jumps"), cause=value, remedy=choices[name])


@test(engine=TRAP_ENGINES)
def return_probes_in_cxx(t, engine):
    refuse_record(t, f"--engine={engine}", "--exits=return", "--", program("throws"),
                  cause=r"C\+\+", remedy="--exits")


@test(guests=None)
def names_of_sessions(t):
    t.start_daemon()
    target = t.start_target(program("workers"))
    t.enable("direct", "--name", "taken", target.pid)
    refused(t.try_ctl("enable", "--engine=direct", "--name", "taken", target.pid),
            cause="taken", remedy="--name|another|disable|forget")
    refused(t.try_ctl("forget", "taken"), cause="taken", remedy="disable")
    for verb in ("disable", "forget", "report", "status"):
        refused(t.try_ctl(verb, "absent"), cause="absent", remedy="status|taken")
