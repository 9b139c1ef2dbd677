# SPDX-License-Identifier: GPL-2.0
"""The verbs that only look: inspect, doctor and enable --dry-run; and the progress line."""
import json
import os
import pty
import re
import shutil
import signal
import struct
import subprocess
from pathlib import Path

from harness import (BUILD, ENGINES, HOST_ENGINES, MACHINE, Need, changed_code_bytes, check,
                     contains, counted, equal, equal_counts, mappings, own_counts, program, refused,
                     test)
from harness.children import seize

WORKERS = counted("workers")
NAMES = {"handle", "parse_header", "parse_body"}
XRAY_VERSION_OFFSET = 18

# An offset in the ELF header, a format and a value; then the cause that must be named.
DAMAGE = {
    "foreign": (18, "<H", 22, "ELF file for .*machine 22|not a program for this machine"),
    "32-bit": (4, "B", 1, "32-bit ELF file"),
    "segments": (32, "<Q", 1 << 40, "ELF file is truncated|truncated ELF file"),
    "sections": (40, "<Q", 1 << 40, "ELF file is truncated"),
}


def names(functions):
    return {function["name"] for function in functions}


def damaged(t, damage):
    """A copy of a program with one field of its header spoilt, and the cause to expect."""
    offset, form, value, cause = DAMAGE[damage]
    path = t.copy(program("workers"))
    image = bytearray(path.read_bytes())
    struct.pack_into(form, image, offset, value)
    path.write_bytes(image)
    return path, cause


def notes(t, *arguments):
    return "\n".join(t.json("inspect", *arguments)["notes"])


def on_terminal(t, *arguments):
    """All that xtracectl writes when a terminal has both its outputs."""
    master, slave = pty.openpty()
    output = b""
    with subprocess.Popen([t.tool, "--no-pager", *arguments], stdout=slave,
                          stderr=slave, env={**t.env, "TERM": "xterm"}):
        os.close(slave)
        with open(master, "rb", buffering=0) as terminal:
            try:
                while chunk := terminal.read(4096):
                    output += chunk
                    yield output.decode()
            except OSError:
                pass


@test()
def inspect_agrees_with_binutils(t):
    path = t.copy(program("workers"))
    t.drop_privileges()
    found, = t.json("inspect", path, *WORKERS)["objects"]
    equal((found["kind"], found["compiler_sites"]), ("program", ["xray"]), "kind and sites")
    contains(t.output("readelf", "-n", path), f"Build ID: {found['build_id']}$")
    equal(names(found["functions"]), NAMES, "functions")
    symbols = t.output("nm", path)
    for function in found["functions"]:
        contains(symbols, f"^{int(function['address'], 16):016x} t {function['name']}$")
        equal((function["origin"], function["direct"]["timable"], function["trap"]["timable"]),
              ("xray", True, True), function["name"])
    contains(t.ctl("inspect", path, *WORKERS, "--exclude", "handle"),
             "Sites: xray", r"direct: 2 can be counted.* 2 timed", r"bpf: 2 can be counted")


@test()
def inspect_gives_the_flags_for_sites(t):
    text = t.ctl("inspect", program("workers", "plain"))
    contains(text, "no compiler-made sites", "gcc .*-fpatchable", "clang -fxray", "rustc -Z")
    check("refers to" not in text, "a plain build was taken for a failed one")
    contains(t.ctl("inspect", program("workers", "linked-pg")), "refers to mcount.*no sites")
    contains(t.ctl("inspect", program("workers", "threshold"), *WORKERS), "instruction-threshold=1")
    check("threshold" not in t.ctl("inspect", program("workers"), *WORKERS), "a needless note")


@test()
def inspect_finds_debug_files(t):
    path = t.copy(program("workers"))
    t.output("objcopy", "--only-keep-debug", path, "workers.debug")
    t.output("objcopy", "--strip-all", "--add-gnu-debuglink=workers.debug", path)
    found, = t.json("inspect", "workers", "-f", "handle")["objects"]
    equal((found["stripped"], names(found["functions"])), (True, {"handle"}), "names")
    equal(found["debug_info"], "separate", "debug information")
    latin = t.folder / os.fsdecode(b"caf\xe9")
    latin.mkdir()
    for name in ("workers", "workers.debug"):
        shutil.copy(t.folder / name, latin)
    found, = t.json("inspect", latin / "workers", "-f", "handle")["objects"]
    equal(found["debug_info"], "separate", "debug information in a folder whose name is not UTF-8")
    plain, = t.json("inspect", program("workers", "gcc-O2"))["objects"]
    equal(plain["debug_info"], "none", "debug information of a build without -g")
    t.output("objcopy", "--only-keep-debug", program("recursion"), "workers.debug")
    contains(t.ctl("inspect", "workers", "--exclude", "*"), "Note: .*debug file")


