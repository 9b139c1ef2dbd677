# SPDX-License-Identifier: GPL-2.0
"""Finding functions by name. selftests/names/main.c says how often each is called."""
import json
import shutil

from harness import BUILD, HOST_ENGINES, MACHINE, Need, check, contains, equal, refused, test

NAMES = BUILD / "names"
ENGINES = ("direct", "kmod")
LANDING_MARK = {"x86_64": "endbr64", "aarch64": "bti"}[MACHINE]


def record(t, path, *patterns, options=(), engine="direct"):
    chosen = [word for pattern in patterns for word in ("-f", pattern)]
    return t.record(engine, *options, *chosen, "--", path)[1]


def place(source, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, path)


def build_id_path():
    note = (NAMES / "bfd").read_bytes().partition(b"\x14\0\0\0\3\0\0\0GNU\0")[2][:20].hex()
    return f".build-id/{note[:2]}/{note[2:]}.debug"


@test(layout=("bfd", "lld", "gold", "no-pie", "static", "static-pie"))
def layouts_aliases_and_clones(t, layout):
    report = record(t, NAMES / layout, "nickname", "feeble", "cloned*")
    clone, = (name for name in report.counts() if name.startswith("cloned."))
    report.check_exact({"nickname": 2, "feeble": 1, clone: 1})
    equal(report["nickname"]["aliases"], ["original"], "aliases")
    check(not any("cold" in row["name"] for row in report.functions), "a cold part has a row")


@test()
def folded_code_shows_every_name(t):
    row, = record(t, NAMES / "folded", "lookalike").functions
    equal((row["calls"], {row["name"], *row["aliases"]}),
          (3, {"lookalike", "nickname", "original"}), "the one row")


@test(layout=("bfd", "no-dwarf"))
def statics_are_told_apart(t, layout):
    rows = record(t, NAMES / layout, "twin").functions
    equal({row["file"].split("/")[-1]: row["calls"] for row in rows},
          {"main.c": 1, "other.c": 2}, "calls by file")


@test()
def inlining_is_explained(t):
    report = record(t, NAMES / "bfd", "in_places", "everywhere", "feeble")
    equal([report["in_places"][key] for key in ("calls", "partial", "inlined_into")],
          [1, True, ["host"]], "in_places")
    equal(report["feeble"]["partial"], False, "feeble is partial")
    refused(t.try_ctl("record", "-f", "everywhere", "--", NAMES / "bfd"),
            cause="inlined into host", remedy="noinline")


@test(layout=("bfd", "static"))
def ifunc_at_launch(t, layout):
    report = record(t, NAMES / layout, "chosen")
    equal({row["name"]: row["calls"] for row in report.functions}, {"fast": 1, "slow": 0}, "rows")


@test(engine=ENGINES)
def ifunc_of_a_replaced_program(t, engine):
    t.start_daemon()
    path = t.copy(NAMES / "bfd")
    target = t.start_target(path)
    path.unlink()
    place(NAMES / "other", path)
    t.enable(engine, f"{target.pid}/chosen")
    target.ask("")
    equal({row["name"]: row["calls"] for row in t.report().functions}, {"fast": 1}, "rows")


@test(where=("link", "hidden", "checksum", "directory", "build-id"))
def separate_debug_file(t, where):
    build = "no-id" if where == "checksum" else "bfd"
    path = {"hidden": ".debug/bfd.debug", "directory": "d/bfd.debug",
            "build-id": f"d/{build_id_path()}"}.get(where, f"{build}.debug")
    (t.folder / "d").mkdir()
    place(NAMES / f"{build}.debug", t.folder / path)
    row = record(t, t.copy(NAMES / f"{build}.stripped"), "host",
                 options=("--debug-dir", "d"))["host"]
    equal((row["calls"], row["file"].split("/")[-1], row["line"] > 0), (1, "main.c", True), "host")


@test(engine=ENGINES)
def mini_debug_info(t, engine):
    record(t, NAMES / "mini", "host", engine=engine).check_exact({"host": 1})


@test(build=("bfd", "no-id"))
def debug_file_of_another_build(t, build):
    other = "other" if build == "bfd" else "other-no-id"
    place(NAMES / f"{other}.debug", t.folder / f"{build}.debug")
    path = t.copy(NAMES / f"{build}.stripped")
    refused(t.try_ctl("record", "-f", "host", "--", path),
            cause="another build", remedy="--debug-dir")
    contains(json.dumps(record(t, path, "puts").data["notes"]), "another build")