@test()
def inspect_a_process(t):
    target = t.start_target(program("workers"))
    found = t.json("inspect", target.pid, *WORKERS)
    equal({file["path"] for file in found["objects"]},
          {fields[5] for fields in mappings(target.pid)
           if "x" in fields[1] and fields[-1].startswith("/")}, "objects")
    for file in found["objects"]:
        is_own = file["path"] == str(program("workers"))
        equal(file["kind"], "program" if is_own else "shared library", file["path"])
        equal(names(file["functions"]), NAMES if is_own else set(), "functions")
        equal(file["notes"], [], "advice")


@test()
def inspect_refuses_bad_input(t):
    (t.folder / "text").write_text("no program\n" * 20)
    os.mkfifo(t.folder / "fifo")
    for arguments, cause, remedy in (
        ([], "needs a file", "name a"),
        (["missing"], "missing does not exist", "name a"),
        (["fifo"], "not a regular file", "name a"),
        (["text"], "ELF", "remedy"),
        (["99999999999"], "not a pid", r"\./"),
        (["2147483647"], "2147483647", "remedy"),
        ([program("workers"), "-f", "parse_bdy"], "no function matches", "parse_body"),
    ):
        refused(t.try_ctl("inspect", *arguments), cause=cause, remedy=remedy)


@test(engine=HOST_ENGINES, damage=DAMAGE, needs=[Need.ROOT], guests=None)
def bad_file_disturbs_no_session(t, engine, damage):
    path, cause = damaged(t, damage)
    t.start_daemon()
    target = t.start_target(program("workers"))
    t.enable(engine, target.pid, *WORKERS)
    for arguments in (["inspect", path], ["enable", "--engine=bpf", f"file:{path}"],
                      ["record", f"--engine={engine}", "--", path]):
        refused(t.try_ctl(*arguments), cause=cause, remedy="remedy")
    counts = own_counts(target.ask("run 10"))
    equal(len(t.json("status")["sessions"]), 1, "sessions")
    t.report().check_exact(counts)


@test(engine=HOST_ENGINES, guests=None)
def process_of_a_corrupt_file_carries_on(t, engine):
    """The kernel runs a program without reading its sections."""
    path, cause = damaged(t, "sections")
    t.start_daemon()
    target = t.start_target(path)
    refused(t.try_ctl("enable", f"--engine={engine}", target.pid, *WORKERS),
            cause=cause, remedy="remedy")
    contains(notes(t, target.pid, "--exclude", "*"), cause)
    equal(changed_code_bytes(target.pid), 0, "changed bytes")
    equal(own_counts(target.ask("run 10"))["handle"], 30, "calls made afterwards")
    equal(t.json("status")["sessions"], [], "sessions")


@test(guests=None)
def unknown_xray_version_is_named(t):
    path = t.copy(program("workers"))
    section, = (line.split() for line in t.output("objdump", "-h", path).splitlines()
                if "xray_instr_map" in line)
    image = bytearray(path.read_bytes())
    image[int(section[5], 16) + XRAY_VERSION_OFFSET] = 99
    path.write_bytes(image)
    t.start_daemon()
    target = t.start_target(path)
    for arguments in (["inspect", path], ["enable", "--engine=direct", target.pid, *WORKERS]):
        refused(t.try_ctl(*arguments), cause="xray_instr_map has version 99", remedy="update")
    equal(changed_code_bytes(target.pid), 0, "changed bytes")
    equal(own_counts(target.ask("run 10"))["handle"], 30, "calls made afterwards")


@test(guests=None)
def inspect_notes_go(t):
    path = program("goroutines", "go")
    for subject in (path, t.start_target(path).pid):
        contains(notes(t, subject, "-f", "main.leaf"), r"direct engine.* aside for Go\b")


@test(guests=None)
def inspect_notes_a_debugger(t):
    target = t.start_target(program("workers"))
    check("debugger" not in notes(t, target.pid, *WORKERS), "a needless note")
    seize(target.pid)
    contains(notes(t, target.pid, *WORKERS), f"direct engine.*debugger.*pid {os.getpid()}")
    equal(target.finish("run 1\n").status, 0, "the target's status")


@test(guests=None)
def inspect_notes_seccomp(t):
    """A container may have put a filter on every process."""
    target = t.start_target(program("confined", "gcc-O2"), "killing")
    is_free = "Seccomp:\t0" in Path(f"/proc/{target.pid}/status").read_text()
    equal("seccomp" not in notes(t, target.pid, "-f", "chore"), is_free, "the lack of a note")
    equal(target.ask("confine"), "confined", "the target's answer")
    contains(notes(t, target.pid, "-f", "chore"), "under seccomp: the direct engine")
    equal(own_counts(target.ask("run")), {"chore": 10}, "calls afterwards")


@test(build=("linked-pg", "linked-xray"), guests=None)
def build_that_was_meant_to_have_sites(t, build):
    """inspect says so of the file and of its process, which is traced all the same."""
    path = program("workers", build)
    t.start_daemon()
    target = t.start_target(path)
    runtime = "mcount" if build == "linked-pg" else "the XRay runtime"
    for subject in (path, target.pid):
        found, = (file for file in t.json("inspect", subject, *WORKERS)["objects"]
                  if file["path"] == str(path))
        equal(found["compiler_sites"], [], "sites")
        contains("\n".join(found["notes"]), f"refers to {runtime}.*no sites",
                 {"x86_64": "-pg -mfentry", "aarch64": "or -pg;"}[MACHINE],
                 "-fxray-instrument", "-Zinstrument-mcount")
    t.enable("direct", target.pid, *WORKERS)
    counts = own_counts(target.ask("run 10"))
    t.report().check_exact(counts)


@test()
def doctor_agrees_with_record(t):
    path = t.copy(program("recursion"))
    for _ in range(2):
        found = t.json("doctor")
        equal({row["engine"] for row in found["engines"]}, {"direct", "kmod", "bpf"}, "engines")
        for row in found["engines"]:
            result = t.try_ctl("record", f"--engine={row['engine']}", *counted("recursion"),
                               "--count", "--", path, 3)
            equal(row["ok"], result.status == 0, f"the verdict on {row['engine']}")
        for row in found["checks"]:
            check(row["detail"] and (row["ok"] or row["remedy"]), f"nothing to act on: {row}")
        t.drop_privileges()
    contains(t.ctl("doctor"), "direct: works", "bpf: does not work", "remedy: .*root")


@test()
def doctor_finds_the_service(t):
    equal(t.json("doctor")["service"]["ok"], False, "without a service")
    t.start_daemon()
    contains(t.ctl("doctor"), r"ok +service .*running")


@test(engine=ENGINES)
def dry_run_foretells_enable(t, engine):
    t.start_daemon()
    target = t.start_target(program("workers"))
    before = mappings(target.pid)
    plan = json.loads(t.enable(engine, "--dry-run", "--json", target.pid))
    equal((plan["engine"], plan["pids"]), (engine, [target.pid]), "engine and processes")
    equal(changed_code_bytes(target.pid), 0, "changed bytes")
    equal(mappings(target.pid), before, "mappings")
    equal(t.json("status")["sessions"], [], "sessions")
    contains(t.enable(engine, "--dry-run", target.pid, *WORKERS), "nothing was attached",
             f"Processes: {target.pid}$", "Would time: .*3 functions", "^ +parse_body$")

    t.enable(engine, target.pid)
    real = t.json("report")
    for key in ("functions", "skipped"):
        equal(names(plan[key]), names(real[key]), key)
    equal((plan["name"], plan["sites"]), (real["name"], real["sites"]), "name and sites")


@test(engine=ENGINES)
def dry_run_leaves_a_session_alone(t, engine):
    t.start_daemon()
    target = t.start_target(program("workers"))
    t.enable(engine, "--name", "web", "--count", target.pid, *WORKERS)
    t.enable(engine, "--dry-run", target.pid)
    counts = own_counts(target.ask("run 20"))
    equal_counts(t.report().counts("calls"), counts)
    t.ctl("disable", "web")
    equal(changed_code_bytes(target.pid), 0, "changed bytes")


@test()
def dry_run_fails_like_enable(t):
    t.start_daemon()
    target = t.start_target(program("workers"))
    t.enable("direct", "--name", "web", target.pid, *WORKERS)
    for arguments in ([f"{target.pid}/parse_bdy"], ["2147483647"], [target.pid, "--name", "web"],
                      [target.pid, "--engine=bpf"], [target.pid, "--exits=return"]):
        dry = t.try_ctl("enable", "--dry-run", *arguments)
        refused(dry, cause="xtracectl: ", remedy="remedy")
        equal(dry, t.try_ctl("enable", *arguments), "the real refusal")


def freeze_parsers(t, daemon, target):
    """That keeps the daemon at the first step of its next session. Gives their pids."""
    t.enable("direct", "--dry-run", target.pid, "-f", "handle")
    parsers = [int(pid) for children in Path(f"/proc/{daemon.pid}/task").glob("*/children")
               for pid in children.read_text().split()]
    check(parsers, "the daemon has no parser")
    for pid in parsers:
        os.kill(pid, signal.SIGSTOP)
    return parsers


@test(guests=None)
def long_work_shows_progress(t):
    daemon = t.start_daemon()
    target = t.start_target(program("workers"))
    parsers = freeze_parsers(t, daemon, target)
    for text in on_terminal(t, "enable", "--engine=direct", f"{target.pid}/parse_body"):
        while "reading" in text and parsers:
            os.kill(parsers.pop(), signal.SIGCONT)
    contains(text, "reading workers")
    last = re.sub(r"\x1b\[\?7[hl]", "", text).rpartition("\r\x1b[K")[2]
    contains(last, r"\Aworkers: 1 function")