@test(needs=[Need.ROOT])
def debug_file_in_the_root_of_the_process(t):
    """The link is absolute, and leads nowhere outside that root."""
    root = t.folder / "root"
    place(NAMES / "bfd.debug", root / "names.debug")
    place(NAMES / "bfd.stripped", root / "program")
    for word in t.output("ldd", NAMES / "bfd").split():
        if word.startswith("/"):
            place(word, root / word[1:])
    link = root / "usr/lib/debug" / build_id_path()
    link.parent.mkdir(parents=True)
    link.symlink_to("/names.debug")
    t.start_daemon()
    target = t.start_target("chroot", root, "/program")
    t.enable("direct", f"{target.pid}/host")
    target.ask("")
    t.report().check_exact({"host": 1})


@test(guests=None)
def name_without_its_abi_tag(t):
    listed = t.ctl("inspect", "-f", "std::locale::name", "--json",
                   f"/usr/lib/{MACHINE}-linux-gnu/libstdc++.so.6")
    contains(listed, r"std::locale::name\[abi:cxx11\]")


@test(engine=HOST_ENGINES, mangling=("legacy", "v0"), guests=None)
def rust_names(t, engine, mangling):
    """Only v0 keeps the types of a generic function's instances."""
    path = NAMES / f"rust-{mangling}"
    is_v0 = mangling == "v0"
    contains(t.output("nm", path),
             r" _R\w+5inner6nested" if is_v0 else r" _ZN7mangled5outer5inner6nested17h")
    nested, area = "mangled::outer::inner::nested", "<mangled::Square as mangled::Shape>::area"
    side = "<mangled::Square>::side" if is_v0 else "mangled::Square::side"
    report = record(t, path, nested, side, area, "mangled::generic", engine=engine)
    equal(sorted((row["calls"], row["name"]) for row in report.functions),
          [(1, nested), (2, side), (3, area),
           (4, "mangled::generic" + "::<u8>" * is_v0), (5, "mangled::generic" + "::<u32>" * is_v0)],
          "rows")
    row, = record(t, path, "mangled::apply", engine=engine).functions
    equal((row["calls"], "->" in row["name"]), (6, is_v0), "an instance for a function's type")


@test(engine=HOST_ENGINES, guests=None)
def names_of_kilobytes_are_never_cut(t, engine):
    path = NAMES / "long"
    scope = f"row<{', '.join(map(str, range(900)))}>"
    once, twice = f"{scope}::once()", f"{scope}::twice()"
    symbol, longer = sorted((word for word in t.output("nm", path).split()
                             if word.endswith("5twiceEv")), key=len)
    record(t, path, longer, engine=engine).check_exact({longer: 2})
    for pattern in (twice, twice.removesuffix("()"), symbol, "row<*, 899>::twice*"):
        record(t, path, pattern, engine=engine).check_exact({twice: 2})
    report = record(t, path, "row<*", engine=engine)
    report.check_exact({once: 1, twice: 2})
    equal(report.paths(), {once: 1, twice: 2}, "the tree")
    found, = t.json("inspect", path, "-f", "row<*")["objects"]
    equal({row["name"] for row in found["functions"]}, {once, twice}, "inspect's names")


@test(engine=HOST_ENGINES, kind=("plain", "stripped", "sizeless", "bare", "endbr"), guests=None)
def weak_and_versioned_symbols(t, engine, kind):
    """Sizeless symbols have size zero. Bare ones have no unwind tables either."""
    path = NAMES / f"versions-{kind}"
    size = "0" if kind in ("sizeless", "bare") else r"[1-9]\d*"
    contains(t.output("readelf", "-W", "--dyn-syms", f"{path}.so"),
             f" {size} FUNC +WEAK .* feeble@", f" {size} FUNC .* evolved@OLD")
    if kind == "endbr":
        contains(t.output("objdump", "-d", f"{path}.so"), rf"<feeble>:\n.*{LANDING_MARK}")
    report = record(t, path, "feeble", "evolved", engine=engine)
    equal(len(report.functions), 3, "rows")
    versions = ["evolved"] * 2 if kind == "stripped" else ["evolved@OLD", "evolved@@NEW"]
    for calls, name in enumerate(("feeble", *versions), 1):
        row, = (row for row in report.functions if row["calls"] == calls)
        check(name in (row["name"], *row.get("aliases", ())), f"{name} is not named in {row}")
        equal((row["timed_calls"], row["exact"]), (calls, True), f"timings of {name}")
    if kind != "stripped":
        row, = record(t, path, "evolved@OLD", engine=engine).functions
        equal(row["calls"], 2, "calls of the one version")


@test(suffix=("isra.0", "part.0", "part.0.isra.0", "llvm.1234567890123456789"), guests=None)
def clones_match_their_base_name(t, suffix):
    """A symbol is renamed, since no source makes every compiler choose these."""
    t.output("objcopy", f"--redefine-sym=host=host.{suffix}", NAMES / "bfd", "cloned")
    record(t, t.folder / "cloned", "host").check_exact({f"host.{suffix}": 1})
